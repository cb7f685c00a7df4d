//! Writes the files and links of one commit, as a fresh clone would have them.
//!
//! Most files are their blobs, and are streamed. Git itself converts those with
//! attributes, into temporary files, so no name from the commit reaches the disk
//! other than through the draft's writer.

use std::path::PathBuf;

use super::NewTree;
use super::budget::Budget;
use super::lfs::{self, FetchRules, POINTER_SIZE_LIMIT, Pointer};
use super::listing::{self, CommitEntry};
use super::output::{self, Output, Target};
use super::view::View;
use crate::base::{Code, Error, MAX_KERNEL_PATH, RelPath, Result, pool, text};
use crate::git::tree::Mode;
use crate::git::{path_of, split_at_byte};
use crate::model::{Entry, Node};

/// Fewer files than this do not repay another git process.
const MIN_FILES_PER_PROCESS: usize = 256;
/// Files differ in size, so each thread takes several batches.
const BATCHES_PER_THREAD: usize = 8;

/// A file or link of the commit, and where it goes.
pub(super) struct Selected<'a> {
    pub(super) row: &'a CommitEntry,
    pub(super) path: RelPath,
}

struct PlannedFile<'a> {
    row: &'a CommitEntry,
    target: Target,
}

/// The selected entries, by where their content comes from.
#[derive(Default)]
struct ByOrigin<'a> {
    links: Vec<Entry>,
    plain: Vec<PlannedFile<'a>>,
    converted: Vec<PlannedFile<'a>>,
    lfs: Vec<(Target, Pointer)>,
}

enum WriteFiles<'a> {
    Stream(&'a [PlannedFile<'a>]),
    CopyConverted(&'a Target, PathBuf),
    /// Git LFS stores nothing for an empty file.
    Empty(&'a Target),
    CopyLfs(&'a Target, &'a Pointer, PathBuf),
}

/// Gives the entries in no particular order. Links are left to the seal.
pub(super) fn write(
    view: &View,
    rows: &[CommitEntry],
    selected: Vec<Selected>,
    to: &NewTree,
    budget: &mut Budget,
) -> Result<Vec<Entry>> {
    let fetch_rules = FetchRules::read(view, rows)?;
    let ByOrigin { links: mut entries, mut plain, mut converted, lfs } =
        classify(view, selected, &fetch_rules)?;
    let files = plain.iter().chain(&converted).map(|file| &file.target);
    for target in files.chain(lfs.iter().map(|(target, _)| target)) {
        budget.add_bytes(&target.path, target.size)?;
    }
    let mut tasks = locate_lfs(view, &lfs)?;
    let temporary = convert(view, &mut converted, budget)?;
    let copies = converted.iter().zip(temporary);
    tasks.extend(copies.map(|(file, from)| WriteFiles::CopyConverted(&file.target, from)));
    let threads = view.control.threads();
    let mut reused = Output::new(to);
    plain
        .retain(|file| !reused.reuse(&file.target, file.target.recipe(file.row.object.as_bytes())));
    entries.append(&mut reused.entries);
    let batch = plain.len().div_ceil(threads * BATCHES_PER_THREAD).max(MIN_FILES_PER_PROCESS);
    tasks.extend(plain.chunks(batch).map(WriteFiles::Stream));

    let start = || Output::new(to);
    let outputs = pool::run(threads, tasks, start, |output, task, _| perform(view, task, output))?;
    entries.extend(outputs.into_iter().flat_map(|output| output.entries));
    Ok(entries)
}

fn perform(view: &View, task: WriteFiles, output: &mut Output) -> Result<()> {
    view.control.check()?;
    match task {
        WriteFiles::Stream(files) => {
            let mut blobs = view.blobs(files.iter().map(|file| &file.row.object))?;
            files.iter().try_for_each(|PlannedFile { target, .. }| {
                output.write(target, |take| blobs.next(target.size, take))
            })
        }
        WriteFiles::CopyConverted(target, from) => output.copy_temporary(target, &from),
        WriteFiles::Empty(target) => output.write(target, |_| Ok(())),
        WriteFiles::CopyLfs(target, pointer, from) => {
            // The bare hash cannot be taken for a blob's id, which is text.
            if output.reuse(target, target.recipe(&pointer.hash.0))
                || output.copy_with_sha256(target, &from)? == Some(pointer.hash)
            {
                return Ok(());
            }
            let problem = format!("has damaged Git LFS content in {}", text::quote(&from));
            Err(Error::about(Code::MissingContent, &target.path, problem)
                .with_hint("remove that file, and fetch it again with `git lfs fetch`"))
        }
    }
}

fn classify<'a>(
    view: &View,
    selected: Vec<Selected<'a>>,
    rules: &FetchRules,
) -> Result<ByOrigin<'a>> {
    let files = with_sizes(view, selected)?;
    // These small blobs must be read before it is known what to write.
    let is_read_first = |file: &PlannedFile| match file.row.mode {
        Mode::Link => file.target.size <= MAX_KERNEL_PATH as u64,
        _ => file.row.attributes.uses_lfs && file.target.size < POINTER_SIZE_LIMIT,
    };
    let mut blobs = view.blobs(files.iter().filter(|f| is_read_first(f)).map(|f| &f.row.object))?;
    let mut contents = ByOrigin::default();
    for file in files {
        let blob = if is_read_first(&file) { blobs.next_whole(file.target.size)? } else { vec![] };
        if file.row.mode == Mode::Link {
            let path = file.target.path;
            if blob.is_empty() || blob.contains(&0) {
                return Err(listing::unsafe_tree(view, path, "is a link that Linux cannot hold"));
            }
            contents.links.push(Entry { path, node: Node::Symlink { link: blob.into() } });
        } else if let Some(pointer) =
            Pointer::parse(&blob).filter(|_| rules.fetches(&file.row.path))
        {
            let target = Target { size: pointer.size, ..file.target };
            contents.lfs.push((target, pointer));
        } else if file.row.attributes.converts {
            contents.converted.push(file);
        } else {
            contents.plain.push(file);
        }
    }
    Ok(contents)
}

