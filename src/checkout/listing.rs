//! The entries of one commit, checked to form a tree that is safe to write.

use std::path::Path;

use super::view::View;
use crate::base::{Code, Error, Name, RelPath, Result, text};
use crate::git::objects::ObjectId;
use crate::git::path_of;
use crate::git::tree::{self, Mode};
use crate::model::{Limits, Placed};
use crate::sys::Kind;

/// How much of a malformed path a message shows.
const MAX_SHOWN_BYTES: usize = 4096;

/// The most that a config file may hold, and that git's listing of its settings may.
const MAX_SETTINGS_BYTES: u64 = 16 << 20;

pub(super) struct CommitEntry {
    /// From the top of the commit.
    pub(super) path: RelPath,
    pub(super) object: ObjectId,
    pub(super) mode: Mode,
    pub(super) attributes: Attributes,
}

/// How the commit's `.gitattributes` make a file differ from its blob.
#[derive(Clone, Copy, Default)]
pub(super) struct Attributes {
    /// Line endings, `$Id$` or the encoding may change.
    pub(super) converts: bool,
    /// The blob may be a pointer to Git LFS content.
    pub(super) uses_lfs: bool,
}

impl Placed for CommitEntry {
    fn path(&self) -> &RelPath {
        &self.path
    }
}

/// Lists the view's commit in manifest order, and reads it into the view's index.
pub(super) fn list(view: &View, limits: &Limits) -> Result<Vec<CommitEntry>> {
    let mut rows = read(view, limits)?;
    rows.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    check_shape(view, &rows)?;
    // A clone writes no directory that has nothing in it.
    let mut following = RelPath::root();
    rows.reverse();
    rows.retain(|row| {
        let is_kept = row.mode != Mode::Directory || following.is_within(&row.path);
        if is_kept {
            following = row.path.clone();
        }
        is_kept
    });
    rows.reverse();
    fill_index(view)?;
    read_attributes(view, &mut rows)?;
    Ok(rows)
}

fn read(view: &View, limits: &Limits) -> Result<Vec<CommitEntry>> {
    // A few trees that name each other many times can list billions of paths. Even
    // excluded ones go into the index, so a low limit must not apply here.
    let most = limits.max_entries.max(Limits::default().max_entries);
    let longest = limits.max_path_bytes.max(Limits::default().max_path_bytes);
    let mut stream = view.run(&["ls-tree", "-r", "-t", "-z", &view.commit], b"")?;
    let mut rows = Vec::new();
    loop {
        let record = match stream.record(0) {
            Ok(Some(record)) => record,
            Ok(None) => return Ok(rows),
            Err(error) => return Err(explain_failure(view, &rows, error)),
        };
        let Some((mode, object, path)) = tree::parse(&record) else { return Err(stream.failure()) };
        let is_git = |name: &[u8]| name.eq_ignore_ascii_case(b".git");
        let checked = RelPath::exact(path)
            .filter(|checked| !checked.is_root() && !path.split(|&b| b == b'/').any(is_git));
        let Some(path) = checked else {
            let shown = &path[..path.len().min(MAX_SHOWN_BYTES)];
            return Err(unsafe_tree(view, path_of(shown), "has a name that git forbids"));
        };
        if rows.len() as u64 == most {
            return Err(Limits::too_many_entries(&path, most));
        } else if path.as_bytes().len() > longest {
            return Err(Limits::too_long(&path, longest));
        }
        rows.push(CommitEntry { path, object, mode, attributes: Attributes::default() });
    }
}

/// The listing stops at the first tree that a partial clone lacks.
fn explain_failure(view: &View, rows: &[CommitEntry], error: Error) -> Error {
    let (path, name) = match rows.last() {
        None => (RelPath::root(), format!("{}^{{tree}}", view.commit)),
        Some(row) if row.mode == Mode::Directory => (row.path.clone(), row.object.clone()),
        Some(_) => return error,
    };
    match view.look_up([name].iter()).as_deref() {
        Ok([None]) => missing_objects(view, &[path]),
        _ => error,
    }
}

/// With these checks, no entry can be written through a link or over another.
fn check_shape(view: &View, rows: &[CommitEntry]) -> Result<()> {
    if let Some(twins) = rows.windows(2).find(|pair| pair[0].path == pair[1].path) {
        return Err(unsafe_tree(view, &twins[0].path, "is listed twice"));
    }
    let is_directory = |path: &RelPath| {
        CommitEntry::find(rows, path).is_some_and(|at| rows[at].mode == Mode::Directory)
    };
    let is_orphan = |row: &&CommitEntry| {
        row.path.parent().is_some_and(|up| !up.is_root() && !is_directory(&up))
    };
    match rows.iter().find(is_orphan) {
        Some(row) => Err(unsafe_tree(view, &row.path, "lies below something that is no directory")),
        None => Ok(()),
    }
}

