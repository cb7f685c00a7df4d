//! Freezes a live tree into a snapshot: copy, confirm, seal, publish.

mod archived;
mod for_build;
mod leaks;
mod masks;
mod pins;
mod secrets;
mod stored;
mod tags;
mod tasks;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

pub(crate) use self::for_build::{Base, BuildCaptures};
use self::masks::Enclosing;
pub use self::pins::Expect;
use self::pins::Pins;
pub(crate) use self::secrets::refuse_copies as refuse_key_copies;
pub(crate) use self::tags::tags_of;
use self::tasks::Purpose;
pub(crate) use self::tasks::refuse_inside_mounts;
pub use self::tasks::{CaptureTasks, CapturedTask, CapturedTasks, TaskOutcome};
use crate::base::{Control, RelPath, Result, Timestamp};
use crate::checkout::{self, CommitPlan, HiddenContent, NewTree};
use crate::formats::tar::Compression;
use crate::fs::{Input, OutputDir, Reader, Writer};
use crate::git::GitDir;
use crate::live::Sink;
use crate::live::{ConfirmedTrees, Evidence, Hidden, Source, Trees};
use crate::model::{Algorithm, Hash, Id, Manifest, Workdir};
use crate::snapshot::{Draft, Key, Signer, Signing, Snapshot, Summary};
use crate::store::{Destination, Hold, MadeFiles, Mask, MaskKind, MaskList, Store, Tag};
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
    store: Option<Store>,
    /// Set in a capture of tasks, which all hide the same files.
    hidden: Option<SharedHidden>,
}

/// What the tasks of one file know of its hidden files.
#[derive(Clone, Debug)]
struct SharedHidden {
    content: HiddenContent,
    folders: Arc<MaskList>,
}

impl SharedHidden {
    fn of(hidden: &Hidden, control: &Control) -> Result<Self> {
        let folders = hidden.folders(control)?.into_iter();
        let masks = folders.map(|path| Mask { kind: MaskKind::HiddenFiles, path });
        Ok(Self { content: HiddenContent::default(), folders: Arc::new(MaskList::new(masks)) })
    }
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
struct CaptureContext<'a> {
    options: &'a Capture,
    /// The source of `options`, with its globs expanded.
    source: &'a Source,
    /// As the user or the task gave it.
    workdir: Option<Workdir>,
    destination: Destination,
    output_dir: &'a OutputDir,
    /// Set if any root comes from a commit.
    from_commit: Option<CommitPlan<'a>>,
    pins: Pins<'a>,
    hidden: SharedHidden,
    /// Set if the source lies in a workspace.
    enclosing: Option<Enclosing>,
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
            store: None,
            hidden: None,
        }
    }

    /// Sets where the snapshot goes. A path that ends in `.tar`, `.tar.gz` or `.tar.zst` gets
    /// an [`Archive`](crate::Archive) in place of a folder.
    pub fn destination(self, destination: Destination) -> Self {
        Self { destination: Some(destination), ..self }
    }

    /// Sets the store that notes the source of a snapshot which goes to a path, so that
    /// [`Exec`](crate::Exec) can mask it. Unset, that is the user's own.
    pub fn store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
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
    /// snapshot that fails to verify. [`Control::sync`] does the same for any job.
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
        let control = &self.control(control);
        let tags = self.plain_tags()?;
        let Held { mut captured, lock: _lock } = self.run_untagged(control)?;
        self.set_tags(tags, &mut captured, None, control).map(|()| captured)
    }

    fn control(&self, given: &Control) -> Control {
        given.clone().sync(self.sync && !given.skips_sync)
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
        let pins = Pins::new(self.expect.as_ref(), source.all_assets()?);
        let algorithm = pins.algorithm(self.algorithm)?;
        let mut trees = source.open_trees(algorithm, control)?;
        let revision = self.revision.as_deref();
        let from_commit =
            CommitPlan::new(source, &trees.own.path, revision, self.git_dir, control)?;
        let destination = match &self.destination {
            Some(destination) => destination.resolved(),
            // Without a home, the key is the first thing to be missed.
            None => Store::from_env()
                .map(Destination::Store)
                .or_else(|error| self.signing.load().and(Err(error))),
        }?;
        let compression = match &destination {
            Destination::Path(path) => Compression::if_archive(path)?,
            Destination::Store(_) => None,
        };
        let kind = if compression.is_some() { Kind::File } else { Kind::Directory };
        for live in trees.each() {
            live.admit_output(destination.path(), kind)?;
            secrets::refuse_places(live, &self.signing)?;
        }
        let key = self.signing.load()?;
        let output_dir = &destination.output_dir(control)?;
        let enclosing = Enclosing::find(&trees.own.path, self.stores(&destination))?;
        let inherited = enclosing.as_ref().and_then(Enclosing::workdir);
        let context = CaptureContext {
            options: self,
            source,
            workdir: workdir.or_else(|| source.workdir.clone()).or(inherited),
            destination,
            output_dir,
            from_commit,
            pins,
            hidden: self
                .hidden
                .clone()
                .map_or_else(|| SharedHidden::of(&source.hidden, control), Ok)?,
            enclosing,
            key,
            control,
        };

        // An archive's draft is thrown away, so it need not reach the disk.
        let unsynced = control.clone().sync(false);
        let drafting = if compression.is_some() { &unsynced } else { control };
        let draft = Draft::begin(output_dir, context.destination.path(), drafting)?;
        let staging = draft.stat()?.identity.inode;
        trees.each().for_each(|live| live.refuse_staging(staging));
        let mut held = match (&context.destination, compression) {
            (Destination::Store(store), _) => context.store(store, &mut trees, draft)?,
            (Destination::Path(path), Some(compression)) => {
                context.archive(path, compression, &mut trees, draft)?
            }
            (Destination::Path(path), None) => {
                let copied = context.copy(&mut trees, &draft, &Earlier::default())?;
                let mode = copied.trees.openness(draft.stat()?.group);
                let (snapshot, id) =
                    draft.publish_at(path, &copied.manifest, mode, context.signer())?;
                context.result(snapshot, &copied, id, false)
            }
        };
        if compression.is_some() {
            // The archive's own sync does not know which parents we have made.
            output_dir.sync(control.durability())?;
        }
        context.note_masks(&mut held).map(|()| held)
    }

    /// The stores that may know the source or the snapshot. The first gets the masks.
    fn stores(&self, destination: &Destination) -> impl Iterator<Item = Store> + use<> {
        let stored = match destination {
            Destination::Store(store) => Some(store.clone()),
            Destination::Path(_) => None,
        };
        [stored, self.store.clone(), Store::from_env().ok()].into_iter().flatten()
    }
}

