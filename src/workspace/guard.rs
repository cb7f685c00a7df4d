//! Refuses the directories that nobody means to restore, before anything is read.

use std::path::{Path, PathBuf};

use crate::base::{Code, Error, Result, text};
use crate::fs::{self, paths};
use crate::snapshot::{Signing, Snapshot};
use crate::store::Store;
use crate::sys;

const SYSTEM_FOLDERS: [&str; 15] = [
    "/", "/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/proc", "/root", "/run", "/sbin",
    "/sys", "/tmp", "/usr", "/var",
];

/// Refuses a resolved path if a restore there could delete the system, the user's home,
/// a key, the store or the snapshot.
///
/// This does not ask whether the directory itself looks like a snapshot, since a command
/// can make it look so.
pub(crate) fn refuse_dangerous(
    dir: &Path,
    snapshot: &Snapshot,
    store: Option<&Store>,
) -> Result<()> {
    refuse_system_folder(dir, &SYSTEM_FOLDERS.map(Path::new))?;
    if is_within(dir, snapshot.path()) {
        return Err(fs::inside_snapshot(dir, snapshot.path()));
    }
    dir.parent().map_or(Ok(()), fs::refuse_frozen)?;
    refuse_holding(dir, snapshot.path(), "the snapshot", Code::OutputInsideSource)?;
    if let Some(store) = store.map(Store::path) {
        refuse_holding(dir, store, "the store", Code::OutputInsideSource)?;
        if is_within(dir, store) {
            let problem = format!("is inside the store {}", text::quote(store));
            return Err(Error::about(Code::OutputInsideSource, dir, problem).with_hint(HINT));
        }
    }
    refuse_holding_keys(dir, &Signing::Default)?;
    let home = paths::from_env("HOME").map(|home| paths::resolve(&home)).transpose()?;
    home.map_or(Ok(()), |home| refuse_holding(dir, &home, "the home folder", Code::UnsafeDirectory))
}

pub(crate) fn refuse_holding_keys(dir: &Path, signing: &Signing) -> Result<()> {
    let refuse = |key: &PathBuf| {
        // The key may be reached through a link, which is lost if either end is.
        [paths::resolve_parent(key)?, paths::resolve(key)?]
            .iter()
            .try_for_each(|key| refuse_holding(dir, key, "the signing key", Code::KeyInsideSource))
    };
    signing.key_paths().iter().try_for_each(refuse)
}

const HINT: &str = "choose a folder that holds nothing but the workspace";

fn refuse_system_folder(dir: &Path, folders: &[&Path]) -> Result<()> {
    let inode = sys::inode_at(dir).ok();
    if inode.is_some() && folders.iter().any(|folder| sys::inode_at(folder).ok() == inode) {
        return Err(Error::about(Code::UnsafeDirectory, dir, "is a system folder").with_hint(HINT));
    }
    Ok(())
}

fn refuse_holding(dir: &Path, held: &Path, what: &str, code: Code) -> Result<()> {
    if !is_within(held, dir) {
        return Ok(());
    }
    let problem = match held == dir {
        true => format!("is {what}"),
        false => format!("holds {what} {}", text::quote(held)),
    };
    Err(Error::about(code, dir, problem).with_hint(HINT))
}

/// Compares names for what does not exist yet, and inodes to see through a bind mount.
fn is_within(inner: &Path, outer: &Path) -> bool {
    inner.starts_with(outer)
        || sys::inode_at(outer).is_ok_and(|outer| paths::inside(inner, outer).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_folder_is_refused_under_any_name_but_not_what_is_in_it() {
        let top = tempfile::tempdir().unwrap();
        let real = top.path().join("usr");
        let link = top.path().join("lib");
        std::fs::create_dir_all(real.join("src")).unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        let missing = top.path().join("boot");
        let code = |dir: &Path| refuse_system_folder(dir, &[&link, &missing]).map_err(|e| e.code());
        assert_eq!(code(&real), Err(Code::UnsafeDirectory));
        assert_eq!(code(&real.join("src")), Ok(()));
        assert_eq!(code(&top.path().join("new")), Ok(()));
    }
}