fn with_sizes<'a>(view: &View, selected: Vec<Selected<'a>>) -> Result<Vec<PlannedFile<'a>>> {
    let objects = view.look_up(selected.iter().map(|each| &each.row.object))?;
    let mut files = Vec::new();
    let mut missing = Vec::new();
    for (Selected { row, path }, object) in selected.into_iter().zip(objects) {
        let mode = row.mode as u32 & 0o777;
        match object {
            None => missing.push(path),
            Some(object) if object.kind == b"blob" => {
                files.push(PlannedFile { row, target: Target { path, mode, size: object.size } });
            }
            Some(_) => return Err(listing::unsafe_tree(view, path, "is a file that has no blob")),
        }
    }
    if missing.is_empty() { Ok(files) } else { Err(listing::missing_objects(view, &missing)) }
}

fn locate_lfs<'a>(view: &View, files: &'a [(Target, Pointer)]) -> Result<Vec<WriteFiles<'a>>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let stores = lfs::stores(view)?;
    let mut tasks = Vec::new();
    let mut missing = Vec::new();
    for (target, pointer) in files {
        if pointer.has_extension {
            let problem = "needs a Git LFS extension, and no configured program is run";
            return Err(Error::about(Code::MissingContent, &target.path, problem)
                .with_hint("leave it out with --exclude"));
        }
        match pointer.find(&stores) {
            _ if pointer.size == 0 => tasks.push(WriteFiles::Empty(target)),
            Some(from) => tasks.push(WriteFiles::CopyLfs(target, pointer, from)),
            None => missing.push(&target.path),
        }
    }
    if missing.is_empty() {
        return Ok(tasks);
    }
    let place = text::quote(&stores[0]);
    let lines =
        missing.iter().map(|path| format!("the Git LFS content of {path} is not in {place}"));
    Err(Error::new(Code::MissingContent, text::listing("files lack their content", lines))
        .with_paths(&missing)
        .with_hint(format!(
            "a capture fetches nothing: run `git lfs fetch -I '' -X '' origin {}` first, or use --exclude",
            view.commit
        )))
}

/// Has git write each file under a temporary name, and gives those names.
fn convert(view: &View, files: &mut [PlannedFile], budget: &mut Budget) -> Result<Vec<PathBuf>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let input = listing::nul_terminated(files.iter().map(|file| &file.row.path));
    let mut stream = view.run(&["checkout-index", "--temp", "-z", "--stdin"], &input)?;
    let mut temporary = Vec::new();
    for PlannedFile { row, target } in files {
        let record = stream.expect_record(0)?;
        let name = split_at_byte(&record, b'\t').filter(|(_, path)| *path == row.path.as_bytes());
        let Some((name, _)) = name else { return Err(stream.failure()) };
        let path = view.path.join(path_of(name));
        budget.remove_bytes(target.size);
        target.size = output::size_of(&path)?;
        budget.add_bytes(&target.path, target.size)?;
        temporary.push(path);
    }
    // Git names a file even if it failed to write all of it, and then exits with an error.
    stream.records(0).map(|_| temporary)
}
