//! Changing an allowed-signers file. Editors take turns under an exclusive `flock` on
//! its directory. Readers need no lock, since the file is replaced by a rename.

use std::borrow::Cow;
use std::os::unix::fs::lchown;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::list::Line;
use super::{MAX_KEY_FILE_BYTES, is_private_key, masked, read_key_file, text_of};
use crate::base::{Code, Context, Control, Error, Name, Result, text};
use crate::fs::Durability;
use crate::fs::{self, paths};
use crate::sys::{Dir, Kind, Lock, OsError, Stat};

const LOCK_PATIENCE: Duration = Duration::from_secs(60);

/// A list under its lock. The file may not exist yet.
pub(super) struct ListFile {
    dir: Dir,
    /// Resolved, so that a link to the list stays a link.
    path: PathBuf,
}

impl ListFile {
    /// Makes the list's directory with `directory_mode` if it is missing.
    pub(super) fn lock(path: &Path, directory_mode: u32, control: &Control) -> Result<Self> {
        let path = paths::resolve(path)?;
        let (parent, _) = paths::split(&path).ok_or_else(|| not_a_list(&path, "is not a file"))?;
        let dir = paths::create_dirs(parent, directory_mode, &mut Vec::new())?;
        fs::lock(&dir, parent, Lock::Exclusive, LOCK_PATIENCE, control)?;
        Ok(Self { dir, path })
    }

    fn name(&self) -> Name<'_> {
        paths::split(&self.path).expect("`lock` has split this path").1
    }

    fn stat(&self) -> Result<Option<Stat>> {
        match self.dir.stat_child(self.name()) {
            Err(OsError::NotFound) => Ok(None),
            stat => stat.map(Some).cannot("stat", &self.path),
        }
    }

    /// The file's bytes, without a byte order mark, which `ssh-keygen` cannot read.
    pub(super) fn read(&self) -> Result<Vec<u8>> {
        let bytes = match self.stat()?.map(|stat| stat.identity.kind()) {
            None => return Ok(Vec::new()),
            Some(Kind::File) => read_key_file(&self.path)?,
            Some(Kind::Symlink) => return Err(not_a_list(&self.path, "is a link to nothing")),
            Some(_) => return Err(not_a_list(&self.path, "is not a regular file")),
        };
        // A comment in another encoding is kept as it is.
        let bytes = text::decode(&bytes).map(Cow::into_owned).map_or(bytes, String::into_bytes);
        if bytes.contains(&0) {
            Err(not_a_list(&self.path, "is not a text file"))
        } else if is_private_key(&text_of(&bytes)) {
            Err(not_a_list(&self.path, "is a private key"))
        } else {
            Ok(bytes)
        }
    }

    /// Replaces the file. It keeps its mode, and as far as we may, its owner and group.
    pub(super) fn write(&self, bytes: &[u8]) -> Result<()> {
        if bytes.len() as u64 > MAX_KEY_FILE_BYTES {
            let problem = format!("would be over {MAX_KEY_FILE_BYTES} bytes");
            return Err(Error::about(Code::InvalidKey, &self.path, problem)
                .with_hint("remove the signers that are no longer needed"));
        }
        let old = self.stat()?;
        let mode = old.map_or(0o644, |old| old.identity.permissions());
        fs::replace_file(&self.dir, self.name(), mode, Durability::Synced, |out| {
            out.write_all(bytes)
        })
        .cannot("write", &self.path)?;
        if let Some(Stat { owner, group, .. }) = old {
            let _ = lchown(&self.path, Some(owner), Some(group))
                .or_else(|_| lchown(&self.path, None, Some(group)));
        }
        Ok(())
    }
}

fn not_a_list(path: &Path, problem: &str) -> Error {
    Error::about(Code::InvalidKey, path, problem)
        .with_hint("a list of signers is a text file with a line \"NAME KEY\" for each")
}

/// Adds a line at the end of a list.
pub(super) fn append(list: &mut Vec<u8>, name: &str, key: &str) {
    if list.last().is_some_and(|&byte| byte != b'\n') {
        list.push(b'\n');
    }
    list.extend(format!("{name} {key}\n").bytes());
}

/// The list without `name`. A line that has other names too keeps those, and all
/// other bytes stay as they are. `removed` gets each line that had the name.
pub(super) fn without(list: &[u8], name: &str, mut removed: impl FnMut(&Line)) -> Vec<u8> {
    let mut kept = Vec::new();
    let lines = list.split_inclusive(|&byte| byte == b'\n').flat_map(|line| {
        // A carriage return ends a line too, unless a line feed follows it.
        let ending = if line.ends_with(b"\r\n") { 2 } else { 1 };
        let body = &line[..line.len() - ending];
        let last = body.iter().rposition(|&byte| byte == b'\r').map_or(0, |at| at + 1);
        line[..last].split_inclusive(|&byte| byte == b'\r').chain([&line[last..]])
    });
    for bytes in lines {
        let text = masked(bytes);
        let has_name = |line: &Line| line.name_list() == name || line.names().any(|it| it == name);
        let Some(line) = Line::new(&text, 0).filter(has_name) else {
            kept.extend(bytes);
            continue;
        };
        removed(&line);
        let mut others = line.names().filter(|other| *other != name);
        if line.name_list() != name && others.any(|other| !other.starts_with('!')) {
            let start = text.find(line.name_list()).unwrap_or_default();
            let (before, rest) = bytes.split_at(start);
            let (names, after) = rest.split_at(line.name_list().len());
            let others = names.split(|&byte| byte == b',').filter(|it| *it != name.as_bytes());
            let others = others.flat_map(|other| [&b","[..], other]).skip(1);
            [before].into_iter().chain(others).chain([after]).for_each(|part| kept.extend(part));
        }
    }
    kept
}
