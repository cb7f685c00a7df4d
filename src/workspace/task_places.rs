//! Gives one sandbox a built task's home and system, under overlays or as copies.
//! What commands change there goes with that sandbox.

use super::layer::MountFiles;
use super::mounts::why_no_overlay;
use crate::base::{Control, Result};
use crate::fs::WorkFolder;
use crate::model::{Id, TaskSandbox};
use crate::sandbox::{Access, Bubblewrap, Mount, Subject, TaskPlaces};
use crate::snapshot::Snapshot;
use crate::store::Layer;

/// The places, and the locks and the folder that must outlast the sandbox.
pub(super) struct ProvidedPlaces<'a> {
    pub(super) places: TaskPlaces<'a>,
    pub(super) has_overlays: bool,
    pub(super) held: Held,
}

#[derive(Default)]
pub(super) struct Held {
    snapshots: Vec<Snapshot>,
    layers: Vec<Layer>,
    folder: Option<WorkFolder>,
}

impl<'a> ProvidedPlaces<'a> {
    /// Makes copies if `may_overlay` is false, or if no overlay can be had.
    pub(super) fn new(
        sandbox: &'a TaskSandbox,
        subject: Subject,
        may_overlay: bool,
        bubblewrap: &Bubblewrap,
        control: &Control,
    ) -> Result<Self> {
        let mut places = TaskPlaces { sandbox, home: Mount::Private, system: None };
        let mut held = Held::default();
        if sandbox.needs().next().is_none() {
            return Ok(Self { places, has_overlays: false, held });
        }
        let store = subject.store;
        let folder = store.work_folder(control)?;
        let has_overlays = may_overlay
            && why_no_overlay(&folder.dir, &folder.path(), bubblewrap, control)?.is_none();
        let mut provide = |name: &str, id: Id| -> Result<Mount> {
            let needed = store.open_needed(subject.template.snapshot, id, control)?;
            let roots = &needed.manifest.roots.iter().collect::<Vec<_>>();
            let files = MountFiles { template: needed.template(), roots, store, control };
            let own = folder.create_dir(name)?;
            let mount = if has_overlays {
                let layer = files.layer()?;
                let lower = layer.tree_path();
                held.layers.push(layer);
                let work = folder.create_dir(&format!("{name}.work"))?.path;
                Mount::Overlay { lower, upper: own.path, work }
            } else {
                files.copy(&own.dir, &own.path, own.umask)?;
                Mount::Bind { source: own.path, access: Access::Writable }
            };
            held.snapshots.push(needed.snapshot);
            Ok(mount)
        };
        places.system = sandbox.system.map(|id| provide("system", id)).transpose()?;
        if let Some(id) = sandbox.home {
            places.home = provide("home", id)?;
        }
        held.folder = Some(folder);
        Ok(Self { places, has_overlays, held })
    }
}
