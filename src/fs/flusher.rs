//! Keeps the disk busy while many small files are written, so that the sync
//! before the rename has little left to wait for.
//!
//! `syncfs` also flushes other processes' data, so it is called only on request.

use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use crate::sys::Dir;

/// Requests that come within this time of the first share one sync.
const DELAY: Duration = Duration::from_millis(50);

/// Stops when dropped. Its errors are ignored, since the final sync reports them.
#[derive(Default)]
pub(crate) struct Flusher(OnceLock<SyncSender<()>>);

impl Flusher {
    /// Asks for the file system of `dir` to be synced soon, and does not wait.
    pub(super) fn request(&self, dir: &Dir) {
        let requests = self.0.get_or_init(|| {
            let (sender, receiver) = mpsc::sync_channel(1);
            // An error is reported once for each handle, so the final sync's is not used.
            if let Ok(dir) = dir.reopen() {
                let _ = thread::Builder::new().spawn(move || serve(&dir, &receiver));
            }
            sender
        });
        let _ = requests.try_send(());
    }
}

fn serve(dir: &Dir, requests: &Receiver<()>) {
    while requests.recv().is_ok() {
        let due = Instant::now() + DELAY;
        loop {
            match requests.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(()) => {}
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
        let _ = dir.sync_volume();
    }
}
