//! Lists and applies a patch that nobody vouches for.
//!
//! Git does both, so a patch means here what it means to `git apply`. It runs with an empty
//! repository of our own, and writes through no link and to no path outside its directory.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::base::{Code, Context, Control, Error, RelPath, Result, text};
use crate::fs::{WorkFolder, paths};
use crate::git::objects::ObjectFormat;
use crate::git::{Git, path_of, records};
use crate::sys::program;

pub(crate) const MAX_PATCH_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 100_000;
/// Overrides the worktree's attributes, under which git would convert line endings.
const AS_THEY_ARE: &str = "* -text -eol -filter -ident !working-tree-encoding\n";

/// A patch, in the form that git wants.
#[derive(Default)]
pub(crate) struct Patch(Vec<u8>);

/// Why a patch cannot be applied. This is the patch's fault, and so no error.
#[derive(Clone, Debug)]
pub(crate) struct Rejected(pub(crate) String);

/// What a patch does to one file. The two paths differ for a rename or a copy.
pub(crate) struct FileChange {
    pub(crate) old: RelPath,
    pub(crate) new: RelPath,
}

impl Patch {
    /// Undoes what editors and JSON files do to a patch: a byte order mark, CRLF on every
    /// line, and a lost last newline.
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        let has_mark = encoding_rs::Encoding::for_bom(&bytes).is_some();
        let mut bytes =
            if has_mark { encoding_rs::UTF_8.decode(&bytes).0.into_owned().into() } else { bytes };
        if bytes.trim_ascii().is_empty() {
            return Self::default();
        }
        // In a patch of a CRLF file, the headers still end in LF alone.
        if memchr::memchr_iter(b'\n', &bytes).all(|at| bytes[..at].ends_with(b"\r")) {
            let lines = bytes.split(|&byte| byte == b'\n');
            bytes = lines
                .map(|line| line.strip_suffix(b"\r").unwrap_or(line))
                .collect::<Vec<_>>()
                .join(&b'\n');
        }
        if !bytes.ends_with(b"\n") {
            bytes.push(b'\n');
        }
        Self(bytes)
    }

    /// The bytes of the patch file at `path`, or of stdin for `-`.
    pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>> {
        paths::read_input(path, MAX_PATCH_BYTES, Code::ByteLimit)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// One patch, with a repository in which git can work on it.
pub(crate) struct Applier<'a> {
    git_dir: PathBuf,
    pub(crate) changes: Vec<FileChange>,
    control: &'a Control,
}

impl<'a> Applier<'a> {
    /// Git checks a binary hunk by its blob ids, which have the format of `commit`'s.
    pub(crate) fn new(
        patch: &Patch,
        commit: Option<&str>,
        folder: &WorkFolder,
        control: &'a Control,
    ) -> Result<Result<Self, Rejected>> {
        let mut applier =
            Self { git_dir: folder.create_dir("git")?.path, changes: Vec::new(), control };
        if patch.0.is_empty() {
            return Ok(Ok(applier));
        }
        let config = ObjectFormat::of_commit(commit).config();
        let files = [
            ("HEAD", &b"ref: refs/heads/main\n"[..]),
            ("config", config.as_bytes()),
            ("info/attributes", AS_THEY_ARE.as_bytes()),
            ("patch", &patch.0),
        ];
        let at = &applier.git_dir;
        for name in ["info", "objects", "refs"] {
            fs::create_dir(at.join(name)).cannot("write in", at)?;
        }
        files
            .iter()
            .try_for_each(|(name, bytes)| fs::write(at.join(name), bytes))
            .cannot("write in", at)?;
        // Git lists each file by its new name. Reversed, those are the old names, last first.
        let (new, old) = match (applier.names(&[])?, applier.names(&["-R"])?) {
            (Ok(new), Ok(old)) => (new, old),
            (Err(rejected), _) | (_, Err(rejected)) => return Ok(Err(rejected)),
        };
        applier.changes =
            old.into_iter().rev().zip(new).map(|(old, new)| FileChange { old, new }).collect();
        Ok(Ok(applier))
    }

