//! Tells which tests only the solution adds. No other fix would have those.
//!
//! A test that is in no report of the empty patch may be the solution's own, such as an inline
//! Rust test. It may also be a hidden one whose file does not even load without a fix. A report
//! does not say which, so the test's name is looked for in the files.

use std::collections::BTreeSet;

use aho_corasick::AhoCorasick;

use crate::base::{Code, Control, Error, RelPath, Result, text};
use crate::grading::Patch;
use crate::model::{Entry, Role};
use crate::snapshot::{Contents, Template};

/// Larger files are data, and define no test.
const MAX_SOURCE_BYTES: u64 = 16 << 20;
const MAX_SPELLINGS: usize = 16;

pub(super) struct Evidence<'a> {
    pub(super) patch: &'a Patch,
    /// The paths at which the solution's changes count.
    pub(super) changed: &'a BTreeSet<RelPath>,
    /// Has those files as the solution leaves them.
    pub(super) solved: Template<'a>,
    /// The task before its setup.
    pub(super) base: Template<'a>,
    pub(super) twin: Template<'a>,
    pub(super) control: &'a Control,
}

/// Those of the `new` tests that are the solution's own. Refuses the task if that is unclear.
pub(super) fn solutions_own<'i>(
    new: &[&'i String],
    evidence: &Evidence,
    had_report: bool,
) -> Result<Vec<&'i String>> {
    if new.is_empty() {
        return Ok(Vec::new());
    }
    let Evidence { changed, solved, base, twin, control, .. } = *evidence;
    let spellings: Vec<_> = new.iter().map(|id| spellings(id)).collect();
    let names = AhoCorasick::new(spellings.iter().flatten());
    let names = &names.map_err(|cause| {
        Error::new(Code::EntryLimit, format!("cannot search for the tests: {cause}"))
    })?;
    let is_changed = |entry: &&Entry| changed.contains(&entry.path);
    let checked_out = || {
        base.manifest
            .roots
            .iter()
            .filter(|root| root.role != Role::Mount && root.role != Role::Git)
            .flat_map(|root| base.manifest.own_entries(root))
    };
    let before = count(names, base, checked_out().filter(is_changed), control)?;
    let after = count(names, solved, solved.manifest.entries.iter().filter(is_changed), control)?;
    let elsewhere = count(names, base, checked_out().filter(|entry| !is_changed(entry)), control)?;
    let hidden = count(names, twin, twin.manifest.entries.iter(), control)?;

    let hidden_files = twin.manifest.entries.iter().filter(|entry| entry.file().is_some());
    let hidden_stems: BTreeSet<_> = hidden_files.filter_map(|entry| stem(&entry.path)).collect();
    let changed_stems: BTreeSet<_> = changed.iter().filter_map(stem).collect();
    let mut own = Vec::new();
    let mut unclear = Vec::new();
    let mut next = 0;
    for (&id, spellings) in new.iter().zip(&spellings) {
        let is_found = |&at: &usize| after[at] + elsewhere[at] + hidden[at] > 0;
        let index = (next..next + spellings.len()).find(is_found).unwrap_or(next);
        next += spellings.len();
        let class = id.rsplit_once("::").map_or("", |(class, _)| class);
        let names_one_of = |stems: &BTreeSet<&str>| words(class).any(|word| stems.contains(word));
        let is_added = after[index] > before[index];
        let was_there = before[index] + elsewhere[index] > 0;
        match (is_added, hidden[index] > 0) {
            (true, false) if !was_there => own.push(id),
            (false, true) => {}
            // A doctest is named after a function that was there before it.
            (false, false) if was_there && !(had_report && names_one_of(&changed_stems)) => {}
            _ if names_one_of(&hidden_stems) && !names_one_of(&changed_stems) => {}
            _ => unclear.push(id),
        }
    }
    if unclear.is_empty() {
        return Ok(own);
    }
    let lines = unclear.iter().map(|id| {
        format!("{} is there only with the solution, which may have added it", text::quote(id))
    });
    Err(Error::new(Code::UnprovenTask, text::listing("tests may be the solution's own", lines))
        .with_hint("list the tests that every fix must pass under test.must_pass"))
}

/// What the source may call a test, likeliest first. jest-junit joins the titles of a test and
/// of its suites with spaces, and gives that as both the class and the name.
fn spellings(id: &str) -> Vec<&str> {
    let name = defining_name(id);
    let is_joined = id.split_once("::").is_some_and(|(class, name)| class == name);
    let ends = name.match_indices(' ').map(|(at, _)| &name[at + 1..]).filter(|_| is_joined);
    [name].into_iter().chain(ends).take(MAX_SPELLINGS).collect()
}

/// The part of an id that the test's source spells out: without its class, its modules or
/// suites, its parameters, and the name of a Go subtest.
fn defining_name(id: &str) -> &str {
    let name = id.split_once("::").map_or(id, |(_, name)| name);
    let name = name.split(['[', '(']).next().unwrap_or(name);
    let name = name.rsplit("::").next().and_then(|name| name.rsplit(" > ").next()).unwrap_or(name);
    let name = if name.starts_with("Test") { name.split('/').next().unwrap_or(name) } else { name };
    Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or(id)
}

/// How often each name is in these files, as a whole word.
fn count<'e>(
    names: &AhoCorasick,
    from: Template,
    entries: impl Iterator<Item = &'e Entry>,
    control: &Control,
) -> Result<Vec<usize>> {
    let mut counts = vec![0; names.patterns_len()];
    let tree = from.snapshot.tree()?;
    let mut contents = Contents::new(from.snapshot, &tree, from.manifest, control);
    for (path, file) in entries
        .filter_map(|entry| Some((&entry.path, entry.file()?)))
        .filter(|(_, file)| file.size <= MAX_SOURCE_BYTES)
    {
        let mut source = Vec::<u8>::new();
        contents.read(path, file, &mut |chunk| source.extend(chunk))?;
        let is_in_word = |at: Option<usize>| {
            at.and_then(|at| source.get(at)).is_some_and(|&byte| is_word(byte.into()))
        };
        for found in names.find_overlapping_iter(&source) {
            if !is_in_word(found.start().checked_sub(1)) && !is_in_word(Some(found.end())) {
                counts[found.pattern().as_usize()] += 1;
            }
        }
    }
    Ok(counts)
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn words(class: &str) -> impl Iterator<Item = &str> {
    class.split(|character| !is_word(character) && character != '-')
}

/// The file's name up to its first dot, by which most runners name a test's class.
fn stem(path: &RelPath) -> Option<&str> {
    str::from_utf8(path.name()?.as_bytes()).ok()?.split('.').next().filter(|stem| !stem.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runners_id_gives_the_name_in_the_source() {
        for (id, expected) in [
            ("tests.test_calc.TestSum::test_each[x::y]", &["test_each"][..]),
            ("calc::tests::adds", &["adds"]),
            ("calc.test.js::calc > adds two", &["adds two"]),
            ("calc adds two::calc adds two", &["calc adds two", "adds two", "two"]),
            ("example.test/calc::TestAdd/negative", &["TestAdd"]),
            ("CalcTest::adds(int)[1]", &["adds"]),
        ] {
            assert_eq!(spellings(id), expected);
        }
    }
}
