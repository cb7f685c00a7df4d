//! A Landlock ruleset that denies every write it was not told to allow.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr,
};
use rustix::fs::{FileType, Mode, OFlags};

/// The first version to cover `truncate`, from Linux 6.2. Later ones restrict more than writes.
const LEVEL: ABI = ABI::V3;

pub(crate) struct Landlock(RulesetCreated);

impl Landlock {
    /// Fails where the kernel would enforce less than all of it.
    pub(crate) fn new() -> io::Result<Self> {
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let ruleset = ruleset.handle_access(AccessFs::from_write(LEVEL)).and_then(Ruleset::create);
        ruleset.map(Self).map_err(io::Error::other)
    }

    /// Allows writes to a file, or anywhere below a directory.
    pub(crate) fn allow(&mut self, path: &Path) -> io::Result<()> {
        let place = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let rights = match FileType::from_raw_mode(rustix::fs::fstat(&place)?.st_mode) {
            // Through a new device node, the command could write to a whole disk.
            FileType::Directory => {
                AccessFs::from_write(LEVEL) & !(AccessFs::MakeBlock | AccessFs::MakeChar)
            }
            _ => AccessFs::WriteFile | AccessFs::Truncate,
        };
        (&mut self.0).add_rule(PathBeneath::new(place, rights)).map(drop).map_err(io::Error::other)
    }

    pub(super) fn into_ruleset(self) -> io::Result<OwnedFd> {
        Option::from(self.0).ok_or_else(|| io::ErrorKind::Unsupported.into())
    }
}

/// Restricts the caller and all that it starts. Safe to call between `fork` and `exec`.
pub(super) fn enter(ruleset: &OwnedFd) -> io::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: the call takes a descriptor and flags, and no pointers.
    let status = unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) };
    Ok(super::checked(status as libc::c_int)?)
}
