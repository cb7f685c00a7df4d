//! Runs a task's setup steps, or finds their results.
//!
//! A step works on copies of the workspace, the home and the system, and leaves a snapshot of
//! each. Its key covers all that it can see of those, so tasks with equal keys share a result.

use std::collections::HashSet;
use std::path::Path;

use super::files::{Sources, overlaid, with_parents};
use super::task::TaskBuild;
use crate::base::{Code, Context, Error, RelPath, Result, text};
use crate::formats::task::Step;
use crate::fs::{Cursor, Subfolder};
use crate::grading::without_shell;
use crate::model::{Algorithm, Entry, Hash, Id, Node, Role, TaskSandbox, write_entry};
use crate::sandbox::{Access, Ended, Host, Launch, Mount, Subject, TaskPlaces, View, hints};
use crate::select::{Glob, Verdict};
use crate::snapshot::{self, OpenSnapshot};
use crate::store::BuildRecord;
use crate::workspace::{self, Opened};

/// A sandbox has its own of these, and the home is a snapshot by itself.
const NOT_OF_THE_SYSTEM: [&str; 5] = ["/proc/*", "/sys/*", "/dev/*", "/tmp/*", "/root/*"];

/// Snapshots in the store of steps.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub(super) struct State {
    pub(super) workspace: Option<Id>,
    pub(super) home: Option<Id>,
    pub(super) system: Option<Id>,
}

/// What all the steps have left.
pub(super) struct SetUp {
    pub(super) state: State,
    /// The last step's workspace.
    pub(super) result: Option<OpenSnapshot>,
    /// Its entries, with those of the base that no step saw.
    pub(super) entries: Vec<Entry>,
    pub(super) keys: Vec<Hash>,
}

