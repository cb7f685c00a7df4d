//! Freezes a live tree into a snapshot: copy, confirm, seal, publish.

mod leaks;
mod pins;
mod secrets;
mod stored;
mod tags;
mod tasks;

use std::path::PathBuf;

use serde::Serialize;

pub use self::pins::Expect;
use self::pins::Pins;
use self::tasks::Purpose;
pub use self::tasks::{CaptureTasks, CapturedTask, CapturedTasks, TaskOutcome};
use crate::base::{Control, RelPath, Result, Timestamp};
use crate::checkout::{self, Build, GitDir, HiddenBlobs, Plan};
use crate::fs::{Input, OutputDir, Reader, Writer};
use crate::live::Sink;
use crate::live::{Confirmed, Evidence, Live, Source};
use crate::model::{Algorithm, Hash, Id, Manifest, Workdir};
use crate::snapshot::{Draft, Key, Signer, Signing, Snapshot, Summary};
use crate::store::{Destination, Hold, Store, Tag};
use crate::sys::{Dir, File, Kind};

const UNSHARED_OUTSIDE_STORE: &str = "--no-share holds only in a store: this snapshot shares \
    no file now, but the undo of a `restore` from it may link to its files";

/// Makes a snapshot: a state that the whole tree had at one instant.
#[derive(Clone, Debug)]
pub struct Capture {
    source: Source,
    destination: Option<Destination>,
    algorithm: Option<Algorithm>,
    signing: Signing,
    expect: Option<Expect>,
    times: bool,
    sync: bool,
    share: bool,
    workdir: Option<PathBuf>,
    purpose: Purpose,
    checkout: bool,
    revision: Option<String>,
    git_dir: Option<GitDir>,
    tags: Vec<String>,
    /// Set in a capture of tasks, which all hide the same files.
    hidden_blobs: Option<HiddenBlobs>,
}

/// A published snapshot.
///
/// While this value or a clone of it lives, no process's [`Store::gc`] removes the
/// snapshot. Removing it by name still works.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Captured {
    /// Which snapshot it is, and where.
    #[serde(flatten)]
    pub summary: Summary,
    /// What shows that the files stood still.
    pub evidence: Evidence,
    /// For how many milliseconds processes were paused, if any were named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_ms: Option<u64>,
    /// Whether the store had this snapshot already.
    pub reused: bool,
    /// The absolute path at which a workspace must appear, if the manifest has one.
    #[serde(serialize_with = "Workdir::serialize_path", skip_serializing_if = "Option::is_none")]
    pub workdir: Option<PathBuf>,
    /// The tags that this capture gave it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<Tag>,
    /// What a person should know.
    pub warnings: Vec<String>,
    #[serde(skip)]
    _hold: Hold,
}

/// A published snapshot that is still open.
struct Held {
    captured: Captured,
    lock: Snapshot,
}

/// A capture under way.
struct Job<'a> {
    options: &'a Capture,
    /// The source of `options`, with its globs expanded.
    source: &'a Source,
    /// As the user or the task gave it.
    workdir: Option<Workdir>,
    destination: Destination,
    output_dir: &'a OutputDir,
    /// Set if any root comes from a commit.
    from_commit: Option<Plan<'a>>,
    pins: Pins<'a>,
    key: Option<Key>,
    control: &'a Control,
}

impl Capture {
    /// Captures into the user's own store, signed with the user's own key.
    pub fn new(source: Source) -> Self {
        Self {
            source,
            destination: None,
            algorithm: None,
            signing: Signing::default(),
            expect: None,
            times: true,
            sync: true,
            share: true,
            workdir: None,
            purpose: Purpose::Workspace,
            checkout: false,
            revision: None,
            git_dir: None,
            tags: Vec::new(),
            hidden_blobs: None,
        }
    }

    /// Sets where the snapshot goes.
    pub fn destination(self, destination: Destination) -> Self {
        Self { destination: Some(destination), ..self }
    }

