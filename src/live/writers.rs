//! Finds out who keeps a tree busy. This only improves messages.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use super::survey::{Cause, Disturbance};
use crate::base::RelPath;
use crate::sys::holders::{self, OpenFile};
use crate::sys::procfs::Process;

#[derive(Clone, Debug)]
pub(super) enum Writer {
    /// Our own stdout or stderr.
    OwnOutput,
    Process(Process),
}

/// The writer of each path that can be found, in the tree at `root`.
///
/// A writer that opens a file for each write is seen only by chance. So the search is
/// repeated until it finds one, or `search_for` has passed.
pub(super) fn find(
    found: &[Disturbance],
    root: &Path,
    search_for: Duration,
) -> HashMap<RelPath, Writer> {
    // These come first, because the shell that redirected us may hold the file too.
    let own = holders::own_output();
    let is_own = |found: &&Disturbance| found.inode.is_some_and(|inode| own.contains(&inode));
    let mut writers: HashMap<_, _> =
        found.iter().filter(is_own).map(|found| (found.path.clone(), Writer::OwnOutput)).collect();
    let start = Instant::now();
    while writers.len() < found.len() {
        for file in holders::open_files() {
            for found in found.iter().filter(|found| explains(&file, found, root)) {
                if let Some(process) =
                    Process::find(file.pid).filter(|p| p.pid != std::process::id())
                {
                    writers.entry(found.path.clone()).or_insert(Writer::Process(process));
                }
            }
        }
        if !writers.is_empty() || start.elapsed() >= search_for {
            break;
        }
    }
    writers
}

/// Names that come and go are put down to whoever is writing a file beside them.
fn explains(file: &OpenFile, found: &Disturbance, root: &Path) -> bool {
    let directory = match found.cause {
        Cause::DirectoryStamps => Some(found.path.clone()),
        Cause::Appeared | Cause::Vanished | Cause::WhileOpening => found.path.parent(),
        _ => None,
    };
    let is_beside = |path: RelPath| file.directory.as_deref() == Some(&root.join(path));
    (found.inode.is_some() && found.inode == file.inode) || directory.is_some_and(is_beside)
}
