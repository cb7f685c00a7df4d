//! Facts about this process.

use std::mem::MaybeUninit;
use std::sync::OnceLock;

use rustix::process::{Resource, getegid, geteuid, getrlimit};

use crate::base::Control;
use crate::base::pool::Threads;

/// A worker holds up to three cursors of 16 directories each, and a few files.
const DESCRIPTORS_PER_THREAD: usize = 56;
const DESCRIPTORS_RESERVED: usize = 32;

impl Control {
    /// The workers to use, which the limit on open files may hold down.
    pub(crate) fn threads(&self) -> usize {
        self.readers().computing
    }

    /// As [`Self::threads`], for a walk that may find its files on the disk and not in memory.
    pub(crate) fn readers(&self) -> Threads {
        let (computing, waiting) = self.threads_within(|| {
            descriptor_limit().saturating_sub(DESCRIPTORS_RESERVED) / DESCRIPTORS_PER_THREAD
        });
        if computing < waiting {
            Threads { computing, waiting, disk_reads }
        } else {
            computing.into()
        }
    }
}

/// How many blocks have been read from a disk or a server for this thread.
fn disk_reads() -> u64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the pointer is to a whole `rusage`, for which zeroes are valid if the call fails.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
        usage.assume_init()
    };
    usage.ru_inblock as u64
}

/// The effective user, as first asked.
pub(crate) fn user() -> u32 {
    static USER: OnceLock<u32> = OnceLock::new();
    *USER.get_or_init(|| geteuid().as_raw())
}

/// The effective group, as first asked.
pub(crate) fn group() -> u32 {
    static GROUP: OnceLock<u32> = OnceLock::new();
    *GROUP.get_or_init(|| getegid().as_raw())
}

/// Whether this process may make mount namespaces without a user namespace.
pub(crate) fn can_mount() -> bool {
    use rustix::thread::{CapabilitySet, capabilities};
    capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_ADMIN))
}

pub(crate) fn descriptor_limit() -> usize {
    let limit = getrlimit(Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
