//! Packs exactly the objects that a made `.git` holds.
//!
//! The bytes must not depend on how the source is packed, or on our threads. So
//! git reuses nothing of the source's packs, and each git has one thread.
//!
//! The objects are split among packs by their file names, which keeps the versions of a file
//! together for delta compression. Commits and trees, which differ in every commit, have a
//! pack of their own. So several cores can work, and most packs are those of the last commit.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use super::listing::CommitEntry;
use super::view::{self, View};
use super::withheld::ObjectSearch;
use crate::base::{Code, Context, Error, Result, pool, text};
use crate::git::GitDir;
use crate::git::objects::{ObjectId, object_id};
use crate::git::repository::{Origin, Tag};
use crate::git::split_at_byte;
use crate::git::tree::Mode;
use crate::store::{MadeFiles, Recipe};

/// The packs of files double in number until each has fewer than twice this many.
const FILES_PER_PACK: usize = 512;
/// Git repacks by itself once it has 50 packs.
const MAX_FILE_PACKS: usize = 32;
/// Git groups objects for deltas by the ends of their paths, and misreads a very long line.
const PATH_END_BYTES: usize = 256;
const ENDINGS: [&str; 2] = ["idx", "pack"];

/// A pack or its index.
pub(super) struct PackFile {
    /// Unless the store will supply the file, the view has it under this name.
    pub(super) name: String,
    pub(super) recipe: Recipe,
}

/// What a made `.git` holds, apart from what these lead to.
pub(super) struct Tips {
    pub(super) tags: Vec<Tag>,
    /// The commits whose parents are left out, sorted.
    pub(super) shallow: Vec<ObjectId>,
}

impl Tips {
    /// Those of a commit that has no parent.
    pub(super) const NONE: Self = Self { tags: Vec::new(), shallow: Vec::new() };

    /// Also cuts the view's history where that of the made `.git` will end.
    pub(super) fn find(origin: &Origin, view: &View, kind: GitDir) -> Result<Self> {
        let cut_at =
            |commits: &[ObjectId]| view.write("shallow", view::one_per_line(commits.iter()).0);
        if kind == GitDir::Head {
            let shallow = vec![view.commit.clone()];
            return cut_at(&shallow).map(|()| Self { tags: Vec::new(), shallow });
        }
        let tags = origin.tags()?;
        let mut shallow = origin.repository.shallow_commits()?;
        cut_at(&shallow)?;
        let tagged = view.look_up(tags.iter().map(|tag| format!("{}^{{commit}}", tag.object)))?;
        let tagged: Vec<_> = tagged.into_iter().map(|found| object_id(&found?.id)).collect();

        let mut unreached: HashSet<_> = tagged.iter().flatten().chain(&shallow).cloned().collect();
        let mut ancestors = view.run(&["rev-list", &view.commit, "--"], b"")?;
        while let Some(line) = ancestors.record(b'\n')? {
            unreached.remove(&*String::from_utf8_lossy(&line));
        }
        shallow.retain(|commit| !unreached.contains(commit));
        shallow.sort_unstable();
        let tags = tags.into_iter().zip(tagged).filter_map(|(tag, commit)| {
            commit.is_some_and(|commit| !unreached.contains(&commit)).then_some(tag)
        });
        Ok(Self { tags: tags.collect(), shallow })
    }
}

/// Writes a list of objects for each pack, and shows every object to `search`.
pub(super) fn list(
    view: &View,
    tips: &Tips,
    rows: &[&CommitEntry],
    search: &mut ObjectSearch,
) -> Result<Vec<PathBuf>> {
    let file_packs = 1 << (rows.len() / FILES_PER_PACK).clamp(1, MAX_FILE_PACKS).ilog2();
    let count = if file_packs == 1 { 1 } else { file_packs + 1 };
    let folders = rows.iter().filter(|row| row.mode == Mode::Directory);
    let folders: HashSet<_> = folders.map(|row| row.path.as_bytes()).chain([&b""[..]]).collect();
    let paths: Vec<_> = (0..count).map(|n| view.path.join(format!("objects-{n}"))).collect();
    let lists = paths.iter().map(|path| File::create(path).map(BufWriter::new));
    let mut lists = lists.collect::<Result<Vec<_>, _>>().cannot("write in", &view.path)?;

    let starts = [&view.commit].into_iter().chain(tips.tags.iter().map(|tag| &tag.object));
    let arguments = ["rev-list", "--objects", "--missing=print", "--stdin"];
    let mut stream = view.run(&arguments, &view::one_per_line(starts).0)?;
    while let Some(line) = stream.record(b'\n')? {
        if let Some(object) = line.strip_prefix(b"?") {
            return Err(missing(view, object));
        }
        let (object, path) = split_at_byte(&line, b' ').unwrap_or((&line, b""));
        search.note(object, path)?;
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let by_name = || usize::from(blake3::hash(name).as_bytes()[0]) % file_packs;
        let list = &mut lists[if folders.contains(path) { count - 1 } else { by_name() }];
        let path_end = &path[path.len().saturating_sub(PATH_END_BYTES)..];
        list.write_all(&[object, b" ", path_end, b"\n"].concat()).cannot("write in", &view.path)?;
    }
    lists.iter_mut().try_for_each(Write::flush).cannot("write in", &view.path)?;
    Ok(paths)
}

/// Packs each list whose pack the store cannot supply.
pub(super) fn write(
    view: &View,
    lists: Vec<PathBuf>,
    kind: GitDir,
    made: &MadeFiles,
) -> Result<Vec<PackFile>> {
    // One commit has only one version of each file, so a search for deltas gains little.
    let window = if kind == GitDir::Head { "--window=0" } else { "--window=10" };
    let fixed = ["--no-reuse-object", "--threads=1", "--compression=1", "--depth=50", window];
    let options = ["pack-objects", "-q", "--non-empty", "--delta-base-offset"];
    let arguments = [&options[..], &fixed, &["pack"]].concat();
    let version = view.run(&["version"], b"")?.expect_record(b'\n')?;
    let files = pool::run(view.control.threads(), lists, Vec::new, |files, list, _| {
        let objects = fs::read(&list).cannot("read", &list)?;
        let recipe =
            |end: &str| Recipe::of(&[&version, window.as_bytes(), &objects, end.as_bytes()]);
        let earlier = |end| {
            let recipe = recipe(end);
            let name = made.earlier(&recipe)?.path.name()?;
            Some(PackFile { name: text::one_line(name.as_bytes()), recipe })
        };
        if let [Some(index), Some(pack)] = ENDINGS.map(earlier) {
            files.extend([index, pack]);
            return Ok(());
        }
        for id in view.run(&arguments, &objects)?.records(b'\n')? {
            let name = |end| format!("pack-{}.{end}", text::one_line(&id));
            files.extend(ENDINGS.map(|end| PackFile { name: name(end), recipe: recipe(end) }));
        }
        Ok(())
    })?;
    Ok(files.into_iter().flatten().collect())
}

fn missing(view: &View, object: &[u8]) -> Error {
    let problem = format!("lacks the object {}, which the .git needs", text::one_line(object));
    Error::about(Code::MissingContent, &view.repository.common_dir, problem)
        .with_hint("a capture fetches nothing: use a full clone, or ask for less with --git")
}
