//! The groups of flags that several commands share.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use stillframe::{Code, Error, Result, escape};
use stillframe::{Id, Limits, Selection, Source, Stillness, Symlinks, TaskFile, Trust};

use super::units;

#[derive(clap::Args)]
#[group(skip)]
pub struct Paths {
    /// The directory or file to read [default: .]
    pub root: Option<PathBuf>,
    /// What to take, relative to ROOT [default: all of it]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

impl Paths {
    pub fn source(&self) -> Source {
        self.paths
            .iter()
            .fold(Source::new(self.root.clone().unwrap_or_else(|| ".".into())), Source::path)
    }
}

/// A tree as paths, or as the tasks of a file.
#[derive(clap::Args)]
#[group(skip)]
pub struct SourceArgs {
    #[command(flatten)]
    pub paths: Paths,
    /// Read the roots of the tasks in this YAML or JSON file
    #[arg(long, value_name = "FILE", conflicts_with = "paths")]
    pub tasks: Option<PathBuf>,
    /// Read only this task
    #[arg(long, value_name = "ID", requires = "tasks")]
    pub task: Option<String>,
}

impl SourceArgs {
    /// The one source that is meant, and the task file's warnings.
    pub fn source(&self) -> Result<(Source, Vec<String>)> {
        let Some(path) = &self.tasks else { return Ok((self.paths.source(), Vec::new())) };
        let file = TaskFile::read(path)?;
        let task = match (&self.task, file.tasks()) {
            (Some(id), _) => file.task(id)?,
            (None, [only]) => only,
            (None, all) => {
                let message =
                    format!("\"{}\" has {} tasks: add --task ID", escape(path), all.len());
                return Err(Error::new(Code::Usage, message));
            }
        };
        Ok((task.source(self.paths.root.as_deref()), file.warnings().to_vec()))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "What to take")]
pub struct SelectArgs {
    /// Leave out what matches, in gitignore syntax (repeatable)
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<OsString>,
    /// Leave out what git ignores
    #[arg(long)]
    gitignore: bool,
    /// Take only what git tracks
    #[arg(long)]
    tracked: bool,
    /// Take .git too
    #[arg(long)]
    include_git: bool,
    /// Leave out FIFOs, sockets and devices rather than refuse them
    #[arg(long)]
    skip_special: bool,
    /// keep, follow, reject, or contained, which refuses links that lead out
    /// [default: keep; for mounts and tasks, contained]
    #[arg(long, value_name = "POLICY")]
    symlinks: Option<Symlinks>,
    /// Do not enter other file systems
    #[arg(long)]
    one_file_system: bool,
}

impl SelectArgs {
    pub fn selection(&self) -> Selection {
        let selection = self.exclude.iter().fold(Selection::default(), Selection::exclude);
        self.symlinks
            .into_iter()
            .fold(selection, Selection::symlinks)
            .gitignore(self.gitignore)
            .tracked(self.tracked)
            .include_git(self.include_git)
            .skip_special(self.skip_special)
            .one_file_system(self.one_file_system)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "How still the tree must be")]
pub struct WaitArgs {
    /// Keep trying for this long while the tree is busy
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    wait: Option<Duration>,
    /// Accept files that are open for writing, and read them twice
    #[arg(long)]
    allow_writers: bool,
    /// Stop this process and its descendants while the copy is confirmed (repeatable)
    #[arg(long, value_name = "PID")]
    pause: Vec<u32>,
}

impl WaitArgs {
    pub fn stillness(&self) -> Stillness {
        let stillness = self.pause.iter().copied().fold(Stillness::default(), Stillness::pause);
        stillness.wait(self.wait.unwrap_or_default()).allow_writers(self.allow_writers)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "How still the tree must be")]
pub struct StillArgs {
    #[command(flatten)]
    wait: WaitArgs,
    /// Never probe for writers; read every file twice
    #[arg(long)]
    no_lease: bool,
    /// Read every file twice, and trust no cache
    #[arg(long)]
    reread: bool,
    /// Refuse a git worktree that has changes (runs the repository's filters)
    #[arg(long)]
    clean: bool,
    /// Refuse unless HEAD is at REV
    #[arg(long, value_name = "REV")]
    commit: Option<String>,
}

impl StillArgs {
    pub fn stillness(&self) -> Stillness {
        let stillness = self.commit.iter().fold(self.wait.stillness(), Stillness::commit);
        stillness.no_lease(self.no_lease).reread(self.reread).clean(self.clean)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitArgs {
    /// The most that the files may hold in all [default: 64GiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    max_bytes: Option<u64>,
    /// The most files, directories and links
    #[arg(long, value_name = "N", default_value_t = Limits::default().max_entries)]
    max_entries: u64,
    /// The longest path within the tree
    #[arg(long, value_name = "N", default_value_t = Limits::default().max_path_bytes)]
    max_path_bytes: usize,
}

impl LimitArgs {
    pub fn limits(&self) -> Limits {
        let limits = self.max_bytes.into_iter().fold(Limits::default(), Limits::max_bytes);
        limits.max_entries(self.max_entries).max_path_bytes(self.max_path_bytes)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Whom to trust [default: the keys in your own allowed_signers]")]
pub struct TrustArgs {
    /// Trust this public key instead (repeatable)
    #[arg(long, value_name = "KEY.pub")]
    signer: Vec<PathBuf>,
    /// Trust the keys in this file instead, in ssh-keygen's format
    #[arg(long, value_name = "FILE")]
    allowed_signers: Option<PathBuf>,
    /// Accept only the snapshot with this whole id; needs no key
    #[arg(long)]
    id: Option<Id>,
    /// Accept a snapshot that has no signature
    #[arg(long)]
    allow_unsigned: bool,
}

impl TrustArgs {
    pub fn trust(&self) -> Trust {
        let trust = self.signer.iter().fold(Trust::default(), Trust::signer);
        let trust = self.allowed_signers.iter().fold(trust, Trust::allowed_signers);
        self.id.into_iter().fold(trust, Trust::id).allow_unsigned(self.allow_unsigned)
    }
}
