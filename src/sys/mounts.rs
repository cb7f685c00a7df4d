//! Tells one mounting of a file system from every earlier and later one.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

/// `STATX_MNT_ID_UNIQUE`, from Linux 6.8. The older mount ids are reused at once.
const UNIQUE_MOUNT_ID: u32 = 0x4000;

/// The file systems whose stamps we trust, and whose files outlast a mount.
const ON_DISK: [&str; 8] = ["bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "xfs", "zfs"];

/// Bytes that differ once the machine has restarted, or any file system at or below the
/// resolved `directory` has been mounted anew. Gives `None` if the kernel cannot tell.
pub(crate) fn epoch(directory: &Path) -> Option<Vec<u8>> {
    let mut epoch = fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    let table = fs::read("/proc/self/mountinfo").ok()?;
    let mounts = table.split(|&byte| byte == b'\n').filter_map(disk_mounted_by);
    // What we cannot reach, we cannot have read either.
    let below = mounts.filter(|at| at.starts_with(directory) && at != directory && at.exists());
    for path in [directory.to_owned()].into_iter().chain(below) {
        epoch.extend(path.as_os_str().as_bytes());
        epoch.extend(mounting_of(&path)?);
    }
    Some(epoch)
}

/// The mount point in a line of `mountinfo`, which is its fifth field. The type follows `-`.
fn disk_mounted_by(line: &[u8]) -> Option<PathBuf> {
    let mut fields = line.split(|&byte| byte == b' ');
    let escaped = fields.nth(4)?;
    let kind = str::from_utf8(fields.skip_while(|field| *field != b"-").nth(1)?).ok()?;
    if kind != "overlay" && !ON_DISK.contains(&kind) {
        return None;
    }
    let mut pieces = escaped.split(|&byte| byte == b'\\');
    let mut path = pieces.next()?.to_vec();
    for piece in pieces {
        let (octal, rest) = piece.split_at_checked(3)?;
        path.push(u8::from_str_radix(str::from_utf8(octal).ok()?, 8).ok()?);
        path.extend(rest);
    }
    Some(OsStr::from_bytes(&path).into())
}

/// Ext4 and XFS get a new folder in `/sys` at each mount, whose number is not used again.
/// That is preferred: it is there on every kernel, and the same in every container.
fn mounting_of(path: &Path) -> Option<[u8; 9]> {
    let wanted = StatxFlags::from_bits_retain(UNIQUE_MOUNT_ID);
    let found = statx(CWD, path, AtFlags::NO_AUTOMOUNT, wanted).ok()?;
    let in_sysfs = || {
        let device = format!("/sys/dev/block/{}:{}", found.stx_dev_major, found.stx_dev_minor);
        let device = fs::read_link(device).ok()?;
        let folder = |kind| Path::new(kind).join(device.file_name()?).metadata().ok();
        ["/sys/fs/ext4", "/sys/fs/xfs"].into_iter().find_map(folder).map(|found| found.ino())
    };
    let mount_id = (found.stx_mask & UNIQUE_MOUNT_ID != 0).then_some(found.stx_mnt_id);
    let (source, number) = in_sysfs().map(|n| (b's', n)).or(mount_id.map(|n| (b'm', n)))?;
    let mut bytes = [source; 9];
    bytes[1..].copy_from_slice(&number.to_le_bytes());
    Some(bytes)
}
