//! The file system that a command will see, as a table of mounts.
//!
//! The table gives bubblewrap its arguments. It also tells where a path leads in the
//! sandbox without entering it, which is how an error can say what is out of sight.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::{Code, Context, Error, RelPath, Result};
use crate::fs::WorkFolder;

/// The kernel gives up after following this many links.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Access {
    ReadOnly,
    Writable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Mount {
    Bind {
        source: PathBuf,
        access: Access,
    },
    Overlay {
        lower: PathBuf,
        upper: PathBuf,
        work: PathBuf,
    },
    /// A device, or a folder of devices, that can be opened.
    Device(PathBuf),
    /// An empty directory of the command's own.
    Private,
    /// As `Private`, with the mode of `/tmp`.
    Temporary,
    /// An empty directory that cannot be written.
    Mask,
    /// Covers a file with one that cannot be opened.
    Unreadable,
    /// Covers a file with one that has this text.
    Text(String),
    Link(PathBuf),
    Proc,
    Dev,
}

/// No path in the table leads through a link. Parents come before what lies in them,
/// which is the order in which they must be mounted.
#[derive(Clone, Default)]
pub(crate) struct View(BTreeMap<PathBuf, Mount>);

impl View {
    pub(crate) fn insert(&mut self, path: PathBuf, mount: Mount) {
        self.0.insert(path, mount);
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    pub(super) fn remove_within(&mut self, top: &Path) {
        self.0.retain(|path, _| !path.starts_with(top));
    }

    pub(super) fn mounts(&self) -> impl Iterator<Item = (&Path, &Mount)> {
        self.0.iter().map(|(path, mount)| (path.as_path(), mount))
    }

    /// The same view with each overlay's upper layer bound in its place.
    pub(super) fn without_overlays(&self) -> Self {
        let plain = |mount: &Mount| match mount {
            Mount::Overlay { upper, .. } => {
                Mount::Bind { source: upper.clone(), access: Access::Writable }
            }
            other => other.clone(),
        };
        Self(self.0.iter().map(|(path, mount)| (path.clone(), plain(mount))).collect())
    }

    /// Makes each of the command's own directories one in `folder`, where it takes no memory.
    pub(crate) fn put_on_disk(&mut self, folder: &WorkFolder) -> Result<()> {
        let own =
            self.0.values_mut().filter(|mount| matches!(mount, Mount::Private | Mount::Temporary));
        for (number, mount) in own.enumerate() {
            let made = folder.create_dir(&number.to_string())?;
            if *mount == Mount::Temporary {
                made.dir.set_mode(0o1777).cannot("create", &made.path)?;
            }
            *mount = Mount::Bind { source: made.path, access: Access::Writable };
        }
        Ok(())
    }

    /// The mount in which a resolved path lies, and the path within it.
    pub(super) fn mount_of<'p>(&self, path: &'p Path) -> Option<(&Mount, &'p Path)> {
        let at = path.ancestors().find(|above| self.has(above))?;
        Some((self.0.get(at)?, path.strip_prefix(at).ok()?))
    }

    /// Where an absolute path leads in the sandbox, whether or not anything is there.
    pub(super) fn resolve(&self, path: &Path) -> PathBuf {
        follow(path, |step| match self.0.get(step) {
            Some(Mount::Link(text)) => Some(text.clone()),
            _ => self.on_host(step)?.read_link().ok(),
        })
    }

    /// As [`Self::resolve`], but refuses a way that still has a link in it, as a loop does.
    pub(super) fn resolve_fully(&self, path: &Path) -> Result<PathBuf> {
        let resolved = self.resolve(path);
        if resolved
            .ancestors()
            .any(|step| self.on_host(step).is_some_and(|found| found.is_symlink()))
        {
            return Err(Error::about(
                Code::Symlink,
                path,
                "leads through too many links in the sandbox",
            ));
        }
        Ok(resolved)
    }

