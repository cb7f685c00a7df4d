//! Who has files open or mapped for writing, as far as `/proc` tells.
//! This only improves messages: no verdict depends on it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::procfs::{self, Pid};
use super::{Inode, inode_at};

/// A file that a process can write.
pub(crate) struct OpenFile {
    pub(crate) pid: Pid,
    pub(crate) inode: Option<Inode>,
    /// The directory that holds it, or held it, if it is open by a descriptor.
    pub(crate) directory: Option<PathBuf>,
}

/// The files that our own stdout and stderr lead to.
pub(crate) fn own_output() -> Vec<Inode> {
    let links = ["/proc/self/fd/1", "/proc/self/fd/2"];
    links.into_iter().filter_map(|link| inode_at(Path::new(link)).ok()).collect()
}

/// Looks at each process only when its turn comes, so a caller can stop early.
pub(crate) fn open_files() -> impl Iterator<Item = OpenFile> {
    procfs::all().flat_map(|pid| descriptors(pid).chain(mappings(pid)))
}

fn descriptors(pid: Pid) -> impl Iterator<Item = OpenFile> {
    let links = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    // A descriptor's link has the owner's write bit if it is open for writing.
    let writable =
        links.filter(|link| link.metadata().is_ok_and(|found| found.mode() & 0o200 != 0));
    writable.map(move |link| {
        let path = fs::read_link(link.path()).ok();
        let directory = path.as_deref().and_then(Path::parent).map(Path::to_owned);
        OpenFile { pid, inode: inode_at(&link.path()).ok(), directory }
    })
}

fn mappings(pid: Pid) -> Vec<OpenFile> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let mapping = |inode| OpenFile { pid, inode: Some(inode), directory: None };
    String::from_utf8_lossy(&maps).lines().filter_map(shared_write).map(mapping).collect()
}

/// Reads `7f00-7f10 rw-s 00000000 fe:00 1234 /path`.
fn shared_write(line: &str) -> Option<Inode> {
    let mut fields = line.split_ascii_whitespace();
    let [_, b'w', _, b's'] = fields.nth(1)?.as_bytes() else { return None };
    let (major, minor) = fields.nth(1)?.split_once(':')?;
    let hex = |digits| u32::from_str_radix(digits, 16).ok();
    let device = rustix::fs::makedev(hex(major)?, hex(minor)?);
    Some(Inode { device, number: fields.next()?.parse().ok()? })
}