/// Git refuses further names here, such as other file systems' spellings of `.git`.
pub(super) fn fill_index(view: &View) -> Result<()> {
    let Err(error) = view.run(&["read-tree", &view.commit], b"")?.records(b'\n') else {
        return Ok(());
    };
    match error.to_string().split_once("invalid path '") {
        Some((_, path)) => {
            let path = path.strip_suffix('\'').unwrap_or(path);
            Err(unsafe_tree(view, path, "has a name that git forbids"))
        }
        None => Err(error),
    }
}

fn read_attributes(view: &View, rows: &mut [CommitEntry]) -> Result<()> {
    let is_attributes = |row: &&CommitEntry| {
        row.path.name().is_some_and(|name| name.as_bytes() == b".gitattributes")
    };
    let files: Vec<_> = rows.iter().filter(is_attributes).collect();
    if files.is_empty() {
        return Ok(());
    }
    // Git would take a missing file for an empty one, even if it is excluded.
    let found = view.look_up(files.iter().map(|row| &row.object))?;
    let missing = files
        .iter()
        .zip(found)
        .filter(|(row, found)| found.is_none() && row.mode.kind() != Kind::Directory);
    let missing: Vec<_> = missing.map(|(row, _)| row.path.clone()).collect();
    if !missing.is_empty() {
        return Err(missing_objects(view, &missing));
    }

    let mut files: Vec<_> = rows.iter_mut().filter(|row| row.mode.kind() == Kind::File).collect();
    let input = nul_terminated(files.iter().map(|row| &row.path));
    let names = ["eol", "ident", "working-tree-encoding", "filter"];
    let arguments = [&["check-attr", "--cached", "-z", "--stdin"], &names[..]].concat();
    let mut stream = view.run(&arguments, &input)?;
    for row in &mut files {
        let mut next_value = || {
            let _path = stream.expect_record(0)?;
            let _name = stream.expect_record(0)?;
            stream.expect_record(0)
        };
        let [eol, ident, encoding, filter] =
            [next_value()?, next_value()?, next_value()?, next_value()?];
        let converts = eol == b"crlf" || ident == b"set" || encoding != b"unspecified";
        row.attributes = Attributes { converts, uses_lfs: filter == b"lfs" };
    }
    Ok(())
}

/// The settings in a config file at the top of the commit, each as its key, a line break
/// and its value. A file that is missing has none.
pub(super) fn settings(
    view: &View,
    rows: &[CommitEntry],
    name: &'static str,
) -> Result<Vec<Vec<u8>>> {
    let file = CommitEntry::find(rows, &Name::literal(name).into()).map(|at| &rows[at]);
    let Some(file) = file.filter(|file| file.mode.kind() == Kind::File) else {
        return Ok(Vec::new());
    };
    let too_large = || {
        let problem = format!("has over {MAX_SETTINGS_BYTES} bytes of settings");
        Error::about(Code::ByteLimit, &file.path, problem).with_hint("choose another commit")
    };
    // Git would read the blob whole.
    let objects = view.look_up([&file.object].into_iter())?;
    if objects.iter().flatten().any(|blob| blob.size > MAX_SETTINGS_BYTES) {
        return Err(too_large());
    }
    let mut stream =
        view.run(&["config", "-z", "--no-includes", "--list", "--blob", &file.object], b"")?;
    let mut settings = Vec::new();
    let mut room = MAX_SETTINGS_BYTES;
    while let Some(record) = stream.record(0)? {
        // Each record repeats the name of its section, so they can far outgrow the file.
        room = room.checked_sub(record.len() as u64).ok_or_else(too_large)?;
        settings.push(record);
    }
    Ok(settings)
}

pub(super) fn nul_terminated<'a>(paths: impl Iterator<Item = &'a RelPath>) -> Vec<u8> {
    paths.flat_map(|path| path.as_bytes().iter().copied().chain([0])).collect()
}

pub(super) fn unsafe_tree(view: &View, path: impl AsRef<Path>, problem: &str) -> Error {
    Error::about(Code::UnsafeTree, path, format!("{problem}, in commit {}", view.commit))
        .with_hint("choose another commit")
}

pub(super) fn missing_objects(view: &View, paths: &[RelPath]) -> Error {
    let place = text::quote(&view.repository.common_dir);
    let lines = paths.iter().map(|path| format!("the content of {path} is not in {place}"));
    Error::new(Code::MissingContent, text::listing("objects are missing", lines))
        .with_paths(paths)
        .with_hint(format!(
            "a capture fetches nothing; in a partial clone, `git archive {} > /dev/null` fetches its files",
            view.commit
        ))
}
