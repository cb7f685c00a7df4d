//! Runs a command in a sandbox that is up, which it must take as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{self, PathBuf};

use serde::{Deserialize, Serialize};

use super::setup::{self, Setup};
use super::{Executed, Started, TIMED_OUT};
use crate::base::json::OwnedPath;
use crate::base::{Code, Control, Error, Result, text};
use crate::model::{MountMode, Workdir};
use crate::sandbox::running::{Client, stop_hint};
use crate::sandbox::{Access, Network, Program, SandboxOptions};
use crate::snapshot::{Snapshot, Trust};
use crate::store::Store;
use crate::workspace::{self, running};

/// What a server tells each client about its sandbox.
#[derive(Serialize, Deserialize)]
pub(super) struct About {
    pub(super) started: Started,
    network: Network,
    ports: BTreeSet<u16>,
    allowed: Vec<(OwnedPath, Access)>,
    /// Stands for the trust under which the snapshot was accepted.
    trust: String,
}

impl About {
    pub(super) fn new(started: Started, setup: &Setup, network: Network) -> Self {
        let allowed =
            allowed(&setup.sandbox).into_iter().map(|(path, access)| (OwnedPath(path), access));
        let ports = setup.sandbox.ports.clone();
        Self {
            started,
            network,
            ports,
            allowed: allowed.collect(),
            trust: fingerprint(&setup.trust),
        }
    }

    /// The first of the caller's options that the sandbox does not have.
    fn contradiction(&self, options: &SandboxOptions) -> Result<Option<String>> {
        let Started { mount_mode, workdir, .. } = &self.started;
        let asked_workdir = options.workdir.as_deref().map(Workdir::parse).transpose()?;
        let is_private = self.network == Network::Private;
        let flags = [
            ("--writable-mounts", options.writable_mounts && *mount_mode == MountMode::ReadOnly),
            ("--copy-mounts", options.copy_mounts && *mount_mode != MountMode::Copy),
            ("--workdir", asked_workdir.is_some_and(|asked| asked.as_path() != workdir)),
            ("--network", options.network == Some(Network::Shared) && is_private),
            ("--allow-port", !options.ports.is_subset(&self.ports)),
            (
                "--no-network",
                options.network == Some(Network::Private)
                    && !(is_private && options.ports == self.ports),
            ),
        ];
        let flag =
            flags.into_iter().find_map(|(flag, contradicts)| contradicts.then(|| flag.to_owned()));
        let mut asked = allowed(options).into_iter();
        let lacking = asked
            .find(|(path, access)| !self.allowed.contains(&(OwnedPath(path.clone()), *access)));
        Ok(flag.or(lacking.map(|(path, access)| {
            let flag = if access == Access::Writable { "--allow-write" } else { "--allow-read" };
            format!("{flag} {}", text::quote(path))
        })))
    }

    /// The manifest is read only if the caller names something else than `start` did.
    fn refuse_other_snapshot(
        &self,
        snapshot: &Snapshot,
        trust: &Trust,
        control: &Control,
    ) -> Result<()> {
        let Started { summary, dir, .. } = &self.started;
        let is_same = snapshot.filed_as == Some(summary.id) || snapshot.path() == summary.path;
        let names_no_signer = trust.signers.is_empty() && trust.allowed_signers.is_none();
        let asks_no_more = names_no_signer && trust.id.is_none_or(|id| id == summary.id);
        if is_same && (asks_no_more || fingerprint(trust) == self.trust) {
            return Ok(());
        }
        let named = snapshot.authenticate(trust, control)?;
        if named.summary.id == summary.id || named.manifest.base() == Some(summary.id) {
            return Ok(());
        }
        let problem = format!("has a sandbox for another snapshot, {}", summary.id);
        Err(Error::about(Code::WrongSnapshot, dir, problem)
            .with_hint("name that snapshot, or begin again with `start --reset`"))
    }
}

pub(super) fn run(
    client: Client,
    program: Program,
    setup: &Setup,
    snapshot: &Snapshot,
    store: &Store,
    control: &Control,
) -> Result<Executed> {
    let about: About = client.about()?;
    let dir = &about.started.dir;
    if setup.reset {
        return Err(running::in_use(dir));
    }
    about.refuse_other_snapshot(snapshot, &setup.trust, control)?;
    if let Some(flag) = about.contradiction(&setup.sandbox)? {
        return Err(Error::about(
            Code::Usage,
            dir,
            format!("has a running sandbox, which {flag} contradicts"),
        )
        .with_hint(format!("leave that flag out, or {}", stop_hint(dir))));
    }
    if setup.is_before_grading
        && let Some(record) = workspace::record_at(dir, store)?
    {
        workspace::refuse_delivered(&record, dir)?;
    }
    let status = client.run(program, &setup.sandbox, control)?;
    let Started { summary, dir, workdir, mount_mode, .. } = about.started;
    Ok(Executed {
        summary,
        hidden_id: setup::twin_of(snapshot),
        status: status.unwrap_or(TIMED_OUT),
        timed_out: status.is_none(),
        dir,
        workdir,
        restored: false,
        joined: true,
        mount_mode,
        warnings: Vec::new(),
    })
}

/// A path that is named both ways is writable.
fn allowed(options: &SandboxOptions) -> BTreeMap<PathBuf, Access> {
    let mut all = BTreeMap::new();
    for (path, access) in &options.allowed {
        let resolved = path.canonicalize().unwrap_or_else(|_| path.clone());
        let held = all.entry(resolved).or_insert(*access);
        *held = (*held).max(*access);
    }
    all
}

fn fingerprint(trust: &Trust) -> String {
    let files = [&trust.signers[..], trust.allowed_signers.as_slice()];
    let files =
        files.map(|files| files.iter().map(|file| path::absolute(file).ok()).collect::<Vec<_>>());
    format!("{:?}", (files, trust.id, trust.allow_unsigned))
}