    fn names(&self, flags: &[&str]) -> Result<Result<Vec<RelPath>, Rejected>> {
        let mut command =
            self.command(&self.git_dir, &[&["apply", "--numstat", "-z"], flags].concat());
        Ok(self.run(&mut command)?.and_then(|listing| {
            let name = |record: &[u8]| {
                let path =
                    path_of(record.splitn(3, |&byte| byte == b'\t').last().unwrap_or_default());
                // Another spelling, such as `./tests/a`, must not get past the filter.
                RelPath::exact(path.as_os_str().as_encoded_bytes())
                    .filter(|path| !path.is_root())
                    .ok_or_else(|| {
                        Rejected(format!(
                            "{} is not a plain path in the workspace",
                            text::quote(path)
                        ))
                    })
            };
            let names: Vec<_> =
                records(&listing).take(MAX_FILES + 1).map(name).collect::<Result<_, _>>()?;
            match names.len() {
                0 => Err(Rejected("it changes no file".to_owned())),
                1..=MAX_FILES => Ok(names),
                _ => Err(Rejected(format!("it changes over {MAX_FILES} files"))),
            }
        }))
    }

    /// Applies the changes that are `wanted` to the directory at `path`: all of them, or none.
    pub(crate) fn apply(
        &self,
        path: &Path,
        wanted: impl Fn(&FileChange) -> bool,
    ) -> Result<Result<(), Rejected>> {
        let (included, excluded): (Vec<_>, Vec<_>) =
            self.changes.iter().partition(|change| wanted(change));
        if included.is_empty() {
            return Ok(Ok(()));
        }
        let (flag, listed) = if excluded.len() <= included.len() {
            ("--exclude=", excluded)
        } else {
            ("--include=", included)
        };
        let apply = || {
            let mut command = self.command(path, &["apply", "--whitespace=nowarn"]);
            command.args(listed.iter().map(|change| literal_pattern(flag, &change.new)));
            self.run(&mut command)
        };
        let Err(rejected) = apply()? else { return Ok(Ok(())) };
        // `git diff` converts line endings as the attributes say, and its patch needs them to apply.
        let attributes = self.git_dir.join("info/attributes");
        fs::write(&attributes, "").cannot("write", &attributes)?;
        Ok(apply()?.map(drop).map_err(|_| rejected))
    }

    fn command(&self, directory: &Path, arguments: &[&str]) -> Command {
        let mut command = Git::new(directory, self.control).isolated(&self.git_dir, arguments);
        // A small binary hunk can claim any size.
        command.env("GIT_ALLOC_LIMIT", "1g");
        command
    }

    fn run(&self, command: &mut Command) -> Result<Result<Vec<u8>, Rejected>> {
        let output =
            program::run(command.arg(self.git_dir.join("patch")), |_| Ok(()), self.control);
        self.control.check()?;
        let output = match output {
            Err(cause) if cause.kind() == ErrorKind::ArgumentListTooLong => {
                return Ok(Err(Rejected(
                    "too many of its files are dropped, and too many kept".to_owned(),
                )));
            }
            output => output.cannot("run", "git")?,
        };
        let said = String::from_utf8_lossy(&output.stderr);
        let is_full = |line: &str| {
            ["No space left on device", "Disk quota exceeded"].iter().any(|end| line.ends_with(end))
        };
        let complaint = said
            .lines()
            .find(|line| line.starts_with("error") || line.starts_with("fatal"))
            .unwrap_or(&said);
        let complaint = text::one_line(complaint.trim_start_matches("error: ").as_bytes());
        match output.status.code() {
            Some(0) => Ok(Ok(output.stdout)),
            // A patch can put any words in a complaint, so the disk is asked too.
            Some(_) if said.lines().any(is_full) && self.is_disk_full() => {
                Err(Error::io("apply a patch in", &self.git_dir, ErrorKind::StorageFull))
            }
            Some(_) => Ok(Err(Rejected(complaint))),
            None => Err(Error::new(Code::Io, format!("git was killed ({})", output.status))),
        }
    }

    /// Whether there is no room for the patch's bytes once more.
    fn is_disk_full(&self) -> bool {
        fs::copy(self.git_dir.join("patch"), self.git_dir.join("copy")).is_err()
    }
}

/// `flag`, and a pattern that matches `path` alone.
fn literal_pattern(flag: &str, path: &RelPath) -> OsString {
    let mut word = flag.as_bytes().to_owned();
    for &byte in path.as_bytes() {
        word.extend(b"*?[\\".contains(&byte).then_some(b'\\'));
        word.push(byte);
    }
    OsString::from_vec(word)
}
