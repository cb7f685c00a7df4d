//! What to tell of a damaged snapshot: which others share the damage, and how to get
//! the intact files out.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::base::{Code, Control, Error, RelPath, Result, text};
use crate::fs::Cursor;
use crate::model::{Change, Difference, Entry, Field, Id, Manifest, Placed};
use crate::snapshot::{Snapshot, TREE};
use crate::store::{SharedDamage, Store};

/// The most that a command in a hint spends on a list of paths.
const MAX_LIST_BYTES: usize = 1000;

/// A snapshot whose own tree has failed a check at `checked` and below.
pub(super) struct Damaged<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) manifest: &'a Manifest,
    pub(super) id: Id,
    pub(super) checked: &'a [RelPath],
}

impl Damaged<'_> {
    /// Adds to the error of that check.
    pub(super) fn explain(&self, error: Error, control: &Control) -> Error {
        let differences = error.differences();
        if error.code() != Code::Differs || self.snapshot.tree().is_err() {
            return error;
        }
        let modified = differences.iter().filter(|found| found.change == Change::Modified);
        let modified: Vec<_> = modified.filter_map(|found| self.entry_of(found)).collect();
        // The verdict stands even if the search fails.
        let (shared, note) = match Store::shared_damage(self.snapshot, &modified, control) {
            Ok(shared) => (shared, String::new()),
            Err(cause) => (Vec::new(), format!("\n  other snapshots were not searched: {cause}")),
        };
        let message = format!("{error}{note}{}", naming(&shared));
        let mut hint = error.hint().unwrap_or_default().to_owned();
        if !shared.is_empty() {
            hint += "; each of those snapshots needs the same. \
                     `capture --no-share` keeps a snapshot's files apart";
        }
        // If only modes differ, the hint already has a way to the files.
        if !differences.iter().all(|found| found.fields == [Field::Mode]) {
            hint.extend(self.rescue(differences));
        }
        Error::new(Code::Differs, message)
            .with_differences(differences.to_vec())
            .with_hint(hint)
            .attach(shared)
    }

    fn entry_of(&self, difference: &Difference) -> Option<&Entry> {
        self.manifest.entry(&RelPath::parse(&difference.path).ok()?)
    }

    /// A command that copies out what is intact, unless nothing is.
    fn rescue(&self, differences: &[Difference]) -> Option<String> {
        let lost = self.lost(differences).ok()?;
        let intact = self.intact_parts(&lost)?;
        let (snapshot, id) = (shell_path(self.snapshot.path()), self.id);
        let out = format!("intact-{}", &id.0.to_hex()[..8]);
        if let Some(only) = list("--only ", intact.iter().map(|path| path.as_ref())) {
            // The id stands in for whatever made us trust the manifest.
            return Some(format!(
                "\n  to get the intact files out, run:\n    \
                 stillframe materialize {snapshot} {out} --id {id} --copy-mounts{only}"
            ));
        }
        // There are too many parts to name, so name what to leave out instead.
        let added = differences.iter().filter(|found| found.change == Change::Added);
        let unwanted = lost.iter().map(AsRef::as_ref).chain(added.map(|found| &*found.path));
        let (excludes, rest) = match list("--exclude ", unwanted) {
            Some(excludes) => (excludes, ""),
            None => (" --ignore-failed-read".to_owned(), " this, and delete the paths that differ"),
        };
        let (tree, checked) = (self.snapshot.path().join(TREE), self.checked.iter());
        Some(format!(
            "\n  to get the intact files out, run{rest}:\n    mkdir {out} && \
             tar -cf - -C {} --anchored --no-wildcards --no-unquote{excludes}{} | tar -xf - -C {out} && \
             chmod -R u+w {out}",
            shell_path(&tree),
            list("", checked.map(AsRef::as_ref))?,
        ))
    }

    /// The listed entries that cannot be delivered, in order and none inside another.
    /// A wrong mode loses nothing, unless it kept the check from reading the entry.
    fn lost(&self, differences: &[Difference]) -> Result<Vec<RelPath>> {
        let tree = self.snapshot.tree()?;
        let mut cursor = Cursor::new(&tree);
        let mut is_readable = |entry: &Entry| {
            let needed = if entry.is_directory() { 0o500 } else { 0o400 };
            let stat = cursor.parent_of(&entry.path).and_then(|(dir, name)| dir.stat_child(name));
            stat.is_ok_and(|stat| stat.identity.mode & needed == needed)
        };
        let listed = differences.iter().filter_map(|found| Some((found, self.entry_of(found)?)));
        let lost =
            listed.filter(|(found, entry)| found.fields != [Field::Mode] || !is_readable(entry));
        let mut lost: Vec<_> = lost.map(|(_, entry)| entry.path.clone()).collect();
        lost.dedup_by(|later, kept| later.is_within(kept));
        Ok(lost)
    }

    /// The largest parts of what was checked that hold nothing of `lost`, if they hold a file.
    fn intact_parts(&self, lost: &[RelPath]) -> Option<Vec<&RelPath>> {
        let (mut parts, mut has_file) = (Vec::new(), false);
        for top in self.checked {
            let (entries, mut at) = (self.manifest.subtree(top), 0);
            while let Some(Entry { path, .. }) = entries.get(at) {
                let next = lost.get(lost.partition_point(|lost| lost < path));
                let end = Entry::end_of(entries, at);
                at = match next.filter(|lost| lost.is_within(path)) {
                    Some(lost) if lost == path => end,
                    Some(_) => at + 1,
                    None => {
                        has_file |= entries[at..end].iter().any(|entry| entry.file().is_some());
                        parts.push(path);
                        end
                    }
                };
            }
        }
        has_file.then_some(parts)
    }
}

fn naming(shared: &[SharedDamage]) -> String {
    let line = |other: &SharedDamage| {
        let tag = other.tags.first().map(|tag| format!(" ({tag})")).unwrap_or_default();
        format!("\n    {}{tag}", text::quote(&other.path))
    };
    let mut lines: String = shared.iter().take(text::SCREENFUL).map(line).collect();
    if shared.len() > text::SCREENFUL {
        let _ = write!(lines, "\n    and {} more", shared.len() - text::SCREENFUL);
    }
    match shared.len() {
        0 => lines,
        1 => format!("\n  1 other snapshot shares a damaged file:{lines}"),
        count => format!("\n  {count} other snapshots share a damaged file:{lines}"),
    }
}

/// ` FLAG./PATH` for each of `paths`, unless that is too long for a hint. The `./` keeps
/// a name from being read as an option.
fn list<'a>(flag: &str, paths: impl Iterator<Item = &'a Path>) -> Option<String> {
    let mut all = String::new();
    for path in paths {
        let path = Path::new(".").join(path).components().collect::<PathBuf>();
        let _ = write!(all, " {flag}{}", shell_path(&path));
        if all.len() > MAX_LIST_BYTES {
            return None;
        }
    }
    Some(all)
}

/// A word that a shell reads back as `path`, and that is safe to show on a terminal.
fn shell_path(path: &Path) -> String {
    match path.to_str() {
        Some(plain) if text::escape(path) == plain => text::shell_word(plain).into_owned(),
        _ => format!("$'{}'", path.as_os_str().as_bytes().escape_ascii()),
    }
}
