//! Publishes a proven task: what it needs first, then its twin and itself, and its tags last.

use super::BuiltTask;
use super::files::Sources;
use super::task::{TaskBuild, Unpublished};
use crate::base::{Context, Result};
use crate::fs::paths;
use crate::snapshot::{Key, OpenSnapshot, Signer, Summary};
use crate::store::{Hold, Mask, MaskKind, MaskList, Tag};

impl TaskBuild<'_> {
    pub(super) fn publish<'n>(
        &self,
        built: Unpublished,
        needs: impl Iterator<Item = &'n OpenSnapshot>,
        tags: &[Tag],
    ) -> Result<BuiltTask> {
        let shared = self.shared;
        let control = shared.control;
        let store = shared.store;
        let signer = || shared.key.as_ref().map_or(Signer::Nobody, Signer::Key);
        // Each stays open, and so out of any collection's reach, until the task names it.
        let mut needed = Vec::new();
        for files in needs {
            let store_it = || {
                Sources::new([files], control).store(
                    files.manifest.clone(),
                    store,
                    signer(),
                    mode_of([built.base, files])?,
                )
            };
            needed.push(
                shared
                    .published
                    .get(files.id, || store_it().map(|(stored, _)| Hold::on(&stored.snapshot)))?,
            );
        }
        let grading = built.twin.grading.as_ref();
        let proven = grading.is_some_and(|grading| grading.proven);
        let required = grading
            .iter()
            .flat_map(|grading| &grading.required)
            .map(|test| test.id.clone())
            .collect();
        let twin_mode = mode_of(built.twin_files.snapshots.iter().copied())?;
        let (twin, _) = built.twin_files.store(built.twin, store, signer(), twin_mode)?;
        let (task, reused) =
            built.task_files.store(built.task, store, signer(), mode_of([built.base])?)?;
        store.add_masks(&task.snapshot, task.id, &self.masks(built.base)?, control)?;
        let mut warnings = Vec::new();
        for tag in tags {
            warnings.extend(
                store.tag_synced(tag, &task.snapshot, Some(&twin.snapshot), control)?.warnings,
            );
        }
        let summary = |it: &OpenSnapshot| {
            Summary::new(
                &it.manifest,
                it.id,
                it.snapshot.path().to_owned(),
                shared.key.as_ref().map(Key::fingerprint),
            )
        };
        Ok(BuiltTask {
            summary: summary(&task),
            hidden: summary(&twin),
            needs: task.manifest.needs(),
            workdir: task.manifest.workdir().map(Into::into).unwrap_or_default(),
            tags: tags.to_owned(),
            reused,
            commands_run: self.commands_run,
            proven,
            required,
            flaky: Vec::new(),
            warnings,
            _holds: [Hold::on(&task.snapshot), Hold::on(&twin.snapshot)],
        })
    }

    /// What the task's attempts must not see: all that its base's must not, its patches, and
    /// the file that names them.
    pub(super) fn masks(&self, base: &OpenSnapshot) -> Result<MaskList> {
        let mut masks = self.shared.steps.store.masks(base.id)?;
        let files = self
            .task
            .recipe
            .patch_files()
            .chain(&self.source.task_file)
            .map(|path| (MaskKind::HiddenFiles, path.clone()));
        let keys =
            self.shared.options.signing.key_paths().into_iter().map(|path| (MaskKind::Key, path));
        for (kind, path) in files.chain(keys) {
            masks.push(Mask { kind, path: paths::resolve(&path)? });
        }
        Ok(MaskList::new(masks))
    }
}

/// A snapshot's folder is no more open than that of any snapshot that it was made from.
fn mode_of<'a>(sources: impl IntoIterator<Item = &'a OpenSnapshot>) -> Result<u32> {
    sources.into_iter().try_fold(0o777, |mode, OpenSnapshot { snapshot, .. }| {
        Ok(mode & snapshot.dir.stat().cannot("stat", snapshot.path())?.identity.permissions())
    })
}
