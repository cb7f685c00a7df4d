//! The first process of a sandbox that stays up. When it ends, the kernel kills all the others.
//!
//! It is the sandbox's own shell, which waits for input from us and so ends when we do. No
//! signal from inside reaches a namespace's first process, unless that has a handler for it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use crate::base::{Code, Context, Error, Result, text};
use crate::sandbox::arguments::Options;
use crate::sandbox::bubblewrap::{cannot_confine, contents};
use crate::sandbox::supervise::await_input;
use crate::sandbox::{Bubblewrap, Launch, Program};
use crate::sys::procfs::Pid;
use crate::sys::wait::{ProcessHandle, Ready};
use crate::sys::{Job, MemoryFile};

/// It never forks or runs a program, so a full process table or an emptied `/bin` cannot end
/// it. A child's end interrupts `read`, and `jobs` then reaps the orphans that it has adopted.
const SCRIPT: &str = r#"trap '' HUP INT QUIT TERM; trap 'woken=1' CHLD; cd /; echo >&0
exec > /dev/null 2>&1
while woken=; read line || [ $? -gt 128 ] || [ "$woken" ]; do jobs; done"#;

/// A process may not trace one that has a capability which it lacks, nor open its memory or its
/// descriptors. This one gives the shell no power that matters, and every container has it.
const CAPABILITY: &str = "CAP_NET_BIND_SERVICE";

/// Dropping it ends every process in the sandbox, and waits for that.
pub(super) struct FirstProcess {
    pub(super) pid: Pid,
    handle: ProcessHandle,
    input: UnixStream,
    job: Job,
}

impl FirstProcess {
    /// Returns once the sandbox is complete.
    pub(super) fn start(bubblewrap: &Bubblewrap, launch: &Launch) -> Result<Self> {
        let path = &bubblewrap.path;
        let (mut input, theirs) = UnixStream::pair().cannot("run", path)?;
        let complaints = MemoryFile::new(b"").cannot("run", path)?;
        let program = Program {
            arguments: vec!["-c".into(), SCRIPT.into()],
            stdin: Some(OwnedFd::from(theirs)),
            stdout: Some(File::create("/dev/null").cannot("open", "/dev/null")?.into()),
            stderr: Some(complaints.rewound().cannot("run", path)?.into()),
            ..Program::new("/bin/sh".into())
        };
        let mut options = Options::new(launch, &program).cannot("run", path)?;
        options.add("--as-pid-1", &[&"--cap-add", &CAPABILITY]);
        let (job, pid) = bubblewrap.spawn_and_find(options, &program, launch)?;
        drop(program);
        let handle = pid.map(ProcessHandle::open);
        let is_ready =
            await_input(&input, &job, launch.control)? && input.read_exact(&mut [0]).is_ok();
        let (Some(pid), Some(handle), true) = (pid, handle, is_ready) else {
            let said = contents(&complaints).cannot("run", path)?;
            return Err(match said.trim() {
                "" => Error::new(Code::Io, "bubblewrap was killed"),
                said => cannot_confine(&text::one_line(said.as_bytes())),
            });
        };
        input.set_nonblocking(true).cannot("run", path)?;
        let handle = handle.map_err(|cause| {
            Error::new(Code::CannotConfine, format!("cannot watch the sandbox: {cause}"))
                .with_hint("start needs Linux 5.3 or later")
        })?;
        Ok(Self { pid, handle, input, job })
    }

    /// One of these is ready once the sandbox has died.
    pub(super) fn deaths(&self) -> [Ready<'_>; 2] {
        [self.handle.as_fd(), self.job.as_fd()].map(Ready::ToRead)
    }

    /// A child that ends just before the shell's `read` does not interrupt it, but this does.
    pub(super) fn wake(&self) {
        let _ = (&self.input).write(b"\n");
    }
}

impl Drop for FirstProcess {
    /// The job's keeper would do this, unless it is the one that was killed.
    fn drop(&mut self) {
        let _ = self.handle.kill_and_wait();
    }
}
