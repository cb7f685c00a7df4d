//! Waits for a sandbox to end, and passes signals on to the command in it.
//!
//! The processes are: the keeper, bubblewrap, the first process of the new pid namespace,
//! and the command. Bubblewrap passes on no signal, and would die of any.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use crate::base::Control;
use crate::sys::procfs::{self, Process};
use crate::sys::signal::{self, Relay};
use crate::sys::{Job, JobEvent};

const POLL: Duration = Duration::from_millis(20);

/// Returns how bubblewrap ended, once no process of the job is left.
pub(crate) fn supervise(
    mut job: Job,
    relay: &mut Relay,
    control: &Control,
) -> io::Result<ExitStatus> {
    let (mut sent, mut typed) = (Vec::new(), Vec::new());
    loop {
        sent.extend(relay.arrived());
        typed.extend(relay.typed());
        // A signal that comes before the command exists waits for it.
        if !(sent.is_empty() && typed.is_empty())
            && let Some(command) = find_command(&job)
        {
            sent.drain(..).for_each(|number| signal::send(command.pid, number));
            // As a terminal would, this signals the group that the command started in.
            typed.drain(..).for_each(|number| signal::send_to_group(command.parent, number));
        }
        // After a signal, the command decides when to stop.
        if control.check().is_err() && signal::caught().is_none() {
            job.kill();
        }
        match job.next_event(POLL)? {
            JobEvent::None => {}
            // Dropping the job kills the rest, and waits for it.
            JobEvent::CommandEnded(status) => return Ok(status),
            JobEvent::AllEnded => return Err(io::Error::other("its exit status was lost")),
        }
    }
}

/// The namespace's first process also adopts orphans, but the command is its oldest child.
fn find_command(job: &Job) -> Option<Process> {
    let oldest_child =
        |parent| procfs::children_of(&[parent]).into_iter().min_by_key(|child| child.started);
    let bubblewrap = oldest_child(job.keeper())?;
    oldest_child(oldest_child(bubblewrap.pid)?.pid)
}