impl TaskBuild<'_> {
    pub(super) fn set_up(&mut self, base: &OpenSnapshot, workdir: &Path) -> Result<SetUp> {
        let steps = &self.task.recipe.setup;
        let mut state = self
            .task
            .recipe
            .system
            .as_deref()
            .map_or(Ok(State::default()), |path| self.system(path))?;
        let mut delivered = HashSet::new();
        let mut keys = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let new = newly_seen(base, step.inputs.as_deref(), &mut delivered)?;
            let key = self.key_of(step, &new, state, workdir)?;
            let before = state;
            state = self.shared.states.get(key, || match self.recorded(key)? {
                Some(state) => Ok(state),
                None => {
                    let title = format!(
                        "setup {} of {}: {}",
                        index + 1,
                        steps.len(),
                        text::one_line(step.run.as_bytes())
                    );
                    self.announce(&title)?;
                    self.run_step(step, key, before, base, new, workdir)
                }
            })?;
            keys.push(key);
        }
        let result = self.open(state.workspace)?;
        let entries = deliver(result.as_ref(), newly_seen(base, None, &mut delivered)?);
        Ok(SetUp { state, result, entries, keys })
    }

    pub(super) fn open(&self, id: Option<Id>) -> Result<Option<OpenSnapshot>> {
        id.map(|id| self.shared.steps.store.open_trusted(id, self.shared.control)).transpose()
    }

    /// A system's `/root` is where its home starts from.
    fn system(&self, path: &Path) -> Result<State> {
        self.shared.systems.get(path.to_owned(), || {
            self.progress("capturing the system");
            let captures = &self.shared.captures;
            let system = captures.folder(path, &NOT_OF_THE_SYSTEM)?;
            if !["bin", "usr"].iter().any(|name| system.manifest.get(name).is_some()) {
                return Err(Error::about(
                    Code::InvalidTask,
                    path,
                    "is no root file system, since it has neither bin nor usr",
                )
                .with_hint(
                    "name the folder that debootstrap made, or the rootfs in one that umoci made",
                ));
            }
            let home = path.join("root");
            let has_home = home.symlink_metadata().is_ok_and(|found| found.is_dir());
            let home = has_home.then(|| captures.folder(&home, &[])).transpose()?;
            Ok(State { workspace: None, home: home.map(|home| home.id), system: Some(system.id) })
        })
    }

    fn key_of(&self, step: &Step, new: &[Entry], state: State, workdir: &Path) -> Result<Hash> {
        let encode = || -> std::io::Result<_> {
            let workdir = workdir.as_os_str().as_encoded_bytes();
            let mut bytes =
                serde_json::to_vec(&("step/1", &step.run, &self.task.recipe.env, workdir, state))?;
            new.iter()
                .try_for_each(|entry| write_entry(entry, Algorithm::Sha256, &mut bytes))
                .map(|()| bytes)
        };
        Ok(Algorithm::Sha256.hash(&encode().cannot("describe", &step.run)?))
    }

    /// The result of an earlier build, if all of it is still there and intact.
    fn recorded(&self, key: Hash) -> Result<Option<State>> {
        let control = self.shared.control;
        let record = self.shared.steps.record(key).filter(|_| !self.shared.options.rebuild);
        let Some(BuildRecord::Step { workspace, home, system }) = record else { return Ok(None) };
        for (place, id) in
            [("workspace", Some(workspace)), ("home", Some(home)), ("system", system)]
        {
            let Some(id) = id else { continue };
            let is_intact = self.shared.checked.get(id, || {
                let check = |it: OpenSnapshot| {
                    snapshot::check(&it.snapshot, &it.manifest, &RelPath::root(), true, control)
                        .map(|_| it)
                };
                let Ok(intact) = self.shared.steps.store.open_trusted(id, control).and_then(check)
                else {
                    return control.check().map(|()| false);
                };
                // It may have been built without this secret being named.
                self.shared
                    .secrets
                    .refuse_in(&intact.snapshot.tree()?, place, control)
                    .map(|()| true)
            })?;
            if !is_intact {
                return Ok(None);
            }
        }
        Ok(Some(State { workspace: Some(workspace), home: Some(home), system }))
    }

    fn run_step(
        &mut self,
        step: &Step,
        key: Hash,
        before: State,
        base: &OpenSnapshot,
        new: Vec<Entry>,
        workdir: &Path,
    ) -> Result<State> {
        let shared = self.shared;
        let control = shared.control;
        let folder = shared.store.work_folder(control)?;
        let workspace = folder.create_dir("workspace")?;
        let previous = self.open(before.workspace)?;
        Sources::new(previous.iter().chain([base]), control)
            .copy(&deliver(previous.as_ref(), new), &workspace)?;
        let copy = |name, id| {
            let copy = folder.create_dir(name)?;
            self.open(id)?.iter().try_for_each(|files| {
                Sources::new([files], control).copy(&files.manifest.entries, &copy)
            })?;
            Result::Ok(copy)
        };
        let home = copy("home", before.home)?;
        let system = before.system.map(|id| copy("system", Some(id))).transpose()?;

        let bind = |folder: &Subfolder| Mount::Bind {
            source: folder.path.clone(),
            access: Access::Writable,
        };
        let sandbox = &TaskSandbox { env: self.task.recipe.env.clone(), ..TaskSandbox::default() };
        let places = TaskPlaces { sandbox, home: bind(&home), system: system.as_ref().map(bind) };
        let subject = Subject {
            store: shared.store,
            template: base.template(),
            dir: &workspace.path,
            workdir,
        };
        let host = &Host::new(&shared.machine, &shared.setup_options, subject, Some(&places))?;
        let view = &host.view(|view, at| view.insert(at.to_owned(), bind(&workspace)));
        let mount_points = [Some(&home), system.as_ref()]
            .map(|folder| folder.map(|folder| MountPoints::missing(view, folder)));
        let launch = Launch { view, host, locked: &workspace.dir, control };
        let status = self.log.log.record(&step.run, |program| {
            match shared.bubblewrap()?.run(&launch, &program)? {
                Ended::Exited(status) => Ok(status),
                _ => Err(without_shell(hints::not_run(&program, view, host))),
            }
        })?;
        control.check()?;
        if status != 0 {
            let problem = format!("the setup command {} exited {status}", text::quote(&step.run));
            let output = self.log.log.end().to_owned();
            let hint = "it sees no variable, toolchain or setting of yours, unless --env or --allow-read passes it";
            return Err(self.log.failure(Code::SetupFailed, &problem, &output).with_hint(hint));
        }
        mount_points.iter().flatten().for_each(MountPoints::remove);

        let places =
            [("workspace", Some(&workspace)), ("home", Some(&home)), ("system", system.as_ref())];
        let mut opened = Vec::new();
        for (place, folder) in places.iter().filter_map(|(place, folder)| Some((place, (*folder)?)))
        {
            opened.push(Opened::all_in(&folder.path, control)?);
            shared.secrets.refuse_in(&folder.dir, place, control)?;
        }
        let capture =
            |folder: &Subfolder| shared.captures.folder(&folder.path, &[]).map(|files| files.id);
        let workspace = capture(&workspace)?;
        let home = capture(&home)?;
        let system = system.as_ref().map(capture).transpose()?;
        shared.steps.set_record(key, &BuildRecord::Step { workspace, home, system }, control)?;
        self.commands_run += 1;
        Ok(State { workspace: Some(workspace), home: Some(home), system })
    }
}

