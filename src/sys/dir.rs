//! An open directory, and what can be done to one name inside it.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, FlockOperation, Mode, OFlags, RawDir, RenameFlags};
use rustix::io::{Errno, retry_on_intr};

use super::{File, Kind, LockScope, OsError, Result, Stat, Volume};
use crate::base::{Name, RelPath};

#[derive(Debug)]
pub(crate) struct Dir(pub(super) OwnedFd);

/// Room for listings, which a thread reuses.
#[derive(Default)]
pub(crate) struct ListBuffer(Vec<MaybeUninit<u8>>);

#[derive(Clone, Copy)]
pub(crate) enum Lock {
    Shared,
    Exclusive,
}

impl Dir {
    /// Opens one of the user's own paths, following links.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Self::open_at(fs::CWD, path, OFlags::empty())
    }

    /// A second handle, with a position and locks of its own.
    pub(crate) fn reopen(&self) -> Result<Self> {
        Self::open_at(&self.0, Path::new("."), OFlags::empty())
    }

    /// A second handle that shares this one's lock.
    pub(crate) fn share(&self) -> Result<Self> {
        Ok(rustix::io::fcntl_dupfd_cloexec(&self.0, 0).map(Self)?)
    }

    /// Gives `NotADirectory` for anything else, a link to a directory included.
    pub(crate) fn open_dir(&self, name: Name) -> Result<Self> {
        Self::open_at(&self.0, name.as_ref(), OFlags::NOFOLLOW)
    }

    /// A handle to what is mounted at `name`, good for a stat or a watch. Unlike
    /// opening the directory, this does not set off an automount.
    pub(crate) fn open_mount_point(&self, name: Name) -> Result<Self> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(Self(fs::openat(&self.0, name.as_bytes(), flags, Mode::empty())?))
    }

    /// Where this directory is now, if `/proc` can tell.
    pub(crate) fn current_path(&self) -> Option<std::path::PathBuf> {
        std::fs::read_link(self.magic_link()).ok()
    }

    /// A directory that may not be read still gets a handle, good for all but
    /// listing: a named path may lead through one, and its owner may chmod it.
    fn open_at(parent: impl AsFd, path: &Path, flags: OFlags) -> Result<Self> {
        let flags = flags | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let open = |flags| retry_on_intr(|| fs::openat(&parent, path, flags, Mode::empty()));
        Ok(Self(match open(flags) {
            Err(Errno::ACCESS) => open(flags | OFlags::PATH),
            opened => opened,
        }?))
    }

    /// Opens for reading. Whatever is there, this neither blocks, follows a
    /// link nor takes a terminal; the caller checks what it got.
    pub(crate) fn open_file(&self, name: Name) -> Result<File> {
        self.open_file_with(name, OFlags::NOFOLLOW)
    }

    /// As [`Self::open_file`], but follows a link. This is for input, never for a tree.
    pub(crate) fn open_linked_file(&self, name: Name) -> Result<File> {
        self.open_file_with(name, OFlags::empty())
    }

    /// As [`Self::open_file`], leaving atime alone if the owner is us.
    pub(crate) fn open_file_of(&self, name: Name, owner: u32) -> Result<File> {
        if [0, owner].contains(&super::process::user()) {
            match self.open_file_with(name, OFlags::NOFOLLOW | OFlags::NOATIME) {
                Err(OsError::NotPermitted) => {}
                opened => return opened,
            }
        }
        self.open_file(name)
    }

    /// Opens a regular file of ours whose mode forbids reading, by changing the mode for
    /// a moment. Gives `Denied` if it has more than `max_links` names, since the others
    /// would see the change.
    pub(crate) fn open_unreadable_file(&self, name: Name, max_links: u64) -> Result<File> {
        // This handle keeps to one inode, whatever happens to the name.
        let held = self.open_mount_point(name)?;
        let Stat { identity, links, .. } = held.stat()?;
        let mode = identity.mode & 0o7777;
        if identity.kind() != Kind::File
            || links > max_links
            || held.set_mode(mode | 0o400).is_err()
        {
            return Err(OsError::Denied);
        }
        let flags = OFlags::NONBLOCK | OFlags::CLOEXEC;
        let opened = retry_on_intr(|| fs::open(held.magic_link(), flags, Mode::empty()));
        held.set_mode(mode)?;
        Ok(File(opened?))
    }

    fn open_file_with(&self, name: Name, extra: OFlags) -> Result<File> {
        let flags = OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC | extra;
        match retry_on_intr(|| fs::openat(&self.0, name.as_bytes(), flags, Mode::empty())) {
            // The name is a socket, or a device that has no driver.
            Err(Errno::NXIO | Errno::NODEV) => Err(OsError::WrongKind),
            opened => Ok(File(opened?)),
        }
    }

    /// Creates a file that must not exist. The umask applies to `mode`.
    pub(crate) fn create_file(&self, name: Name, mode: u32) -> Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(mode);
        Ok(retry_on_intr(|| fs::openat(&self.0, name.as_bytes(), flags, mode)).map(File)?)
    }

    /// The umask applies to `mode`.
    pub(crate) fn create_dir(&self, name: Name, mode: u32) -> Result<()> {
        Ok(fs::mkdirat(&self.0, name.as_bytes(), Mode::from_raw_mode(mode))?)
    }

    pub(crate) fn create_symlink(&self, name: Name, text: &[u8]) -> Result<()> {
        Ok(fs::symlinkat(text, &self.0, name.as_bytes())?)
    }

    /// In an overlay's upper layer, this device hides the lower layer's entry. Anyone may make it.
    pub(crate) fn create_whiteout(&self, name: Name) -> Result<()> {
        Ok(fs::mknodat(&self.0, name.as_bytes(), FileType::CharacterDevice, Mode::empty(), 0)?)
    }

    pub(crate) fn hard_link(&self, name: Name, into: &Self, new: Name) -> Result<()> {
        Ok(fs::linkat(&self.0, name.as_bytes(), &into.0, new.as_bytes(), AtFlags::empty())?)
    }

    pub(crate) fn read_link(&self, name: Name) -> Result<Box<[u8]>> {
        match fs::readlinkat(&self.0, name.as_bytes(), Vec::new()) {
            Err(Errno::INVAL) => Err(OsError::WrongKind),
            text => Ok(text?.into_bytes().into()),
        }
    }

    pub(crate) fn stat(&self) -> Result<Stat> {
        Ok(fs::fstat(&self.0).map(Stat::from)?)
    }

    /// Describes a link itself, not what it leads to.
    pub(crate) fn stat_child(&self, name: Name) -> Result<Stat> {
        Ok(fs::statat(&self.0, name.as_bytes(), AtFlags::SYMLINK_NOFOLLOW).map(Stat::from)?)
    }

    /// Whether `name` still is the directory that `child` has open.
    pub(crate) fn still_holds(&self, name: Name, child: &Self) -> Result<bool> {
        match self.stat_child(name) {
            Ok(named) => Ok(named.identity.inode == child.stat()?.identity.inode),
            Err(OsError::NotFound) => Ok(false),
            Err(other) => Err(other),
        }
    }

    /// Calls `found` with each name, its kind and its inode number.
    pub(crate) fn list(
        &self,
        buffer: &mut ListBuffer,
        mut found: impl FnMut(Name, Kind, u64),
    ) -> Result<()> {
        match fs::seek(&self.0, fs::SeekFrom::Start(0)) {
            Err(Errno::BADF) => Err(Errno::ACCESS),
            rewound => rewound,
        }?;
        buffer.0.resize(32 << 10, MaybeUninit::uninit());
        let mut listing = RawDir::new(&self.0, &mut buffer.0);
        while let Some(entry) = listing.next() {
            let entry = entry?;
            let Some(name) = Name::new(entry.file_name().to_bytes()) else { continue };
            let kind = match entry.file_type() {
                FileType::Unknown => match self.stat_child(name) {
                    Err(OsError::NotFound) => continue,
                    stat => stat?.identity.kind(),
                },
                known => known.into(),
            };
            found(name, kind, entry.ino());
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> Result<bool> {
        let mut is_empty = true;
        self.list(&mut ListBuffer::default(), |_, _, _| is_empty = false).map(|()| is_empty)
    }

    /// The names in this directory, in no order.
    pub(crate) fn names(&self) -> Result<Vec<RelPath>> {
        let mut names = Vec::new();
        self.list(&mut ListBuffer::default(), |name, _, _| names.push(name.into()))?;
        Ok(names)
    }

    /// Gives `IsADirectory` for a directory.
    pub(crate) fn remove_file(&self, name: Name) -> Result<()> {
        Ok(fs::unlinkat(&self.0, name.as_bytes(), AtFlags::empty())?)
    }

    pub(crate) fn remove_dir(&self, name: Name) -> Result<()> {
        Ok(fs::unlinkat(&self.0, name.as_bytes(), AtFlags::REMOVEDIR)?)
    }

    /// Replaces what is at `new`, as `rename` does.
    pub(crate) fn rename_over(&self, name: Name, into: &Self, new: Name) -> Result<()> {
        Ok(fs::renameat(&self.0, name.as_bytes(), &into.0, new.as_bytes())?)
    }

    /// Gives `AlreadyExists` rather than replace anything.
    pub(crate) fn rename_new(&self, name: Name, into: &Self, new: Name) -> Result<()> {
        let from = name.as_bytes();
        let to = new.as_bytes();
        match fs::renameat_with(&self.0, from, &into.0, to, RenameFlags::NOREPLACE) {
            // NFS and 9p have no flags. Looking first leaves a moment's gap, in
            // which a directory could still replace only an empty directory.
            Err(Errno::INVAL | Errno::NOSYS) => match into.stat_child(new) {
                Ok(_) => Err(OsError::AlreadyExists),
                Err(OsError::NotFound) => match self.rename_over(name, into, new) {
                    Err(OsError::Other(Errno::NOTEMPTY)) => Err(OsError::AlreadyExists),
                    renamed => renamed,
                },
                Err(other) => Err(other),
            },
            renamed => Ok(renamed?),
        }
    }

    /// Swaps two entries at once. Returns false if the file system cannot do that.
    fn try_exchange(&self, name: Name, other: Name) -> Result<bool> {
        let left = name.as_bytes();
        let right = other.as_bytes();
        match fs::renameat_with(&self.0, left, &self.0, right, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL | Errno::NOSYS) => Ok(false),
            exchanged => Ok(exchanged.map(|()| true)?),
        }
    }

    /// Puts `name` in the place of `other`, which moves to `name`. Where that takes
    /// three renames, `other` is absent for a moment, and a failure or a kill can
    /// leave it at the unused name `spare`. So it must be something we may lose.
    pub(crate) fn exchange(&self, name: Name, other: Name, spare: Name) -> Result<()> {
        if !self.try_exchange(name, other)? {
            self.rename_over(other, self, spare)?;
            if let Err(cause) = self.rename_over(name, self, other) {
                return self.rename_over(spare, self, other).and(Err(cause));
            }
            // The new entry is in place, so an error here must not report that it is not.
            let _ = self.rename_over(spare, self, name);
        }
        Ok(())
    }

    pub(crate) fn set_mode(&self, mode: u32) -> Result<()> {
        let mode = Mode::from_raw_mode(mode);
        match fs::fchmod(&self.0, mode) {
            Err(Errno::BADF) => Ok(fs::chmod(self.magic_link(), mode)?),
            set => Ok(set?),
        }
    }

    /// Sets mtime to now.
    pub(crate) fn touch(&self) -> Result<()> {
        let now = fs::Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
        Ok(fs::futimens(&self.0, &fs::Timestamps { last_access: now, last_modification: now })?)
    }

    /// Takes `flock`. Returns false if someone holds a lock that conflicts with it.
    pub(crate) fn try_lock(&self, lock: Lock) -> Result<bool> {
        let operation = match lock {
            Lock::Shared => FlockOperation::NonBlockingLockShared,
            Lock::Exclusive => FlockOperation::NonBlockingLockExclusive,
        };
        match fs::flock(&self.0, operation) {
            Ok(()) => Ok(true),
            Err(Errno::WOULDBLOCK) => Ok(false),
            Err(Errno::NOLCK | Errno::OPNOTSUPP | Errno::NOSYS | Errno::BADF) => {
                Err(OsError::NoLocks)
            }
            Err(other) => Err(other.into()),
        }
    }

    pub(crate) fn lock_scope(&self) -> Result<LockScope> {
        LockScope::of(self.0.as_fd())
    }

    /// Makes the names in this directory durable.
    pub(crate) fn sync(&self) -> Result<()> {
        match fs::fsync(&self.0) {
            // Some file systems cannot sync a directory, nor can a handle to an unreadable one.
            Err(Errno::INVAL | Errno::BADF) => Ok(()),
            synced => Ok(synced?),
        }
    }

    /// Syncs the whole file system, and reports errors since this was opened.
    pub(crate) fn sync_volume(&self) -> Result<()> {
        Ok(fs::syncfs(&self.0)?)
    }

    pub(crate) fn volume(&self) -> Result<Volume> {
        Volume::of(self.0.as_fd())
    }

    /// Whether something is mounted here.
    pub(crate) fn is_mounted_on(&self, parent: &Self) -> Result<bool> {
        let device = |dir: &Self| dir.stat().map(|stat| stat.identity.inode.device);
        match self.is_mount_root(b"", AtFlags::EMPTY_PATH) {
            Ok(Some(answer)) => Ok(answer),
            _ => Ok(device(self)? != device(parent)? || self.is_on_another_mount_than(parent)),
        }
    }

    /// Whether something is mounted at `name`. Before Linux 5.8 only a directory can tell, but
    /// the kernel lets nobody remove or replace a file on which another is mounted.
    pub(crate) fn has_mount_at(&self, name: Name) -> Result<bool> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
        match self.is_mount_root(name.as_bytes(), flags)? {
            Some(answer) => Ok(answer),
            None => Ok(self.open_mount_point(name)?.is_on_another_mount_than(self)),
        }
    }

    /// Returns `None` before Linux 5.8, and under an old seccomp filter.
    fn is_mount_root(&self, name: &[u8], flags: AtFlags) -> Result<Option<bool>> {
        let mount_root = fs::StatxAttributes::MOUNT_ROOT;
        let found = match fs::statx(&self.0, name, flags, fs::StatxFlags::empty()) {
            Err(Errno::NOSYS | Errno::PERM) => return Ok(None),
            found => found?,
        };
        let is_known = found.stx_attributes_mask.contains(mount_root);
        Ok(is_known.then(|| found.stx_attributes.contains(mount_root)))
    }

    /// A rename of `.` always fails, and the kernel compares the mounts first.
    fn is_on_another_mount_than(&self, other: &Self) -> bool {
        fs::renameat(&self.0, ".", &other.0, ".") == Err(Errno::XDEV)
    }

    pub(super) fn descriptor(&self) -> std::os::fd::BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// A path to this very directory, for calls that take no descriptor.
    pub(super) fn magic_link(&self) -> String {
        format!("/proc/thread-self/fd/{}", self.0.as_raw_fd())
    }
}