    /// Sets the hash. Unset, it is that of a pinned digest, or else SHA-256.
    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        Self { algorithm: Some(algorithm), ..self }
    }

    /// Sets the key to sign with, or none.
    pub fn signing(self, signing: Signing) -> Self {
        Self { signing, ..self }
    }

    /// Publishes nothing unless the tree has this content.
    pub fn expect(self, expect: Expect) -> Self {
        Self { expect: Some(expect), ..self }
    }

    /// With `false`, records no mtimes, so that two checkouts give one manifest.
    pub fn times(self, times: bool) -> Self {
        Self { times, ..self }
    }

    /// With `false`, does not wait for the disk: a power cut may then leave a
    /// snapshot that fails to verify.
    pub fn sync(self, sync: bool) -> Self {
        Self { sync, ..self }
    }

    /// With `false`, the stored snapshot shares no file with another, now or later. Root can
    /// write to a read-only file, and would otherwise damage every snapshot that has it.
    pub fn share(self, share: bool) -> Self {
        Self { share, ..self }
    }

    /// Records the absolute path at which a workspace must appear, because its
    /// files have that path written inside. It overrides a task's own.
    pub fn workdir(self, path: impl Into<PathBuf>) -> Self {
        Self { workdir: Some(path.into()), ..self }
    }

    /// With `true`, takes the root `.` from a commit, as a fresh clone would write
    /// it: the [`revision`](Self::revision), else a task's `ref`, else HEAD. The
    /// source's paths and mounts still come from the worktree, and lie over it.
    pub fn checkout(self, checkout: bool) -> Self {
        Self { checkout, ..self }
    }

    /// Checks out this revision, which is anything that `git rev-parse` takes.
    pub fn revision(self, revision: impl Into<String>) -> Self {
        Self { revision: Some(revision.into()), ..self }
    }

    /// Sets what the `.git` that is made for the snapshot holds. Unset, a checkout
    /// gets [`GitDir::Head`], and a live tree gets none.
    pub fn git(self, git_dir: GitDir) -> Self {
        Self { git_dir: Some(git_dir), ..self }
    }

    /// Adds a tag for the snapshot, which must go to a store. In a capture of tasks,
    /// `{task}` stands for the task's id, and the tag's twin names its hidden files.
    pub fn tag(mut self, name: impl Into<String>) -> Self {
        self.tags.push(name.into());
        self
    }

    /// On any failure nothing is published and nothing is left behind, except that
    /// a snapshot stays in the store if a tag then cannot be set.
    pub fn run(&self, control: &Control) -> Result<Captured> {
        let tags = self.plain_tags()?;
        let Held { mut captured, lock: _lock } = self.run_untagged(control)?;
        self.set_tags(tags, &mut captured, None, control).map(|()| captured)
    }

    fn run_untagged(&self, control: &Control) -> Result<Held> {
        let mut source = self.source.clone();
        source.checkout |= self.asks_for_checkout();
        source.with_matches(control, |source| self.run_expanded(source, control))
    }

    fn asks_for_checkout(&self) -> bool {
        self.checkout || self.revision.is_some()
    }

    fn run_expanded(&self, source: &Source, control: &Control) -> Result<Held> {
        let workdir = self.workdir.as_deref().map(Workdir::parse).transpose()?;
        let workdir = workdir.or_else(|| source.workdir.clone());
        let pins = Pins::new(self.expect.as_ref(), source.assets()?);
        let mut live = source.open(pins.algorithm(self.algorithm)?, control)?;
        let revision = self.revision.as_deref();
        let from_commit = Plan::new(source, &live.path, revision, self.git_dir, control)?;
        let destination = match &self.destination {
            Some(destination) => destination.resolved(),
            // Without a home, the key is the first thing to be missed.
            None => Store::from_env()
                .map(Destination::Store)
                .or_else(|error| self.signing.load().and(Err(error))),
        }?;
        live.admit_output(destination.path(), Kind::Directory)?;
        secrets::refuse_places(&live, &self.signing)?;
        let key = self.signing.load()?;
        let output_dir = &destination.output_dir()?;
        let job = Job {
            options: self,
            source,
            workdir,
            destination,
            output_dir,
            from_commit,
            pins,
            key,
            control,
        };

        let draft = Draft::begin(output_dir, job.destination.path(), self.sync, control)?;
        live.refuse_staging(draft.stat()?.identity.inode);
        match &job.destination {
            Destination::Store(store) => job.store(store, &mut live, draft),
            Destination::Path(path) => {
                let (confirmed, manifest) = job.copy(&mut live, &draft)?;
                let mode = confirmed.openness(draft.stat()?.group);
                let (snapshot, id) = draft.publish_at(path, &manifest, mode, job.signer())?;
                Ok(job.result(snapshot, &confirmed, &manifest, id, false))
            }
        }
    }
}

