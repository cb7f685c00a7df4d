//! Keeps the disk busy while many small files are written, so that the sync
//! before the rename has little left to wait for.

use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use crate::sys::Dir;

const INTERVAL: Duration = Duration::from_millis(50);

/// Stops when dropped. Nothing depends on it: the final sync reports every error.
#[derive(Default)]
pub(crate) struct Flusher(OnceLock<Sender<()>>);

impl Flusher {
    /// Starts on the file system of `dir`, unless it has started.
    pub(super) fn start(&self, dir: &Dir) {
        self.0.get_or_init(|| {
            let (running, stopped) = mpsc::channel();
            // A handle of its own, or it would consume the errors meant for that sync.
            if let Ok(dir) = dir.reopen() {
                let _ = thread::Builder::new().spawn(move || {
                    while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                        let _ = dir.sync_volume();
                    }
                });
            }
            running
        });
    }
}