/// What bubblewrap makes in a folder, and so is no part of a step's result.
struct MountPoints<'a>(&'a Subfolder, Vec<RelPath>);

impl<'a> MountPoints<'a> {
    fn missing(view: &View, folder: &'a Subfolder) -> Self {
        Self(folder, view.missing_mount_points(&folder.path))
    }

    /// A directory stays if the step has put something in it.
    fn remove(&self) {
        let mut cursor = Cursor::new(&self.0.dir);
        for path in &self.1 {
            let _ = cursor
                .parent_of(path)
                .and_then(|(dir, name)| dir.remove_file(name).or_else(|_| dir.remove_dir(name)));
        }
    }
}

/// The entries of `base` that a step with these `inputs` sees, and that no earlier step has.
fn newly_seen(
    base: &OpenSnapshot,
    inputs: Option<&[RelPath]>,
    delivered: &mut HashSet<RelPath>,
) -> Result<Vec<Entry>> {
    let manifest = &base.manifest;
    let is_missing = |input: &&RelPath| {
        !input.is_root() && Glob::new(input.borrowed()).is_none() && manifest.entry(input).is_none()
    };
    if let Some(input) = inputs.into_iter().flatten().find(is_missing) {
        return Err(Error::about(
            Code::NotFound,
            input,
            "is among a step's inputs, but is not in the task's commit",
        )
        .with_hint("correct it; a glob may match nothing"));
    }
    let is_input = |path: &RelPath, input: &RelPath| {
        path.is_within(input)
            || Glob::new(input.borrowed()).is_some_and(|glob| {
                matches!(glob.judge(path.borrowed()), Verdict::Match | Verdict::Inside)
            })
    };
    let is_seen = |path: &RelPath| {
        let role = manifest
            .roots
            .iter()
            .rev()
            .find(|root| path.is_within(&root.target))
            .map(|root| root.role);
        match (inputs, role) {
            (Some(inputs), Some(Role::Checkout)) => {
                inputs.iter().any(|input| is_input(path, input))
            }
            (Some(_), Some(Role::Git)) => false,
            _ => true,
        }
    };
    let new = with_parents(&manifest.entries, |entry| {
        !delivered.contains(&entry.path) && is_seen(&entry.path)
    });
    delivered.extend(new.iter().map(|entry| entry.path.clone()));
    Ok(new)
}

/// Writes `new` over what the last step left. A step may have built from a stand-in, such as an
/// empty `main.rs`, so the file that takes its place must be newer than all that was built.
fn deliver(previous: Option<&OpenSnapshot>, mut new: Vec<Entry>) -> Vec<Entry> {
    let Some(previous) = previous.map(|previous| &previous.manifest) else { return new };
    let newest = workspace::time_after(&previous.entries);
    for entry in new.iter_mut().filter(|entry| previous.entry(&entry.path).is_some()) {
        if let Node::File(file) = &mut entry.node {
            file.mtime = Some(newest);
        }
    }
    overlaid(&previous.entries, new)
}
