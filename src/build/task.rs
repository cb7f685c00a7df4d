//! Builds one task: its base, its setup, its twin and its proof. Only then is anything published.

use std::collections::BTreeSet;
use std::path::Path;

use super::answers::Answers;
use super::files::{Sources, prune};
use super::log::TaskLog;
use super::new_tests::Evidence;
use super::patches::Patched;
use super::proof::does_not_apply;
use super::setup::SetUp;
use super::twin::Twin;
use super::{BuiltTask, Shared, roots};
use crate::base::{Context, RelPath, Result, text};
use crate::formats::task::{Task, TestRecipe};
use crate::fs::paths;
use crate::git::repository::Origin;
use crate::git::tree;
use crate::grading::{Patch, PatchFilter, Trial, protected_patterns};
use crate::jobs::capture::{Base, refuse_key_copies};
use crate::live::Source;
use crate::model::{
    Algorithm, Entry, Grading, Hash, Manifest, Pattern, Placed, Role, TaskSandbox, Workdir,
};
use crate::select::exclude_pattern;
use crate::snapshot::{OpenSnapshot, Signer};
use crate::store::{BuildRecord, Tag};

const DEFAULT_WORKDIR: &str = "/workspace";

pub(super) struct TaskBuild<'a> {
    pub(super) shared: &'a Shared<'a>,
    pub(super) task: &'a Task,
    pub(super) source: Source,
    pub(super) log: TaskLog<'a>,
    pub(super) commands_run: u32,
}

/// A task and its twin, before they are published.
pub(super) struct Unpublished<'a> {
    pub(super) base: &'a OpenSnapshot,
    pub(super) task: Manifest,
    pub(super) task_files: Sources<'a>,
    pub(super) twin: Manifest,
    pub(super) twin_files: Sources<'a>,
}

/// The solution, and what it makes of the task.
struct Solved {
    patch: Patch,
    patched: Patched,
}

impl<'a> TaskBuild<'a> {
    pub(super) fn run(shared: &'a Shared<'a>, task: &'a Task, tags: &[Tag]) -> Result<BuiltTask> {
        let log = TaskLog::create(shared.store, &shared.secrets)?;
        Self { shared, task, source: shared.captures.source(task), log, commands_run: 0 }
            .build(tags)
    }

    pub(super) fn progress(&self, what: &str) {
        self.shared.options.listener.tell(self.task.id(), what);
    }

    /// Tells of a command that is about to run.
    pub(super) fn announce(&mut self, what: &str) -> Result<()> {
        self.progress(what);
        self.log.log.heading(what)
    }

