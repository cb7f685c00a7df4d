//! Starts a command in a sandbox that is already up, confined as bubblewrap would confine it.
//!
//! The command's parent is a [`keeper`] that stays outside the sandbox's pid namespace. So the
//! only process of ours that the sandbox ever sees is the command itself, just before its
//! `exec`. By then it has no capability and no stray descriptor, and cannot be inspected.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use libc::{c_char, c_int};
use rustix::fs::Mode;
use rustix::process::DumpableBehavior;
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::keeper::{self, Cleanup};
use super::procfs::{self, Pid};
use super::{Job, JobEvent, Namespaces, checked, seccomp, signal, socket};

/// The keeper's socket, once all other descriptors are closed.
const SOCKET: RawFd = 3;
/// The command sends these in the place of a wait status, which is never negative.
const NO_CWD: c_int = -1;
const NO_PROGRAM: c_int = -2;

/// All that a command is started with.
pub(crate) struct Spawn {
    /// The program, which is looked up on the `PATH` among `variables`, and its arguments.
    pub(crate) words: Vec<CString>,
    /// Each is `NAME=VALUE`.
    pub(crate) variables: Vec<CString>,
    pub(crate) cwd: CString,
    pub(crate) streams: [OwnedFd; 3],
    pub(crate) umask: u32,
    pub(crate) seccomp: Option<Vec<u8>>,
}

/// It is ready to read once the command has ended. Dropping it kills only the command itself.
pub(crate) struct JoinedJob {
    job: Job,
    /// While this is open, no other namespace can get its number.
    mark: File,
}

pub(crate) enum JoinedEnd {
    /// The status as a shell gives it.
    Exited(u8),
    NoCwd,
    NoProgram,
}

impl JoinedJob {
    /// Returns without waiting for anything that happens inside the sandbox, where another
    /// process could stop the command before its `exec`.
    pub(crate) fn start(spawn: Spawn, namespaces: Arc<Namespaces>) -> io::Result<Self> {
        let Spawn { words, variables, cwd, streams: [stdin, stdout, stderr], umask, seccomp } =
            spawn;
        let (socket, theirs) = UnixStream::pair()?;
        let words = Strings::new(words);
        let variables = Strings::new(variables);
        let prepare = move || {
            let mark = namespaces.enter()?;
            socket::send(&theirs, &[0], &[mark.as_fd()])?;
            drop_privileges()?;
            seccomp.as_deref().map_or(Ok(()), seccomp::install)?;
            rustix::process::umask(Mode::from_raw_mode(umask));
            signal::reset_all();
            // SAFETY: nothing below returns, or uses a descriptor but those that are kept. One
            // that is closed is the pipe on which `spawn` waits.
            unsafe {
                keeper::keep_only(&[0, 1, 2, theirs.as_raw_fd()]);
                if keeper::split(SOCKET, Cleanup::KillCommand).is_ok() {
                    let failure = execute(&words, &variables, &cwd);
                    libc::write(SOCKET, (&raw const failure).cast(), size_of::<c_int>());
                }
                libc::_exit(1)
            }
        };
        // This only forks and sets the streams.
        let mut command = Command::new("/");
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        // SAFETY: `prepare` makes only system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(prepare) };
        let job = Job { keeper: command.spawn()?, socket };
        drop(command);
        let mark = socket::receive(&job.socket, &mut [0])?.1.pop().ok_or_else(keeper_was_killed)?;
        Ok(Self { job, mark: mark.into() })
    }

    pub(crate) fn keeper(&self) -> Pid {
        self.job.keeper()
    }

    pub(crate) fn signal(&self, signal: c_int, is_for_group: bool) {
        self.job.request(if is_for_group { keeper::GROUP } else { keeper::COMMAND }, signal);
    }

    /// Waits for the command to end.
    pub(crate) fn end(&mut self) -> io::Result<JoinedEnd> {
        let status = loop {
            match self.job.next_event(Duration::from_secs(60))? {
                JobEvent::None => {}
                JobEvent::CommandEnded(status) => break status,
                JobEvent::AllEnded => return Err(keeper_was_killed()),
            }
        };
        Ok(match status.into_raw() {
            NO_CWD => JoinedEnd::NoCwd,
            NO_PROGRAM => JoinedEnd::NoProgram,
            _ => JoinedEnd::Exited(
                status.signal().map(|n| 128 + n).or(status.code()).unwrap_or(0) as u8
            ),
        })
    }

    /// The command and all that it has started, as far as they still run.
    pub(crate) fn processes(&self) -> io::Result<Vec<Pid>> {
        let mark = self.mark.metadata()?.ino();
        let is_marked = |pid: &Pid| {
            fs::metadata(format!("/proc/{pid}/ns/uts")).is_ok_and(|found| found.ino() == mark)
        };
        let mut all: Vec<_> = procfs::all().filter(is_marked).chain([self.keeper()]).collect();
        // A sandbox inside ours has a namespace of its own.
        all.extend(procfs::descendants_of(&all));
        all.sort_unstable();
        all.dedup();
        all.retain(|&pid| pid != self.keeper() && procfs::is_running(pid));
        Ok(all)
    }
}

impl AsFd for JoinedJob {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.job.as_fd()
    }
}

fn keeper_was_killed() -> io::Error {
    io::Error::other("the process that watched it was killed")
}

/// A list of strings as `exec` takes it.
struct Strings {
    _owned: Vec<CString>,
    /// The address of each string, and then a null.
    addresses: Vec<usize>,
}

impl Strings {
    fn new(owned: Vec<CString>) -> Self {
        let addresses =
            owned.iter().map(|text| text.as_ptr().expose_provenance()).chain([0]).collect();
        Self { _owned: owned, addresses }
    }

    fn as_ptr(&self) -> *const *const c_char {
        self.addresses.as_ptr().cast()
    }
}

fn drop_privileges() -> io::Result<()> {
    for number in 0..u64::BITS {
        // This fails for a number that the kernel lacks, and for a user who could gain none.
        let _ = thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(
            1 << number,
        ));
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?;
    thread::set_no_new_privs(true)?;
    // Our memory holds our own variables. A change of credentials resets this, so it comes last.
    Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// Returns only if the command could not be started.
///
/// # Safety
/// The process must have one thread.
unsafe fn execute(words: &Strings, variables: &Strings, cwd: &CString) -> c_int {
    unsafe extern "C" {
        static mut environ: *const *const c_char;
    }
    // SAFETY: both lists end in a null and outlive the call, and no thread reads `environ`.
    unsafe {
        libc::setsid();
        libc::fcntl(SOCKET, libc::F_SETFD, libc::FD_CLOEXEC);
        if checked(libc::chdir(cwd.as_ptr())).is_err() {
            return NO_CWD;
        }
        environ = variables.as_ptr();
        if let Some(&name) = words.addresses.first().filter(|&&name| name != 0) {
            libc::execvp(ptr::with_exposed_provenance(name), words.as_ptr());
        }
    }
    NO_PROGRAM
}
