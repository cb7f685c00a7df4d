//! Making and inspecting trees, with nothing of stillframe's.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Run;

pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn symlink(text: impl AsRef<Path>, path: &Path) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(text, path).unwrap();
}

pub fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

pub fn mode(path: &Path) -> u32 {
    path.symlink_metadata().unwrap().mode() & 0o7777
}

/// `when` is as `touch -d` reads it.
pub fn set_mtime(path: &Path, when: &str) {
    Command::new("touch").args(["-h", "-d", when]).arg(path).succeeds();
}

/// Changes the entry at `path` in a frozen tree. Its parent keeps its mode, and
/// a file that stays keeps its mode and mtime.
pub fn tamper(path: &Path, change: impl FnOnce(&Path)) {
    let parent = path.parent().unwrap();
    let (parent_mode, before) =
        (mode(parent), path.symlink_metadata().ok().filter(|found| found.is_file()));
    chmod(parent, parent_mode | 0o200);
    before.iter().for_each(|file| chmod(path, file.mode() | 0o200));
    change(path);
    if let Some(before) =
        before.filter(|_| path.symlink_metadata().is_ok_and(|found| found.is_file()))
    {
        fs::File::open(path).unwrap().set_modified(before.modified().unwrap()).unwrap();
        chmod(path, before.mode());
    }
    chmod(parent, parent_mode);
}

/// The sorted names in one directory.
pub fn names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

/// Every entry below `root`: its kind, its mode, and a file's mtime and bytes or a link's text.
pub fn listing(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut all, mut directories) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory).unwrap() {
            let path = entry.unwrap().path();
            let found = path.symlink_metadata().unwrap();
            let what = if found.is_dir() {
                directories.push(path.clone());
                format!("directory {:o}", mode(&path))
            } else if found.is_file() {
                let content = blake3::hash(&fs::read(&path).unwrap());
                format!(
                    "file {:o} {}.{:09} {content}",
                    mode(&path),
                    found.mtime(),
                    found.mtime_nsec()
                )
            } else {
                format!("other {:?}", fs::read_link(&path).ok())
            };
            all.insert(path.strip_prefix(root).unwrap().to_owned(), what);
        }
    }
    all
}

/// Whether nothing at or below `root` has a write bit.
pub fn is_frozen_tree(root: &Path) -> bool {
    Command::new("find").arg(root).args(["!", "-type", "l", "-perm", "/222"]).succeeds().is_empty()
}
