//! Runs commands in a workspace, with all that its snapshot asks for around them.

use super::Workspace;
use super::mounts::{needs_overlay, why_no_overlay};
use super::task_places::ProvidedPlaces;
use crate::base::{Control, Result};
use crate::model::MountMode;
use crate::sandbox::{
    Bubblewrap, Ended, Host, Launch, Machine, Program, SandboxOptions, Subject, hints,
};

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
        mut prepare: impl FnMut(&Workspace, Vec<String>) -> Result<()>,
    ) -> Result<Finished> {
        let Subject { template, store, .. } = self.subject;
        let wanted = self.options.mount_mode(template.manifest);
        loop {
            let mounts =
                workspace.provide_mounts(template, store, wanted, self.why_copied.take())?;
            let host = &self.host;
            let view = &host.view(|view, at| mounts.add_to(view, at));
            // A built task takes what it can get, so only a caller who asked for an overlay is told.
            let copied = mounts
                .why_copied
                .iter()
                .filter(|_| self.options.writable_mounts)
                .map(|why| format!("the mounts are copied: {why}"));
            prepare(
                workspace,
                copied.chain(hints::warnings(template.manifest, view, host)).collect(),
            )?;
            let launch = Launch { view, host, locked: &workspace.dir.dir, control: self.control };
            let status = match self.bubblewrap.run(&launch, program)? {
                Ended::Exited(status) => Some(status),
                Ended::TimedOut => None,
                Ended::NotStarted => return Err(hints::not_run(program, view, host)),
                Ended::NoOverlay(reason) => {
                    self.give_up_overlay(reason)?;
                    continue;
                }
            };
            return Ok(Finished { status, mount_mode: mounts.mode });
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
