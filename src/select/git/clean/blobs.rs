//! Reads a commit's blobs, many through one `git cat-file`.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Output, Stdio};

use super::Checkout;
use super::tree::Committed;
use crate::base::{Name, RelPath, Result, pool};
use crate::git::Git;
use crate::model::{Algorithm, Entry, FileNode, Hash, Node, Placed};
use crate::select::MAX_IGNORE_FILE_BYTES;
use crate::sys::{Kind, MemoryFile};

/// Fewer blobs than this do not repay another process.
const MIN_BATCH: usize = 256;
const CHUNK: usize = 64 << 10;

/// A captured entry, and the commit's entry of the same path and mode.
type Match<'a> = (&'a Entry, &'a Committed);

/// The entries whose content is not that of their blob, byte for byte.
pub(super) fn unequal<'a>(
    git: &Git,
    matches: &[Match<'a>],
    algorithm: Algorithm,
) -> Result<Vec<Match<'a>>> {
    let threads = git.control.threads();
    let batches = matches.chunks(matches.len().div_ceil(threads).max(MIN_BATCH)).collect();
    let found = pool::run(threads, batches, Vec::new, |unequal, batch: &[Match], _| {
        let mut hashes = vec![None; batch.len()];
        read_each(git, batch.iter().map(|(_, row)| *row), |index, blob| {
            let mut hasher = algorithm.hasher();
            io::copy(blob, &mut hasher)?;
            hashes[index] = Some(hasher.finish());
            Ok(())
        })?;
        for (&(entry, row), hash) in batch.iter().zip(hashes) {
            if !hash.is_some_and(|hash| is_blob_of(&entry.node, hash, algorithm)) {
                unequal.push((entry, row));
            }
        }
        Ok(())
    })?;
    Ok(found.concat())
}

fn is_blob_of(node: &Node, blob: Hash, algorithm: Algorithm) -> bool {
    match node {
        Node::File(file) => file.hash == blob || is_lfs_pointer_to(file, blob, algorithm),
        Node::Symlink { link } => algorithm.hash(link) == blob,
        Node::Directory { .. } => false,
    }
}

/// A Git LFS pointer names its content by SHA-256. Where the capture has that
/// hash, a large file need not be copied and put through the filter.
fn is_lfs_pointer_to(file: &FileNode, blob: Hash, algorithm: Algorithm) -> bool {
    let (hash, size) = (file.hash.to_hex(), file.size);
    let pointer =
        format!("version https://git-lfs.github.com/spec/v1\noid sha256:{hash}\nsize {size}\n");
    algorithm == Algorithm::Sha256 && algorithm.hash(pointer.as_bytes()) == blob
}

impl Checkout {
    /// The text of each committed file called `name` whose rules reach a captured
    /// entry, with its directory.
    pub(super) fn rule_files(&self, name: Name) -> Result<Vec<(RelPath, Vec<u8>)>> {
        let directory = |row: &Committed| row.path.parent().unwrap_or_default();
        let applies = |row: &&Committed| {
            row.path.name() == Some(name)
                && row.mode.kind() == Kind::File
                && !Entry::span(&self.entries, &directory(row)).is_empty()
        };
        let (rows, mut files) = (Vec::from_iter(self.committed.iter().filter(applies)), Vec::new());
        if !rows.is_empty() {
            read_each(&self.git, rows.iter().copied(), |index, blob| {
                let mut text = Vec::new();
                blob.take(MAX_IGNORE_FILE_BYTES).read_to_end(&mut text)?;
                files.push((directory(rows[index]), text));
                Ok(())
            })?;
        }
        Ok(files)
    }
}

/// Calls `visit` with the position and content of each row's blob. It is not
/// called for a blob that the repository lacks, as a partial clone may.
fn read_each<'a>(
    git: &Git,
    rows: impl ExactSizeIterator<Item = &'a Committed>,
    mut visit: impl FnMut(usize, &mut dyn Read) -> io::Result<()>,
) -> Result<()> {
    let count = rows.len();
    let request: String = rows.flat_map(|row| [&row.object, "\n"]).collect();
    let mut run = || {
        let (stdin, stderr) = (MemoryFile::new(request.as_bytes())?, MemoryFile::new(b"")?);
        let mut command = git.command(&["cat-file", "--batch=%(objectsize)", "--buffer"]);
        command.stdin(stdin.rewound()?).stderr(stderr.rewound()?).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let pipe = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let mut answers = BufReader::with_capacity(CHUNK, Interruptible { pipe, git });
        let read = (0..count).try_for_each(|index| next(&mut answers, |blob| visit(index, blob)));
        // Closing the pipe ends a git that still has something to write.
        drop(answers);
        let (status, mut errors) = (child.wait()?, Vec::new());
        stderr.rewound()?.read_to_end(&mut errors)?;
        io::Result::Ok((read, Output { status, stdout: Vec::new(), stderr: errors }))
    };
    let outcome = run();
    git.control.check()?;
    let failure = |cause: io::Error| git.failure(&cause.to_string());
    let (read, output) = outcome.map_err(failure)?;
    git.stdout_of(output)?;
    read.map_err(failure)
}

/// An answer is `SIZE\nCONTENT\n`, or `OBJECT missing\n`.
fn next(
    answers: &mut impl BufRead,
    visit: impl FnOnce(&mut dyn Read) -> io::Result<()>,
) -> io::Result<()> {
    let mut header = String::new();
    answers.take(256).read_line(&mut header)?;
    if header.ends_with(" missing\n") {
        return Ok(());
    }
    let size = header.trim_end().parse().map_err(|_| io::ErrorKind::InvalidData)?;
    let mut blob = answers.take(size);
    visit(&mut blob)?;
    io::copy(&mut blob, &mut io::sink())?;
    answers.read_exact(&mut [0])
}

/// Git's output, which ends in an error once the job is cancelled.
struct Interruptible<'a, R> {
    pipe: R,
    git: &'a Git,
}

impl<R: Read> Read for Interruptible<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.git.control.check().map_err(|_| io::ErrorKind::Other)?;
        self.pipe.read(buffer)
    }
}