    fn build(mut self, tags: &[Tag]) -> Result<BuiltTask> {
        let control = self.shared.control;
        let recipe = &self.task.recipe;
        let has_setup = !recipe.setup.is_empty();
        self.progress("checking out");
        if has_setup {
            roots::refuse_unfit(&self.source)?;
        }
        let Base { files: base, warnings } = self.shared.captures.base(if has_setup {
            self.commit_alone()
        } else {
            self.source.clone()
        })?;
        let workdir = base
            .manifest
            .workdir
            .clone()
            .map_or_else(|| Workdir::parse(Path::new(DEFAULT_WORKDIR)), Ok)?;
        // What can be wrong in the task file should fail before the slow steps do.
        let solution = recipe
            .solution
            .as_ref()
            .map(|solution| self.solution(solution, base.manifest.commit()))
            .transpose()?;
        let patch_files = recipe
            .patch_files()
            .map(|path| Ok((path, Patch::read_file(path)?)))
            .collect::<Result<Vec<_>>>()?;

        let SetUp { state, result, entries, keys } = self.set_up(&base, workdir.as_path())?;
        let mut task_files = Sources::new(result.iter().chain([&base]), control);
        let (mut task, git_files) = match has_setup {
            true => self.freeze(entries, &base, &task_files)?,
            false => (base.manifest.clone(), None),
        };
        task_files.snapshots.extend(&git_files);
        let home = self.open(state.home)?.filter(|home| !home.manifest.entries.is_empty());
        let system = self.open(state.system)?;
        task.workdir = Some(workdir);
        task.sandbox = Some(Box::new(TaskSandbox {
            home: home.as_ref().map(|home| home.id),
            system: state.system,
            setup: has_setup,
            env: recipe.env.clone(),
        }));
        self.shared.options.limits.admit(&task)?;

        let Twin { manifest: twin, snapshots } = self.twin(&task, &task_files)?;
        let twin_files = Sources::new(snapshots.iter().chain([&base]), control);
        let mut built = Unpublished { base: &base, task, task_files, twin, twin_files };
        let solved = solution.map(|bytes| self.solve(&built, Patch::new(bytes))).transpose()?;

        let mut answers = self.answers(&built, solved.as_ref())?;
        for (path, bytes) in &patch_files {
            answers.add(Algorithm::default().hash(bytes), bytes.len() as u64, || {
                format!("the patch {}", text::quote(path))
            });
        }
        let manifests = [
            ("workspace", Some(&built.task)),
            ("home", home.as_ref().map(|it| &it.manifest)),
            ("system", system.as_ref().map(|it| &it.manifest)),
        ];
        for (place, manifest) in
            manifests.into_iter().filter_map(|(place, manifest)| Some((place, manifest?)))
        {
            answers.refuse_in(manifest, place)?;
            refuse_key_copies(manifest, &self.shared.options.signing)?;
        }
        refuse_key_copies(&built.twin, &self.shared.options.signing)?;

        let (key, flaky) = match &recipe.test {
            Some(test) => self.add_grading(&mut built, test, solved.as_ref())?,
            None => (built.task.id().0, Vec::new()),
        };
        let published = self.publish(built, system.iter().chain(&home), tags)?;
        let record = BuildRecord::Task {
            task: published.summary.id,
            twin: published.hidden.id,
            flaky: flaky.clone(),
            steps: keys.iter().map(|key| key.to_hex()).collect(),
        };
        self.shared.steps.set_record(key, &record, control)?;
        Ok(BuiltTask {
            flaky,
            warnings: [warnings, published.warnings.clone()].concat(),
            ..published
        })
    }

    /// The source without the roots that would come from the live worktree.
    fn commit_alone(&self) -> Source {
        self.source.clone().with_task_assets(Vec::new())
    }

    /// The manifest of what setup has left, and the snapshot that has the new files of its `.git`.
    fn freeze(
        &self,
        mut entries: Vec<Entry>,
        base: &OpenSnapshot,
        sources: &Sources,
    ) -> Result<(Manifest, Option<OpenSnapshot>)> {
        let made_git = base.manifest.git_roots().next();
        prune(&mut entries, |entry| made_git.is_some_and(|root| root.target == entry.path));
        let report = self.task.recipe.test.as_ref().and_then(|recipe| recipe.test.report.as_ref());
        let mut parts = roots::divide(entries.clone(), &base.manifest, &self.source, report)?;
        let mut git_files = None;
        if made_git.is_some() {
            let (part, files) = self.baseline(base, sources, &entries, &parts)?;
            parts.push(part);
            git_files = Some(files);
        }
        Ok((Manifest::compose(Algorithm::default(), base.manifest.git.clone(), parts)?, git_files))
    }

    fn solve(&self, built: &Unpublished, patch: Patch) -> Result<Solved> {
        let made = self.made_by_setup(built);
        let filter = PatchFilter::new(&built.task, &built.twin, &[], &made)?;
        let patched =
            self.patch(&built.task, &built.task_files, &patch, |path| !filter.is_fixed(path))?;
        Ok(Solved { patch, patched: patched.map_err(does_not_apply)? })
    }

    fn made_by_setup(&self, built: &Unpublished) -> Vec<RelPath> {
        let copies = built
            .task
            .roots
            .iter()
            .filter(|root| root.role == Role::Copy && !root.target.is_root());
        copies
            .map(|root| root.target.clone())
            .filter(|path| built.base.manifest.entry(path).is_none())
            .collect()
    }

    /// What setup made, and the copied roots of which the commit has no file, such as a `dist`.
    /// But a root that the solution changes is a source.
    fn generated(&self, built: &Unpublished, changed: &BTreeSet<RelPath>) -> Result<Vec<RelPath>> {
        let base = &built.base.manifest;
        let copies = base
            .roots
            .iter()
            .filter(|root| root.role == Role::Copy)
            .map(|root| root.target.clone());
        let mut copies: Vec<_> =
            copies.filter(|target| !changed.iter().any(|path| path.is_within(target))).collect();
        match base.commit().filter(|_| base.roots.iter().any(|root| root.role == Role::Checkout)) {
            Some(commit) if !copies.is_empty() => {
                let origin =
                    Origin::find(&paths::resolve(&self.source.root)?, self.shared.control)?;
                let tracked = tree::list(origin.git(), commit)?;
                copies.retain(|target| {
                    tree::Committed::span(&tracked, &origin.prefix.join(target.borrowed()))
                        .is_empty()
                });
            }
            _ => copies.clear(),
        }
        copies.extend(self.made_by_setup(built));
        copies.sort();
        copies.dedup_by(|inner, outer| inner.is_within(outer));
        Ok(copies)
    }