impl Job<'_> {
    /// Copies until a pass confirms the copy, and then checks what it holds.
    fn copy<'l>(&self, live: &'l mut Live, draft: &Draft) -> Result<(Confirmed<'l>, Manifest)> {
        let (tree, times) = (draft.tree(), self.options.times);
        let confirmed = live.settle(|| Copier { writer: tree.writer(), times })?;
        let mut manifest = match &self.from_commit {
            None => confirmed.manifest(times)?,
            Some(plan) => {
                let algorithm = self.pins.algorithm(self.options.algorithm)?;
                let (output_dir, keys) = (self.output_dir, self.options.signing.key_paths());
                let hidden_blobs = self.options.hidden_blobs.clone().unwrap_or_default();
                plan.complete(
                    &confirmed,
                    &Build { tree: &tree, output_dir, algorithm, times, keys, hidden_blobs },
                )?
            }
        };
        self.source.limits.admit_entries(&manifest)?;
        secrets::refuse_copies(&manifest, &self.options.signing)?;
        self.pins.check(&manifest)?;
        match &self.options.purpose {
            Purpose::Workspace => manifest.workdir = self.workdir_for(&manifest, tree.dir),
            Purpose::Hidden { mounts } => tasks::refuse_inside_mounts(&manifest, mounts)?,
        }
        Ok((confirmed, manifest))
    }

    /// Only a checkout records a path that it finds. Other captures would lose
    /// the ids that they have always had, so they warn instead.
    fn workdir_for(&self, manifest: &Manifest, tree: &Dir) -> Option<Workdir> {
        if self.workdir.is_some() || !self.source.checkout {
            return self.workdir.clone();
        }
        self.find_leaks(manifest, tree).into_iter().next().map(|leak| leak.path)
    }

    fn find_leaks<'m>(&self, manifest: &'m Manifest, tree: &Dir) -> Vec<leaks::Leak<'m>> {
        let store = match &self.destination {
            Destination::Store(store) => Some(store),
            Destination::Path(_) => None,
        };
        leaks::find(manifest, tree, &self.source.root, store)
    }

    /// What would go wrong in a run of `snapshot`.
    fn workspace_warnings(&self, snapshot: &Snapshot, manifest: &Manifest) -> Vec<String> {
        let leaks = snapshot.tree().map(|tree| self.find_leaks(manifest, &tree));
        let leaks = leaks.into_iter().flatten();
        let leaks = leaks.filter(|leak| manifest.workdir.as_ref() != Some(&leak.path));
        leaks
            .map(|leak| leak.warning())
            .chain(self.from_commit.iter().flat_map(Plan::warnings))
            .chain(checkout::ignored_ref_warning(self.source, manifest.commit(), self.control))
            .chain(leaks::hollow_mounts(manifest))
            .chain(tasks::exposure_warnings(manifest, self.source))
            .collect()
    }

    fn signer(&self) -> Signer<'_> {
        self.key.as_ref().map_or(Signer::Nobody, Signer::Key)
    }

    fn result(
        &self,
        snapshot: Snapshot,
        confirmed: &Confirmed,
        manifest: &Manifest,
        id: Id,
        reused: bool,
    ) -> Held {
        let signer = self.key.as_ref().map(Key::fingerprint);
        let mut warnings = confirmed.warnings();
        if matches!(self.options.purpose, Purpose::Workspace) {
            warnings.extend(self.workspace_warnings(&snapshot, manifest));
        }
        if !self.options.share && matches!(self.destination, Destination::Path(_)) {
            warnings.push(UNSHARED_OUTSIDE_STORE.to_owned());
        }
        let workdir = manifest.workdir().map(PathBuf::from);
        let summary = Summary::new(manifest, id, snapshot.path().to_owned(), signer);
        let (evidence, paused_ms) = (confirmed.evidence, confirmed.paused_ms());
        let (tags, _hold) = (Vec::new(), Hold::on(&snapshot));
        let captured =
            Captured { summary, evidence, paused_ms, reused, workdir, tags, warnings, _hold };
        Held { captured, lock: snapshot }
    }
}

struct Copier<'a> {
    writer: Writer<'a>,
    times: bool,
}

impl Sink for Copier<'_> {
    fn take(
        &mut self,
        target: &RelPath,
        input: Input,
        reader: &mut Reader,
    ) -> Result<Option<Hash>> {
        let source = input.stat.identity;
        let mtime = if self.times { source.mtime } else { Timestamp::FIXED };
        self.writer.copy(target, (source.permissions(), mtime), input, reader)
    }

    fn copy_of(&mut self, target: &RelPath) -> Option<File> {
        self.writer.with_parent(target, Dir::open_file).ok()
    }

    fn discard(&mut self, target: &RelPath, is_directory: bool) -> Result<()> {
        self.writer.discard(target, is_directory)
    }
}
