//! Scans a side that is a directory, and reads only the files that are not known.

use std::path::Path;
use std::sync::Arc;

use super::Diff;
use crate::base::{Control, RelPath, Result, text};
use crate::fs::paths;
use crate::live::{Asset, Confirmed, KnownFiles, Sink, Source};
use crate::model::{Algorithm, Entry, Limits, Manifest, Placed, Role};
use crate::select::{Selection, Symlinks};
use crate::store::KnownCache;
use crate::sys;

pub(super) struct DirectoryScan<'a> {
    pub(super) diff: &'a Diff,
    pub(super) path: &'a Path,
    pub(super) selection: Selection,
    /// These paths are not entered, and not listed.
    pub(super) left_out: &'a [RelPath],
    /// The other side, if it has a manifest. The directory is then taken for a workspace.
    pub(super) manifest: Option<&'a Manifest>,
    pub(super) cache: Option<&'a Cache<'a>>,
    pub(super) algorithm: Algorithm,
    pub(super) control: &'a Control,
}

pub(super) struct Scanned {
    pub(super) entries: Vec<Entry>,
    pub(super) paused_ms: Option<u64>,
    pub(super) warnings: Vec<String>,
}

/// What a store knows of a workspace.
pub(super) struct Cache<'a> {
    files: KnownCache<'a>,
    known: Arc<KnownFiles>,
}

impl<'a> Cache<'a> {
    /// A comparison makes no store, and writes nothing in a tree that it compares.
    pub(super) fn load(diff: &'a Diff, workspace: &Path, algorithm: Algorithm) -> Option<Self> {
        let store = diff.store.as_ref()?;
        let resolved = paths::resolve(workspace).ok()?;
        let is_apart = paths::inside(store.path(), sys::inode_at(&resolved).ok()?).is_none();
        (is_apart && store.path().is_dir()).then(|| {
            let files = KnownCache::new(store, &resolved, algorithm);
            Self { known: Arc::new(files.load()), files }
        })
    }
}

impl DirectoryScan<'_> {
    pub(super) fn run<S: Sink>(&self, sink: impl Fn() -> S + Sync) -> Result<Scanned> {
        let mut live = self.source().open(self.algorithm, self.control)?;
        self.manifest.inspect(|manifest| live.expect(&manifest.entries));
        if let Some(cache) = self.cache {
            live.knowing(Arc::clone(&cache.known));
        }
        let (entries, (paused_ms, warnings)) = live.into_entries(sink, |confirmed| {
            self.cache.inspect(|cache| self.remember(cache, confirmed));
            (confirmed.paused_ms(), self.relevant(confirmed.warnings()))
        })?;
        Ok(Scanned { entries, paused_ms, warnings })
    }

    fn remember(&self, cache: &Cache, confirmed: &Confirmed) {
        // This scan may have left out a listed file that another job will ask about.
        let listed = self.manifest.map_or(&[][..], |manifest| &manifest.entries);
        let keep = |path: &RelPath| confirmed.has(path) || Entry::find(listed, path).is_some();
        let count = confirmed.record_count() + listed.len();
        cache.files.add(&cache.known, confirmed.facts(), count, &keep);
    }

    fn source(&self) -> Source {
        let mut whole = Asset::new(RelPath::root(), RelPath::root(), Role::Copy);
        // A scan leaves out exactly the scratch paths, which no pattern can do for every name.
        whole.scratch = self.left_out.to_vec();
        whole.symlinks = Some(self.selection.symlinks.unwrap_or(Symlinks::Keep));
        Source::new(self.path)
            .with_assets(vec![whole])
            .selection(self.selection.clone())
            .stillness(self.diff.stillness.clone())
            .limits(self.diff.limits.unwrap_or(Limits::NONE))
            .without_git()
    }

    /// Drops the warnings about what we left out ourselves, and names the directory in the rest.
    fn relevant(&self, warnings: Vec<String>) -> Vec<String> {
        let left_out: Vec<_> = self.left_out.iter().map(RelPath::to_string).collect();
        let is_relevant =
            |warning: &&String| !left_out.iter().any(|path| warning.starts_with(path));
        let name = text::quote(self.path);
        warnings.iter().filter(is_relevant).map(|warning| format!("in {name}: {warning}")).collect()
    }
}
