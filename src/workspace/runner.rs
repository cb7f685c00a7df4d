//! Runs commands in a workspace, with all that its snapshot asks for around them.

use super::Workspace;
use super::mounts::{Mounts, needs_overlay, why_no_overlay};
use super::task_places::{Held, ProvidedPlaces};
use crate::base::{Control, Result};
use crate::fs::WorkFolder;
use crate::model::MountMode;
use crate::sandbox::{
    Bubblewrap, Ended, Host, Launch, Machine, NoOverlay, Program, SandboxOptions, Subject, View,
    hints,
};
use crate::snapshot::Snapshot;

/// A sandbox that is ready but for its workspace.
pub(crate) struct Runner<'a> {
    bubblewrap: &'a Bubblewrap,
    machine: &'a Machine,
    options: &'a SandboxOptions,
    subject: Subject<'a>,
    places: Option<ProvidedPlaces<'a>>,
    host: Host,
    /// Why the mounts are copied, although an overlay is wanted.
    why_copied: Option<String>,
    control: &'a Control,
}

/// How a command ended.
pub(crate) struct Finished {
    /// `None` if its time ran out.
    pub(crate) status: Option<u8>,
    pub(crate) mount_mode: MountMode,
}

/// A sandbox that is ready to start. It holds no manifest, since it may wait for days.
pub(crate) struct Lasting {
    pub(crate) host: Host,
    pub(crate) view: View,
    pub(crate) mount_mode: MountMode,
    /// The locks and the folders that the view leads into.
    _held: (Mounts, Option<Held>, WorkFolder, Snapshot),
}

impl<'a> Runner<'a> {
    /// Refuses bad options before the workspace is touched.
    pub(crate) fn new(
        bubblewrap: &'a Bubblewrap,
        machine: &'a Machine,
        options: &'a SandboxOptions,
        subject: Subject<'a>,
        control: &'a Control,
    ) -> Result<Self> {
        let provide = |sandbox| {
            ProvidedPlaces::new(sandbox, subject, !options.copy_mounts, bubblewrap, control)
        };
        let places = subject.template.manifest.sandbox.as_deref().map(provide).transpose()?;
        let host = Host::new(machine, options, subject, places.as_ref().map(|it| &it.places))?;
        Ok(Self { bubblewrap, machine, options, subject, places, host, why_copied: None, control })
    }

    /// The mode in which `workspace` can have its mounts, as far as that is known before a run.
    pub(crate) fn choose_mount_mode(&mut self, workspace: &Workspace) -> Result<MountMode> {
        let manifest = self.subject.template.manifest;
        let wanted = self.options.mount_mode(manifest);
        if wanted == MountMode::Overlay && needs_overlay(manifest) {
            let dir = &workspace.dir;
            self.why_copied = why_no_overlay(&dir.dir, &dir.path, self.bubblewrap, self.control)?;
        }
        Ok(self.why_copied.as_ref().map_or(wanted, |_| MountMode::Copy))
    }

    /// `prepare` is called once the mounts are there, with what a person should know. It is
    /// called again if an overlay is refused, and copies are made in its place.
    pub(crate) fn run(
        &mut self,
        workspace: &mut Workspace,
        program: &Program,
        prepare: impl FnMut(&Workspace, Vec<String>) -> Result<()>,
    ) -> Result<Finished> {
        let bubblewrap = self.bubblewrap;
        let mut status = None;
        let (mounts, _) = self.launch(workspace, prepare, |launch| {
            match bubblewrap.run(launch, program)? {
                Ended::Exited(exited) => status = Some(exited),
                Ended::TimedOut => {}
                Ended::NotStarted => return Err(hints::not_run(program, launch.view, launch.host)),
                Ended::NoOverlay(reason) => return Ok(Some(reason)),
            }
            Ok(None)
        })?;
        Ok(Finished { status, mount_mode: mounts.mode })
    }

    /// Makes all that a sandbox needs in order to stay up. `prepare` is as for [`Self::run`].
    pub(crate) fn into_lasting(
        mut self,
        workspace: &mut Workspace,
        prepare: impl FnMut(&Workspace, Vec<String>) -> Result<()>,
    ) -> Result<Lasting> {
        let bubblewrap = self.bubblewrap;
        let (mounts, mut view) =
            self.launch(workspace, prepare, |launch| bubblewrap.try_out(launch, None))?;
        let own_folders = self.subject.store.work_folder(self.control)?;
        view.put_on_disk(&own_folders)?;
        let snapshot = self.subject.template.snapshot.reopen()?;
        let places = self.places.map(|places| places.held);
        Ok(Lasting {
            host: self.host,
            view,
            mount_mode: mounts.mode,
            _held: (mounts, places, own_folders, snapshot),
        })
    }

    /// Calls `start` until it does not ask for a sandbox without an overlay.
    fn launch(
        &mut self,
        workspace: &mut Workspace,
        mut prepare: impl FnMut(&Workspace, Vec<String>) -> Result<()>,
        mut start: impl FnMut(&Launch) -> Result<Option<NoOverlay>>,
    ) -> Result<(Mounts, View)> {
        let Subject { template, store, .. } = self.subject;
        let wanted = self.options.mount_mode(template.manifest);
        loop {
            let mounts =
                workspace.provide_mounts(template, store, wanted, self.why_copied.take())?;
            let host = &self.host;
            let view = host.view(|view, at| mounts.add_to(view, at));
            // A built task takes what it can get, so only a caller who asked for an overlay is told.
            let copied = mounts
                .why_copied
                .iter()
                .filter(|_| self.options.writable_mounts)
                .map(|why| format!("the mounts are copied: {why}"));
            prepare(
                workspace,
                copied.chain(hints::warnings(template.manifest, &view, host)).collect(),
            )?;
            let launch =
                Launch { view: &view, host, locked: &workspace.dir.dir, control: self.control };
            match start(&launch)? {
                Some(NoOverlay(reason)) => self.give_up_overlay(reason)?,
                None => return Ok((mounts, view)),
            }
        }
    }

    /// The store may be what cannot hold an overlay, so the home and the system are copied first.
    fn give_up_overlay(&mut self, reason: String) -> Result<()> {
        let Some(old) = self.places.as_ref().filter(|places| places.has_overlays) else {
            self.why_copied = Some(reason);
            return Ok(());
        };
        let copies = ProvidedPlaces::new(
            old.places.sandbox,
            self.subject,
            false,
            self.bubblewrap,
            self.control,
        )?;
        self.host = Host::new(self.machine, self.options, self.subject, Some(&copies.places))?;
        self.places = Some(copies);
        Ok(())
    }
}