    fn answers(&self, built: &Unpublished, solved: Option<&Solved>) -> Result<Answers> {
        let mut answers = Answers::default();
        answers.add_files(&built.twin.entries, "the hidden tests have");
        if let Some(Patched { paths, files }) = solved.map(|solved| &solved.patched) {
            answers.add_files(
                files.manifest.entries.iter().filter(|entry| paths.contains(&entry.path)),
                "the solution has",
            );
        }
        answers.remove_checked_out(&built.base.manifest);
        // A live root takes the place of the commit's own files, so those must be looked at too.
        if self.task.recipe.setup.is_empty()
            && built.base.manifest.commit().is_some()
            && answers.refuse_in(&built.task, "").is_err()
        {
            answers.remove_checked_out(
                &self.shared.captures.base(self.commit_alone())?.files.manifest,
            );
        }
        Ok(answers)
    }

    /// Proves the task, unless an earlier build has. Returns the key of that proof, and the flaky tests.
    fn add_grading(
        &mut self,
        built: &mut Unpublished,
        recipe: &TestRecipe,
        solved: Option<&Solved>,
    ) -> Result<(Hash, Vec<String>)> {
        let shared = self.shared;
        let control = shared.control;
        let changed = solved.map(|solved| solved.patched.paths.clone()).unwrap_or_default();
        let generated = self.generated(built, &changed)?;
        let mut protect = protected_patterns(&built.task, &recipe.test.run, &recipe.protect);
        let filter = PatchFilter::new(&built.task, &built.twin, &protect, &generated)?;
        let freed = changed.iter().filter(|path| filter.is_protected(path));
        protect
            .extend(freed.map(|path| Pattern(format!("!{}", exclude_pattern(path)).into_bytes())));
        let task = built.task.id();
        let solution =
            solved.map(|solved| Algorithm::Sha256.hash(solved.patch.as_bytes()).to_hex());
        let inputs = (
            "proof/1",
            task,
            built.twin.id(),
            &recipe.test,
            &recipe.must_pass,
            &protect,
            &generated,
            solution,
        );
        let key = Algorithm::Sha256
            .hash(&serde_json::to_vec(&inputs).cannot("describe", self.task.id())?);
        if let Some(BuildRecord::Task { twin, flaky, .. }) =
            shared.steps.record(key).filter(|_| !shared.options.rebuild)
            && let Ok(twin) = shared.store.open_trusted(twin, control)
        {
            built.twin.grading = twin.manifest.grading;
            return Ok((key, flaky));
        }

        let steps = &shared.steps.store;
        let (unproven, _) =
            built.task_files.store(built.task.clone(), steps, Signer::Nobody, 0o700)?;
        steps.add_masks(&unproven.snapshot, task, &self.masks(built.base)?, control)?;
        let (hidden, _) =
            built.twin_files.store(built.twin.clone(), steps, Signer::Nobody, 0o700)?;
        let trial = Trial {
            task: unproven.template(),
            twin: hidden.template(),
            test: &recipe.test,
            filter: &PatchFilter::new(&built.task, &built.twin, &protect, &generated)?,
            store: shared.store,
            bubblewrap: shared.bubblewrap()?,
            machine: &shared.machine,
            control,
        };
        let evidence = solved.map(|solved| Evidence {
            patch: &solved.patch,
            changed: &changed,
            solved: solved.patched.files.template(),
            base: built.base.template(),
            twin: hidden.template(),
            control,
        });
        let proof = self.prove(&trial, recipe, evidence.as_ref())?;
        built.twin.grading = Some(Box::new(Grading {
            task,
            test: recipe.test.clone(),
            proven: solved.is_some(),
            empty: proof.empty,
            protect,
            generated,
            required: proof.required,
        }));
        Ok((key, proof.flaky))
    }
}