    /// The places in the writable folder `top` at which bubblewrap will have to make mount
    /// points or their parents, each after all that is in it.
    pub(crate) fn missing_mount_points(&self, top: &Path) -> Vec<RelPath> {
        let mut missing = BTreeSet::new();
        for at in self.0.keys() {
            let Some((Mount::Bind { source, .. }, parent)) =
                at.parent().and_then(|parent| self.mount_of(parent))
            else {
                continue;
            };
            let path = at.file_name().and_then(|name| RelPath::parse(&parent.join(name)).ok());
            let steps = path.iter().filter(|_| source == top).flat_map(RelPath::descent);
            missing.extend(steps.filter(|step| top.join(step).symlink_metadata().is_err()));
        }
        missing.into_iter().rev().collect()
    }

    /// The host's entry that a resolved path shows, if it shows one.
    pub(crate) fn on_host(&self, path: &Path) -> Option<PathBuf> {
        let (mount, rest) = self.mount_of(path)?;
        let in_layer = |top: &PathBuf| {
            let path: PathBuf = top.join(rest).components().collect();
            path.symlink_metadata().is_ok().then_some(path)
        };
        match mount {
            Mount::Bind { source, .. } | Mount::Device(source) => in_layer(source),
            Mount::Overlay { lower, upper, .. } => in_layer(upper).or_else(|| in_layer(lower)),
            _ => None,
        }
    }

    /// Whether a resolved path has anything at it. All of `/proc` and `/dev` is taken to.
    pub(super) fn shows(&self, path: &Path) -> bool {
        let mut from_here = self.0.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        from_here.next().is_some_and(|(next, _)| next.starts_with(path))
            || matches!(self.mount_of(path), Some((Mount::Proc | Mount::Dev, _)))
            || self.on_host(path).is_some()
    }

    /// Lets a directory be made at a resolved path that lies in a read-only bind. Its
    /// nearest parent that exists becomes a tmpfs, into which that parent's entries are bound.
    pub(super) fn make_room(&mut self, path: &Path) {
        let is_read_only =
            matches!(self.mount_of(path), Some((Mount::Bind { access: Access::ReadOnly, .. }, _)));
        let Some(parent) = path.ancestors().find(|above| above.is_dir()) else { return };
        if !is_read_only || parent == path {
            return;
        }
        for entry in parent.read_dir().into_iter().flatten().flatten() {
            let source = entry.path();
            if !path.starts_with(&source) && !self.has(&source) {
                let bind = Mount::Bind { source: source.clone(), access: Access::ReadOnly };
                self.insert(source.clone(), source.read_link().map_or(bind, Mount::Link));
            }
        }
        self.insert(parent.to_owned(), Mount::Mask);
    }
}

/// Resolves an absolute path. `link_at` gives the text of the link at a resolved path.
pub(super) fn follow(path: &Path, mut link_at: impl FnMut(&Path) -> Option<PathBuf>) -> PathBuf {
    let reversed = |path: &Path| -> Vec<OsString> {
        let steps = path.components().filter(|step| *step != Component::CurDir);
        steps.rev().map(|step| step.as_os_str().to_owned()).collect()
    };
    let mut at = PathBuf::from("/");
    let mut ahead = reversed(path);
    let mut links = 0;
    while let Some(step) = ahead.pop() {
        if step == ".." {
            at.pop();
            continue;
        }
        // The step `/`, with which an absolute path starts, replaces all before it.
        at.push(step);
        if let Some(text) = link_at(&at).filter(|_| links < MAX_LINKS) {
            links += 1;
            at.pop();
            ahead.extend(reversed(&text));
        }
    }
    at
}

/// Resolves many paths on the host. It reads each link once, where `canonicalize` would
/// read every step of every path again.
#[derive(Default)]
pub(super) struct Resolver(HashMap<OsString, Option<PathBuf>>);

impl Resolver {
    pub(super) fn resolve(&mut self, path: &Path) -> PathBuf {
        follow(path, |step| {
            self.0.entry(step.into()).or_insert_with(|| step.read_link().ok()).clone()
        })
    }
}

/// Unlike `join`, this adds no `.` for the root.
pub(crate) fn below(top: &Path, path: &RelPath) -> PathBuf {
    top.join(path).components().collect()
}
