//! Who has a file open or mapped for writing, as far as `/proc` tells.
//! This only improves messages: no verdict depends on it.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{Inode, inode_at};
use crate::base::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    /// Our own stdout or stderr.
    OwnOutput,
    Process {
        pid: u32,
        name: String,
    },
}

pub(crate) fn writers_of(inodes: &HashSet<Inode>) -> HashMap<Inode, Holder> {
    // First, because the shell that redirected us may hold the file too.
    let own = ["/proc/self/fd/1", "/proc/self/fd/2"].map(|link| inode_at(Path::new(link)));
    let own = own.into_iter().flatten().filter(|inode| inodes.contains(inode));
    let mut found: HashMap<_, _> = own.map(|inode| (inode, Holder::OwnOutput)).collect();

    for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if found.len() == inodes.len() {
            break;
        }
        let Some(pid) = process.file_name().to_str().and_then(|name| name.parse().ok()) else {
            continue;
        };
        let process = process.path();
        for inode in written_by(&process).filter(|inode| inodes.contains(inode)) {
            let name = || text::one_line(&fs::read(process.join("comm")).unwrap_or_default());
            found.entry(inode).or_insert_with(|| Holder::Process { pid, name: name() });
        }
    }
    found
}

fn written_by(process: &Path) -> impl Iterator<Item = Inode> {
    let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
    // A descriptor's link has the owner's write bit if it is open for writing.
    let open = descriptors
        .filter(|link| link.metadata().is_ok_and(|found| found.mode() & 0o200 != 0))
        .filter_map(|link| inode_at(&link.path()).ok());
    let maps = fs::read(process.join("maps")).unwrap_or_default();
    let mapped: Vec<_> = String::from_utf8_lossy(&maps).lines().filter_map(shared_write).collect();
    open.chain(mapped)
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
