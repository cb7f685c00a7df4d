//! All that `exec` and `start` do before their sandbox is made.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::base::{Code, Control, Error, RelPath, Result, pool};
use crate::model::{Id, MountMode, Workdir};
use crate::sandbox::{Bubblewrap, Machine, SandboxOptions, Subject};
use crate::snapshot::{Snapshot, Summary, Template, Trust};
use crate::store::{Origin, Store};
use crate::workspace::{self, Runner, Workspace, guard, running};

/// The options that the two jobs share.
#[derive(Debug, Default)]
pub(super) struct Setup {
    pub(super) trust: Trust,
    pub(super) store: Option<Store>,
    pub(super) sandbox: SandboxOptions,
    pub(super) reset: bool,
    pub(super) stays_up: bool,
    pub(super) is_before_grading: bool,
    pub(super) listener: Listener,
}

#[derive(Default)]
pub(super) struct Listener(pub(super) Option<Box<Warn>>);

type Warn = dyn Fn(&str) + Send + Sync;

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Listener")
    }
}

/// A locked workspace that holds the attempt, and what can run commands in it.
pub(super) struct Prepared<'r, 'w> {
    pub(super) runner: Runner<'r>,
    pub(super) workspace: Workspace<'w>,
    pub(super) scratch: Vec<RelPath>,
    pub(super) summary: Summary,
    pub(super) hidden_id: Option<Id>,
    pub(super) workdir: PathBuf,
    pub(super) restored: bool,
}

impl Setup {
    pub(super) fn store(&self) -> Result<Store> {
        self.store.clone().map_or_else(Store::from_env, Ok)
    }

    /// `dir` is resolved. The manifests are freed when `job` returns.
    pub(super) fn prepare<'w, T>(
        &self,
        bubblewrap: &Bubblewrap,
        snapshot: &Snapshot,
        store: &'w Store,
        dir: &Path,
        control: &'w Control,
        job: impl FnOnce(Prepared<'_, 'w>) -> Result<T>,
    ) -> Result<T> {
        // Looking at the machine takes about as long as reading a large manifest.
        let (origin, machine) = pool::join(
            control.threads(),
            usize::MAX,
            || store.open_origin(snapshot, &self.trust, control),
            || Machine::inspect(&self.sandbox, control),
        );
        let Origin { task, checkpoint, summary } = origin?;
        let template = task.template();
        let Template { manifest, .. } = template;
        let workdir = match &self.sandbox.workdir {
            Some(path) => Workdir::parse(path)?.as_path().to_owned(),
            None => manifest.workdir().unwrap_or(dir).to_owned(),
        };
        let checkpoint = checkpoint.as_ref().map(|checkpoint| checkpoint.template());
        if self.sandbox.mount_mode(manifest) == MountMode::ReadOnly
            && let Some(mount) = checkpoint.and_then(|it| it.manifest.changed_mount(manifest))
        {
            return Err(Error::about(
                Code::MountsChanged,
                mount,
                "was changed before the checkpoint, which a read-only mount would hide",
            )
            .with_hint("add --writable-mounts"));
        }
        // Only what exists can be masked.
        store.create(control.durability())?;
        let subject = Subject { store, template, dir, workdir: &workdir };
        let mut runner = Runner::new(bubblewrap, &machine, &self.sandbox, subject, control)?;
        guard::refuse_dangerous(dir, snapshot, Some(store))?;

        if self.stays_up {
            // Only now, so that a mistyped flag does not cost the sandbox that is running.
            running::make_way(store, dir, self.reset, control)?;
        }
        let mut workspace = Workspace::claim(dir, store, self.reset, control)?;
        let restored = self.reset || workspace.is_unfilled(template.id)?;
        let mount_mode = runner.choose_mount_mode(&workspace)?;
        if restored {
            workspace.reset(template, checkpoint, mount_mode, &workdir)?;
        } else if let Some(record) = workspace.record().filter(|_| self.is_before_grading) {
            workspace::refuse_delivered(record, dir)?;
        }
        let scratch = manifest.scratch_paths();
        let state = checkpoint.and_then(Template::attempt_state);
        let hidden_id = state.map_or(twin_of(snapshot), |state| state.twin);
        job(Prepared {
            runner,
            workspace,
            scratch,
            summary,
            hidden_id,
            workdir: workdir.clone(),
            restored,
        })
    }

    /// Adds those of `new` that are not among `all`, and passes them on.
    pub(super) fn warn(&self, all: &mut Vec<String>, new: Vec<String>) -> Result<()> {
        for warning in new {
            if !all.contains(&warning) {
                self.listener.0.iter().for_each(|listener| listener(&warning));
                all.push(warning);
            }
        }
        Ok(())
    }
}

/// The twin of the tag by which `snapshot` was opened.
pub(super) fn twin_of(snapshot: &Snapshot) -> Option<Id> {
    snapshot.named_by.as_ref().and_then(|named_by| named_by.hidden)
}
