//! Finds launchers in mounts that hold the root's absolute path. A run that uses
//! one executes the original worktree's code instead of its own.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::base::text;
use crate::fs::Cursor;
use crate::model::{Entry, Manifest, Role, Root};
use crate::snapshot::Snapshot;

/// How much of a launcher is searched.
const HEAD: usize = 64 << 10;

#[derive(PartialEq, Eq)]
enum Search {
    Head,
    Shebang,
}

/// One warning for each mount that has such files.
pub(super) fn warnings(snapshot: &Snapshot, manifest: &Manifest, root: &Path) -> Vec<String> {
    let mut mounts = manifest.roots.iter().filter(|root| root.role == Role::Mount).peekable();
    let Some(tree) = mounts.peek().and_then(|_| snapshot.tree().ok()) else { return Vec::new() };
    // As it was typed, and with its links resolved.
    let spellings = [std::path::absolute(root), root.canonicalize()].into_iter().flatten();
    let spellings: Vec<PathBuf> = spellings.map(|path| path.components().collect()).collect();
    let (mut cursor, mut buffer) = (Cursor::new(&tree), vec![0; HEAD]);
    let mut leak = |entry: &Entry| {
        let search = search_for(entry)?;
        let (dir, name) = cursor.parent_of(&entry.path).ok()?;
        let length = dir.open_file(name).and_then(|file| file.read_at(&mut buffer, 0)).ok()?;
        let mut head = &buffer[..length];
        if search == Search::Shebang || head.contains(&0) {
            head = head.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
        }
        spellings.iter().find(|path| mentions(head, path.as_os_str().as_bytes()))
    };
    let warning = |mount: &Root| {
        let found: Vec<_> = manifest
            .subtree(&mount.target)
            .iter()
            .filter_map(|entry| Some((&entry.path, leak(entry)?)))
            .collect();
        let shown: Vec<_> =
            found.iter().take(text::SCREENFUL).map(|(path, _)| path.to_string()).collect();
        let more = if found.len() > shown.len() {
            format!(" and {} more", found.len() - shown.len())
        } else {
            String::new()
        };
        Some(format!(
            "the root's absolute path {} is in {}{more}: a run would use the original's code, \
             unless its workspace is bound at that path",
            text::quote(found.first()?.1),
            shown.join(", "),
        ))
    };
    mounts.filter_map(warning).collect()
}

fn search_for(entry: &Entry) -> Option<Search> {
    let (file, (parent, name)) = (entry.file()?, entry.path.split_last()?);
    let (name, folder) = (name.as_bytes(), parent.names().last().map(|name| name.as_bytes()));
    let is_import_hook = name.ends_with(b".pth")
        || name.ends_with(b".egg-link")
        || name.starts_with(b"__editable__");
    let is_executable = file.mode & 0o100 != 0;
    match folder {
        _ if is_import_hook => Some(Search::Head),
        Some(b".bin") => Some(Search::Head),
        // pip moves a long interpreter path to a script's second line.
        Some(b"bin") if is_executable => Some(Search::Head),
        Some(b"bin") => Some(Search::Shebang),
        _ => is_executable.then_some(Search::Shebang),
    }
}

/// Whether `text` holds `path` as a whole, and not as part of a longer name.
fn mentions(text: &[u8], path: &[u8]) -> bool {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    let is_whole = |at: usize| {
        text[at..].starts_with(path)
            && !text[..at].last().is_some_and(is_in_name)
            && !text.get(at + path.len()).is_some_and(is_in_name)
    };
    path.len() > 1 && (0..text.len()).any(is_whole)
}