/// The trees as they were confirmed, and the manifest of the draft.
struct Copied<'a> {
    trees: ConfirmedTrees<'a>,
    manifest: Manifest,
}

/// What the last capture into the store offers to this one.
#[derive(Default)]
struct Earlier {
    /// Has the files that the draft goes without.
    tree: Option<Dir>,
    made: MadeFiles,
}

impl CaptureContext<'_> {
    /// Copies until a pass confirms the copy, and then checks what it holds.
    fn copy<'t>(
        &self,
        trees: &'t mut Trees,
        draft: &Draft,
        earlier: &Earlier,
    ) -> Result<Copied<'t>> {
        let tree = draft.tree();
        let times = self.options.times;
        let copier = || Copier { writer: tree.writer(), times };
        let trees = trees.settle(copier)?;
        let own = &trees.own;
        let parts = trees.parts(times);
        let algorithm = self.pins.algorithm(self.options.algorithm)?;
        let mut manifest = match &self.from_commit {
            None => Manifest::compose(algorithm, own.git(), parts)?,
            Some(plan) => {
                let new_tree = NewTree {
                    tree: &tree,
                    output_dir: self.output_dir,
                    algorithm,
                    made: &earlier.made,
                    keys: self.options.signing.key_paths(),
                    hidden_content: self.hidden.content.clone(),
                };
                plan.complete(parts, own.git(), &new_tree)?
            }
        };
        self.source.limits.admit_entries(&manifest)?;
        secrets::refuse_copies(&manifest, &self.options.signing)?;
        self.hidden.content.refuse_copies(&manifest, self.source, self.control)?;
        self.enclosing.iter().try_for_each(|workspace| workspace.refuse_mount_points(&manifest))?;
        self.pins.check(&manifest)?;
        match &self.options.purpose {
            Purpose::Workspace => {
                let found = || {
                    let trees: Vec<_> = [tree.dir].into_iter().chain(&earlier.tree).collect();
                    self.find_leaks(&manifest, &trees).into_iter().next().map(|leak| leak.path)
                };
                manifest.workdir = self.workdir.clone().or_else(found);
            }
            Purpose::Hidden { mounts } => tasks::refuse_inside_mounts(&manifest, mounts)?,
            Purpose::Build => {}
        }
        Ok(Copied { trees, manifest })
    }

    fn find_leaks<'m>(&self, manifest: &'m Manifest, trees: &[&Dir]) -> Vec<leaks::Leak<'m>> {
        let store = match &self.destination {
            Destination::Store(store) => Some(store),
            Destination::Path(_) => None,
        };
        leaks::find(manifest, trees, &self.source.root, store)
    }

    /// What would go wrong in a run of `snapshot`.
    fn workspace_warnings(&self, snapshot: &Snapshot, manifest: &Manifest) -> Vec<String> {
        let leaks = snapshot.tree().map(|tree| self.find_leaks(manifest, &[&tree]));
        let leaks = leaks.into_iter().flatten();
        let leaks = leaks.filter(|leak| manifest.workdir.as_ref() != Some(&leak.path));
        leaks
            .map(|leak| leak.warning())
            .chain(self.from_commit.iter().flat_map(CommitPlan::warnings))
            .chain(checkout::ignored_ref_warning(self.source, manifest.commit(), self.control))
            .chain(self.enclosing.as_ref().and_then(Enclosing::warning))
            .chain(leaks::hollow_mounts(manifest))
            .chain(tasks::exposure_warnings(manifest, self.source))
            .collect()
    }

    fn signer(&self) -> Signer<'_> {
        self.key.as_ref().map_or(Signer::Nobody, Signer::Key)
    }

    fn result(&self, snapshot: Snapshot, copied: &Copied, id: Id, reused: bool) -> Held {
        let manifest = &copied.manifest;
        let signer = self.key.as_ref().map(Key::fingerprint);
        let mut warnings = copied.trees.warnings();
        if matches!(self.options.purpose, Purpose::Workspace) {
            warnings.extend(self.workspace_warnings(&snapshot, manifest));
        }
        if !self.source.is_of_task {
            warnings.extend(manifest.dangling_links_warning(Some(copied.trees.own.root())));
        }
        if !self.options.share && matches!(self.destination, Destination::Path(_)) {
            warnings.push(UNSHARED_OUTSIDE_STORE.to_owned());
        }
        let captured = Captured {
            summary: Summary::new(manifest, id, snapshot.path().to_owned(), signer),
            evidence: copied.trees.evidence(),
            paused_ms: copied.trees.own.paused_ms(),
            reused,
            workdir: manifest.workdir().map(PathBuf::from),
            tags: Vec::new(),
            warnings,
            _hold: Hold::on(&snapshot),
        };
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
