//! The places where git keeps the content of a masked folder, or later versions of it.
//!
//! These are found by reading git's files, because running git for each of a benchmark's
//! thousands of folders would be too slow.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::split_at_byte;
use crate::base::RelPath;
use crate::fs::paths;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// All the repositories that share history with one worktree.
#[derive(Default)]
struct Family {
    /// Git directories, object stores and LFS stores.
    stores: BTreeSet<PathBuf>,
    worktrees: BTreeSet<PathBuf>,
}

/// Remembers each directory's answer, since most folders share their ancestors.
#[derive(Default)]
pub(crate) struct Repositories(HashMap<PathBuf, Family>);

impl Repositories {
    /// For each repository around `folder`: the stores of its family, unless an earlier call
    /// has given them, and the same folder in the family's other worktrees.
    pub(crate) fn copies_of(&mut self, folder: &Path) -> Vec<PathBuf> {
        let mut copies = Vec::new();
        for top in folder.ancestors() {
            let family = self.0.entry(top.to_owned()).or_insert_with(|| Family::of(top));
            copies.extend(std::mem::take(&mut family.stores));
            let inside = folder.strip_prefix(top).unwrap_or(folder);
            copies.extend(family.worktrees.iter().map(|worktree| worktree.join(inside)));
        }
        copies
    }
}

impl Family {
    /// It is empty unless `top` is the top of a worktree or a bare repository.
    fn of(top: &Path) -> Self {
        let mut family = Self::default();
        let mut pending = Vec::from_iter(git_dir_of(top));
        while let Some(git_dir) = pending.pop() {
            let Ok(git_dir) = git_dir.canonicalize() else { continue };
            if !family.stores.insert(git_dir.clone()) {
                continue;
            }
            pending.extend(pointed_at(&git_dir.join("commondir"), b""));
            if git_dir.ends_with(".git") {
                family.worktrees.extend(git_dir.parent().map(Path::to_owned));
            }
            family.worktrees.extend(linked_to(&git_dir));
            let objects = git_dir.join("objects");
            // Some tools share these by a link.
            family.stores.extend(
                [&objects, &git_dir.join("lfs")]
                    .into_iter()
                    .filter(|path| path.is_symlink())
                    .cloned(),
            );
            for line in lines_of(&objects.join("info/alternates")) {
                let borrowed = objects.join(OsStr::from_bytes(&line));
                pending.extend(borrowed.parent().and_then(git_dir_of));
                family.stores.insert(borrowed);
            }
            for (key, value) in local_paths_in(&git_dir.join("config")) {
                match &key[..] {
                    b"url" => {
                        pending.extend(git_dir_of(&git_dir.parent().unwrap_or(top).join(value)))
                    }
                    b"storage" => _ = family.stores.insert(git_dir.join(value)),
                    _ => {}
                }
            }
        }
        family.worktrees.remove(top);
        family
    }
}

/// The linked worktrees of the repository that holds the resolved `root`, as far as they lie
/// below it. Each is relative to `root`.
pub(crate) fn linked_worktrees_below(root: &Path) -> Vec<RelPath> {
    let Some(git_dir) = root.ancestors().find_map(git_dir_of) else { return Vec::new() };
    let common_dir = pointed_at(&git_dir.join("commondir"), b"").unwrap_or(git_dir);
    let inside =
        |top: PathBuf| RelPath::parse(top.canonicalize().ok()?.strip_prefix(root).ok()?).ok();
    linked_to(&common_dir).filter_map(inside).filter(|path| !path.is_root()).collect()
}

/// The tops of a repository's linked worktrees.
fn linked_to(common_dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let records = common_dir.join("worktrees").read_dir().into_iter().flatten().flatten();
    records.filter_map(|record| {
        Some(pointed_at(&record.path().join("gitdir"), b"")?.parent()?.to_owned())
    })
}

/// The git directory of the worktree or bare repository at `top`.
fn git_dir_of(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    if dot_git.is_dir() {
        return Some(dot_git);
    }
    let is_bare = || top.join("HEAD").is_file() && top.join("objects").is_dir();
    pointed_at(&dot_git, b"gitdir:").or_else(|| is_bare().then(|| top.to_owned()))
}

/// The path that follows `prefix` in the first line of `file`.
fn pointed_at(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let lines = lines_of(file);
    let text = lines.first()?.strip_prefix(prefix)?.trim_ascii();
    Some(file.parent()?.join(OsStr::from_bytes(text)))
}

/// The keys of a config file, in lowercase, with their values taken as paths. The only ones
/// that matter are a remote's `url` and `lfs.storage`, so sections are not told apart.
fn local_paths_in(config: &Path) -> Vec<(Vec<u8>, PathBuf)> {
    let entry = |line: &Vec<u8>| {
        let (key, value) = split_at_byte(line, b'=')?;
        let value = value.trim_ascii();
        let value =
            value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(value);
        let path = value.strip_prefix(b"file://").unwrap_or(value);
        (!path.is_empty())
            .then(|| (key.trim_ascii().to_ascii_lowercase(), OsStr::from_bytes(path).into()))
    };
    lines_of(config).iter().filter_map(entry).collect()
}

/// The lines that are neither empty nor comments. Anything but a small file has none.
fn lines_of(file: &Path) -> Vec<Vec<u8>> {
    let bytes = file.is_file().then(|| paths::read(file, MAX_FILE_BYTES).ok()).flatten();
    let lines = bytes.iter().flat_map(|bytes| bytes.split(|&byte| byte == b'\n'));
    let lines =
        lines.map(<[u8]>::trim_ascii).filter(|line| !matches!(line, [] | [b'#' | b';', ..]));
    lines.map(<[u8]>::to_vec).collect()
}
