//! The places that a command must never see, since they hold answers or keys.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::base::{Code, Result, text};
use crate::git::family::Repositories;
use crate::snapshot::{self, Signing, Template};
use crate::store::{Maker, MaskKind, Store};
use crate::sys::{self, Inode};

/// By inode, so that a secret is also found through a bind mount.
pub(super) struct Secrets(HashMap<Inode, Secret>);

pub(super) struct Secret {
    /// Resolved.
    pub(super) path: PathBuf,
    pub(super) kind: SecretKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SecretKind {
    Store,
    Snapshot,
    Keys,
    Source,
    Repository,
    HiddenFiles,
    Workspace,
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let what = match self.kind {
            SecretKind::Store => "is a store",
            SecretKind::Snapshot => "is the snapshot",
            SecretKind::Keys => "holds a signing key",
            SecretKind::Source => "is the snapshot's source",
            SecretKind::Repository => "is where git has the source or the hidden files",
            SecretKind::HiddenFiles => "holds hidden files",
            SecretKind::Workspace => "is another workspace",
        };
        write!(f, "{} {what}, and is always masked", text::quote(&self.path))
    }
}

impl Secrets {
    /// Those that exist, for an attempt in the resolved `dir`. Every store that may know the
    /// snapshot is asked.
    pub(super) fn find(store: &Store, template: Template, dir: &Path) -> Result<Self> {
        let mut stores = vec![store.clone()];
        stores.extend(
            Store::of_snapshot(template.snapshot).into_iter().chain(Store::from_env().ok()),
        );
        stores.sort_by(|a, b| a.path().cmp(b.path()));
        stores.dedup();

        let mut secrets = Self(HashMap::new());
        let mut versioned = Vec::new();
        for other in &stores {
            secrets.add(other.path(), SecretKind::Store);
            // A store that the caller did not name may be one that we cannot read.
            let masks = match other.masks(template.id) {
                Err(error) if other != store && error.code() == Code::PermissionDenied => {
                    Vec::new()
                }
                masks => masks?,
            };
            for mask in masks {
                let kind = match mask.kind {
                    MaskKind::Source => SecretKind::Source,
                    MaskKind::HiddenFiles => SecretKind::HiddenFiles,
                    MaskKind::Key => SecretKind::Keys,
                    MaskKind::Snapshot => SecretKind::Snapshot,
                };
                secrets.add(&mask.path, kind);
                if matches!(kind, SecretKind::Source | SecretKind::HiddenFiles) {
                    versioned.push(mask.path);
                }
            }
            for (path, record) in other.workspaces() {
                if record.maker == Maker::Exec && path != dir {
                    secrets.add(&path, SecretKind::Workspace);
                }
            }
        }
        secrets.add(template.snapshot.path(), SecretKind::Snapshot);
        for path in snapshot::config_dir().into_iter().chain(Signing::Default.key_paths()) {
            secrets.add(&path, SecretKind::Keys);
        }
        let mut repositories = Repositories::default();
        for path in versioned.iter().flat_map(|folder| repositories.copies_of(folder)) {
            secrets.add(&path, SecretKind::Repository);
        }
        Ok(secrets)
    }

    fn add(&mut self, path: &Path, kind: SecretKind) {
        // If a tree was captured from `/`, masking its source would leave nothing.
        if let Some(path) = path.canonicalize().ok().filter(|path| path.parent().is_some())
            && let Ok(inode) = sys::inode_at(&path)
        {
            self.0.entry(inode).or_insert(Secret { path, kind });
        }
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.values().map(|secret| &*secret.path)
    }

    /// The innermost secret at or above a resolved path.
    pub(super) fn holding(&self, resolved: &Path) -> Option<&Secret> {
        resolved.ancestors().find_map(|above| self.0.get(&sys::inode_at(above).ok()?))
    }
}
