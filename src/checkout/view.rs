//! A temporary repository that borrows the objects of the user's, and nothing else.
//!
//! Git runs here without the source's config, hooks, index, grafts, replace refs
//! and remotes, and without the user's own config. So it runs no program of
//! theirs, has nowhere to fetch from, and answers as it would in a fresh clone.
//! It must never write an object: git would touch the source's copy instead.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::base::{Context, Control, Result};
use crate::fs::{OutputDir, Staging};
use crate::git::Git;
use crate::git::Stream;
use crate::git::objects::ObjectId;
use crate::git::objects::{Blobs, Object, ObjectFormat, parse_header};
use crate::git::path_of;
use crate::git::repository::Repository;
use crate::sys::MemoryFile;

/// Blobs above `bigFileThreshold` are streamed. The rest keeps git's output the
/// same whatever its defaults, and whatever caches the source has.
const SETTINGS: &str = "\
[core]
\tautocrlf = false
\teol = lf
\tbigFileThreshold = 32m
\tcommitGraph = false
\tfsync = none
[index]
\tversion = 2
[pack]
\tindexVersion = 2
\twriteReverseIndex = false
";

pub(super) struct View<'a> {
    pub(super) repository: Repository,
    pub(super) commit: ObjectId,
    /// An empty worktree that holds the `.git`, and any other temporary file.
    pub(super) path: PathBuf,
    pub(super) control: &'a Control,
    _folder: Staging<'a>,
}

impl<'a> View<'a> {
    /// Makes the view in a staging folder of `output_dir`.
    pub(super) fn new(
        repository: Repository,
        commit: ObjectId,
        output_dir: &'a OutputDir,
        control: &'a Control,
    ) -> Result<Self> {
        let folder = Staging::create(output_dir, control.threads())?;
        let path = output_dir.path.join(folder.name.as_name());
        let view = Self { repository, commit, path, control, _folder: folder };
        for directory in [".git/refs", ".git/objects/info", ".git/objects/pack"] {
            fs::create_dir_all(view.path.join(directory)).cannot("write in", &output_dir.path)?;
        }
        view.write("HEAD", format!("{}\n", view.commit))?;
        view.write("config", view.format_config() + SETTINGS)?;
        view.write("objects/info/alternates", quoted_line(&view.repository.objects()))?;
        Ok(view)
    }

    /// The start of a config file for a repository that holds the commit.
    pub(super) fn format_config(&self) -> String {
        ObjectFormat::of_commit(Some(&self.commit)).config()
    }

    /// Writes a file in the view's `.git`.
    pub(super) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path.join(".git").join(name);
        fs::write(&path, content).cannot("write", &path)
    }

    pub(super) fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Stream<'_>> {
        self.start(self.isolated(arguments), self.in_memory(input)?)
    }

    /// A path from the source's config or the user's. This is all that is read of either.
    pub(super) fn configured_path(&self, key: &str) -> Result<Option<PathBuf>> {
        let mut include = OsString::from("include.path=");
        include.push(self.repository.common_dir.join("config"));
        let mut command = self.command(&["-c"]);
        command.arg(include).args(["config", "-z", "--default=", "--get", key]);
        let value = self.start(command, self.in_memory(b"")?)?.expect_record(0)?;
        Ok((!value.is_empty()).then(|| path_of(&value).to_owned()))
    }

    /// For each name, its object, or `None` if that is not on this machine.
    pub(super) fn look_up(
        &self,
        names: impl Iterator<Item: AsRef<str>>,
    ) -> Result<Vec<Option<Object>>> {
        let (input, count) = one_per_line(names);
        let mut stream = self.run(&["cat-file", "--batch-check", "--buffer"], &input)?;
        (0..count).map(|_| Ok(parse_header(&stream.expect_record(b'\n')?))).collect()
    }

    /// Starts reading these blobs, to be taken in the same order.
    pub(super) fn blobs<'i>(&self, ids: impl Iterator<Item = &'i ObjectId>) -> Result<Blobs<'_>> {
        self.run(&Blobs::ARGUMENTS, &one_per_line(ids).0).map(Blobs)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Git::new(&self.path, self.control).command(arguments);
        command.envs([("GIT_DIR", ".git"), ("GIT_WORK_TREE", ".")]);
        command
    }

    fn isolated(&self, arguments: &[&str]) -> Command {
        Git::new(&self.path, self.control).isolated(Path::new(".git"), arguments)
    }

    fn in_memory(&self, input: &[u8]) -> Result<File> {
        let file: io::Result<_> = MemoryFile::new(input).and_then(|file| file.rewound());
        file.cannot("start git for", &self.repository.common_dir)
    }

    fn start(&self, command: Command, input: File) -> Result<Stream<'_>> {
        Stream::start(command, input, &self.repository.common_dir, self.control)
    }
}

/// The lines, and how many there are.
pub(super) fn one_per_line(names: impl Iterator<Item: AsRef<str>>) -> (Vec<u8>, usize) {
    let mut text = Vec::new();
    let count = names.map(|name| text.extend(name.as_ref().bytes().chain([b'\n']))).count();
    (text, count)
}

/// A path as a line in git's C-style quoting, which can hold any byte.
fn quoted_line(path: &Path) -> String {
    let bytes = path.as_os_str().as_bytes().iter();
    format!("\"{}\"\n", bytes.map(|byte| format!("\\{byte:03o}")).collect::<String>())
}
