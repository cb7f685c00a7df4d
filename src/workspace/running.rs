//! A workspace's running sandbox, as other jobs find it. Every path here is resolved.

use std::path::Path;
use std::time::Duration;

use super::LockedDir;
use crate::base::{Code, Control, Error, Result};
use crate::sandbox::running::{Client, Found, Paused, sandbox_ended, stop_hint};
use crate::store::Store;

/// The lock of a sandbox that has died lasts until the kernel has ended its last process.
const DYING: Duration = Duration::from_secs(30);
/// A `start` that was killed leaves no socket, and its lock goes within moments.
const KILLED_START: Duration = Duration::from_secs(2);

fn find(store: &Store, dir: &Path, control: &Control) -> Result<Found> {
    Client::connect(&store.sandbox_socket(dir), dir, control)
}

/// The sandbox in which the next command must run, if there is one. If it has died, that is
/// an error once, since a lone command would lack its files and might have more rights.
pub(crate) fn to_join(
    store: &Store,
    dir: &Path,
    will_reset: bool,
    control: &Control,
) -> Result<Option<Client>> {
    match find(store, dir, control)? {
        Found::NoSandbox => Ok(None),
        Found::Running(client) => client.refuse_replaced().map(Some),
        Found::Died if will_reset => forget(store, dir, control).map(|()| None),
        Found::Died => {
            forget(store, dir, control)?;
            Err(sandbox_ended(dir, "had a sandbox, which has died with its processes and its /tmp"))
        }
    }
}

/// Ends the sandbox, and returns whether it was running.
pub(crate) fn stop(store: &Store, dir: &Path, control: &Control) -> Result<bool> {
    let mut was_running = false;
    // A sandbox that is killed while it stops leaves its socket.
    loop {
        match find(store, dir, control)? {
            Found::NoSandbox => return Ok(was_running),
            Found::Died => return forget(store, dir, control).map(|()| was_running),
            Found::Running(_) if was_running => return Ok(true),
            Found::Running(client) => client.stop(control)?,
        }
        was_running = true;
    }
}

/// Leaves the workspace free for a new sandbox, or fails.
pub(crate) fn make_way(
    store: &Store,
    dir: &Path,
    will_reset: bool,
    control: &Control,
) -> Result<()> {
    match find(store, dir, control)? {
        Found::Running(_) if !will_reset => return Err(in_use(dir)),
        Found::NoSandbox => {}
        Found::Running(_) | Found::Died => _ = stop(store, dir, control)?,
    }
    LockedDir::open_within(dir, KILLED_START, control)?.inspect(LockedDir::close_again);
    Ok(())
}

/// Pauses the sandbox, if one is running.
pub(crate) fn pause(store: &Store, dir: &Path, control: &Control) -> Result<Option<Paused>> {
    match find(store, dir, control)? {
        Found::Running(client) => client.refuse_replaced()?.pause(control).map(Some),
        Found::NoSandbox | Found::Died => Ok(None),
    }
}

pub(crate) fn in_use(dir: &Path) -> Error {
    Error::about(Code::InUse, dir, "has a running sandbox")
        .with_hint(format!("{}, or begin again with `start --reset`", stop_hint(dir)))
}

fn forget(store: &Store, dir: &Path, control: &Control) -> Result<()> {
    let locked = LockedDir::open_within(dir, DYING, control)?;
    locked.iter().for_each(LockedDir::close_again);
    store.sandbox_socket(dir).remove()
}
