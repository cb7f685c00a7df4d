//! Tells a user's own repository from a `.git` that was made for a snapshot.

use crate::base::{Name, RelPath};
use crate::fs::Cursor;
use crate::sys::{Dir, Kind};

const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// Whether the `.git` at `path` may hold branches, remotes or stashes of the user's.
pub(crate) fn is_foreign_git(top: &Dir, path: &RelPath) -> bool {
    let mut cursor = Cursor::new(top);
    match cursor.stat(path).map(|stat| stat.identity.kind()) {
        Err(_) => return false,
        Ok(Kind::Directory) => {}
        // It leads to a repository elsewhere, as in a linked worktree or a submodule.
        Ok(_) => return true,
    }
    let Ok(dir) = cursor.enter(path.borrowed()) else { return true };
    match dir.open_file(Name::literal("config")).and_then(|file| file.read_whole(MAX_CONFIG_BYTES))
    {
        // `git init` and `git clone` write the first of these, and we write neither.
        Ok(config) => {
            let config = String::from_utf8_lossy(&config).to_lowercase();
            config.contains("logallrefupdates") || config.contains("[remote")
        }
        Err(_) => dir.stat_child(Name::literal("objects")).is_ok(),
    }
}
