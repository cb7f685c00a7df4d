//! Notes what `exec` must mask in attempts on a new snapshot, and handles a source that
//! is itself a workspace.

use std::path::Path;

use super::{CaptureContext, Held, Purpose};
use crate::base::{Code, Error, RelPath, Result};
use crate::fs::paths;
use crate::model::{Manifest, Workdir};
use crate::store::{
    Destination, HiddenFiles, Maker, Mask, MaskKind, MaskList, Store, WorkspaceRecord,
};
use crate::workspace;

/// The workspace of `exec`'s that holds a capture's root.
pub(super) struct Enclosing {
    store: Store,
    record: WorkspaceRecord,
    /// The root, relative to the workspace.
    root: RelPath,
}

impl Enclosing {
    /// `root` is resolved.
    pub(super) fn find(root: &Path, stores: impl Iterator<Item = Store>) -> Result<Option<Self>> {
        for store in stores {
            for top in root.ancestors() {
                let record = match workspace::record_at(top, &store) {
                    Err(error) if error.code() == Code::NotAWorkspace => return Err(error),
                    Ok(Some(record)) if record.maker == Maker::Exec => record,
                    // A plain copy needs no store that can be read.
                    _ => continue,
                };
                let below = Path::new(".").join(root.strip_prefix(top).unwrap_or(root));
                return Ok(RelPath::parse(&below).ok().map(|root| Self { store, record, root }));
            }
        }
        Ok(None)
    }

    /// Commands saw the files at this path, and may have written it into them.
    pub(super) fn workdir(&self) -> Option<Workdir> {
        Workdir::parse(&self.record.workdir.as_ref()?.0.join(&self.root)).ok()
    }

    /// A mount point holds nothing, or only an overlay's upper layer. No command saw that.
    pub(super) fn refuse_mount_points(&self, manifest: &Manifest) -> Result<()> {
        let is_taken = |mount: &&RelPath| {
            manifest.roots.iter().filter(|root| !root.role.is_from_commit()).any(|root| {
                let source = self.root.join(root.source.borrowed());
                let target = mount.rebased(&source, &root.target);
                source.is_within(mount)
                    || target.is_some_and(|target| manifest.entry(&target).is_some())
            })
        };
        self.record.mount_points.iter().find(is_taken).map_or(Ok(()), |mount| {
            let problem =
                "is a mount point in a workspace, and does not hold the files that commands saw";
            Err(Error::about(Code::MountsChanged, mount, problem)
                .with_hint("leave it out with --exclude, or run the attempt with --copy-mounts"))
        })
    }

    pub(super) fn warning(&self) -> Option<String> {
        (self.record.hidden_files != HiddenFiles::Withheld).then(|| {
            "the workspace has had hidden files delivered, so the snapshot may hold them".to_owned()
        })
    }
}

impl CaptureContext<'_> {
    pub(super) fn note_masks(&self, held: &mut Held) -> Result<()> {
        // Without a store there is no `exec` either.
        let store = self.options.stores(&self.destination).next();
        let (Some(store), Purpose::Workspace) = (store, &self.options.purpose) else {
            return Ok(());
        };
        let own = self.masks(held)?;
        let id = held.captured.summary.id;
        let mut lists = [&own, &*self.hidden.folders].into_iter().filter(|list| !list.is_empty());
        match lists.try_for_each(|list| store.add_masks(&held.lock, id, list, self.control)) {
            // A plain copy is whole without the note, and its maker may have no use for a store.
            Err(error) if matches!(self.destination, Destination::Path(_)) => {
                held.captured
                    .warnings
                    .push(format!("exec will not know to mask the source: {error}"));
                Ok(())
            }
            noted => noted,
        }
    }

    fn masks(&self, held: &Held) -> Result<MaskList> {
        let mut places = vec![(MaskKind::Source, self.source.root.clone())];
        if let (_, Some(foreign)) = self.source.split() {
            let sources =
                foreign.assets()?.into_iter().map(|asset| foreign.root.join(asset.source));
            places.extend(sources.map(|path| (MaskKind::Source, path)));
        }
        places
            .extend(self.options.signing.key_paths().into_iter().map(|path| (MaskKind::Key, path)));
        if matches!(self.destination, Destination::Path(_)) {
            places.push((MaskKind::Snapshot, held.captured.summary.path.clone()));
        }
        let mut masks = Vec::new();
        for (kind, path) in places {
            masks.push(Mask { kind, path: paths::resolve(&path)? });
        }
        if let Some(Enclosing { store, record, .. }) = &self.enclosing
            && let Some(id) = record.snapshot
        {
            masks.extend(store.masks(id)?);
        }
        Ok(MaskList::new(masks))
    }
}
