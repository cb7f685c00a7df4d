//! Turns a source as it was asked for into one whose roots are plain paths: globs
//! become their matches, and each root learns which hidden files it leaves out.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::globs::kind_at;
use super::source::Hidden;
use super::{Asset, Source};
use crate::base::{Code, Context, Control, Error, RelPath, Result};
use crate::fs::paths;
use crate::git::DOT_GIT;
use crate::model::Role;
use crate::select::{HiddenPaths, Patterns, RootPlan, Symlinks};
use crate::sys::Kind;

impl Source {
    /// What a walk of this source takes. The search for new matches, if any, is last.
    pub(super) fn plans(&self, control: &Control) -> Result<Vec<Arc<RootPlan>>> {
        let source = self.expanded(control)?;
        let assets = source.assets()?;
        let roots = assets.iter().map(|asset| source.plan(asset)).chain(source.search.clone());
        Ok(roots.map(Arc::new).collect())
    }

    /// This source with plain paths for roots. Expanding it again changes nothing.
    pub(crate) fn expanded(&self, control: &Control) -> Result<Self> {
        if self.is_expanded {
            return Ok(self.clone());
        }
        let declared = self.declared()?;
        let hidden = self.hidden.indexed(control)?;
        self.refuse_long_sources(&declared)?;
        let (mut assets, search) = self.expand_globs(declared, &hidden, control)?;
        self.arrange(&mut assets)?;
        self.refuse_long_targets(&assets)?;
        for asset in &mut assets {
            control.check()?;
            asset.symlinks = Some(self.link_policy(asset));
            // A link that is followed can reach a hidden file anywhere in the root.
            let follows = asset.symlinks == Some(Symlinks::Follow);
            let reach = if follows { &RelPath::root() } else { &asset.source };
            asset.hidden = hidden.paths(&self.root, reach)?;
            if asset.hidden.covers(&asset.source) {
                let problem = "is among a task's hidden files, so no task's snapshot may hold it";
                return Err(Error::about(Code::Usage, &asset.source, problem)
                    .with_hint("keep the hidden files in a directory of their own"));
            }
        }
        let hidden = Hidden { index: Some(hidden), ..self.hidden.clone() };
        let mut expanded = self.clone().with_assets(assets);
        expanded.hidden = hidden;
        expanded.search = search;
        expanded.is_expanded = true;
        expanded.expand_foreign(control)?;
        expanded.refuse_unfit_roots()?;
        Ok(expanded)
    }

    /// The hidden sources in the whole of the root.
    pub(crate) fn hidden_paths(&self, control: &Control) -> Result<HiddenPaths> {
        self.hidden.indexed(control)?.paths(&self.root, &RelPath::root())
    }

    /// Every regular file among the hidden sources of the task file. Only a link that is
    /// named is followed.
    pub(crate) fn hidden_files(&self, control: &Control) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for hidden in self.hidden.sources.iter() {
            let assets = match Self::new(&hidden.directory).path(&hidden.source).expanded(control) {
                Err(error) if error.code() == Code::NotFound => continue,
                source => source?.assets()?,
            };
            for asset in assets {
                let top = paths::resolve(&hidden.directory.join(asset.source))?;
                add_files_in(&top, &hidden.excludes, &mut files, control)?;
            }
        }
        Ok(files)
    }

    /// Refuses, before anything is copied, roots that could not be delivered.
    fn refuse_unfit_roots(&self) -> Result<()> {
        let mut assets = self.assets()?;
        assets.retain(|asset| asset.role == Role::Merge || !asset.nested.is_empty());
        if assets.is_empty() {
            return Ok(());
        }
        let top = paths::open_dir(&self.root)?;
        let filter = self.filter_without_git()?;
        for asset in &assets {
            let follows = asset.symlinks == Some(Symlinks::Follow);
            if asset.role == Role::Merge
                && !follows
                && kind_at(&top, &asset.source)? == Some(Kind::Symlink)
            {
                let problem = "is a link, and no link below the root is followed";
                return Err(Error::about(Code::Symlink, &asset.source, problem)
                    .with_hint("name the path that it leads to"));
            }
            let plan = Arc::new(self.plan(asset));
            for inner in &asset.nested {
                let on_the_way =
                    inner.descent().filter(|step| step != inner && step.is_within(&asset.source));
                for step in on_the_way {
                    let Some(kind) = kind_at(&top, &step)?.filter(|&kind| kind != Kind::Directory)
                    else {
                        continue;
                    };
                    let scope = filter.scope_above(&top, &plan, &step)?;
                    if scope.is_some_and(|scope| filter.selects(&scope, &step, kind)) {
                        return Err(in_the_way(&step, kind, inner, asset));
                    }
                }
            }
        }
        Ok(())
    }
}

fn add_files_in(
    top: &Path,
    excludes: &Patterns,
    files: &mut Vec<PathBuf>,
    control: &Control,
) -> Result<()> {
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        control.check()?;
        let Ok(found) = path.symlink_metadata() else { continue };
        let inside = path.strip_prefix(top).unwrap_or(&path).as_os_str().as_encoded_bytes();
        if !inside.is_empty()
            && (path.ends_with(DOT_GIT) || excludes.excludes(inside, found.is_dir()) == Some(true))
        {
            continue;
        }
        if found.is_file() {
            files.push(path);
        } else if found.is_dir() {
            for entry in path.read_dir().cannot("list", &path)? {
                pending.push(entry.cannot("list", &path)?.path());
            }
        }
    }
    Ok(())
}

fn in_the_way(path: &RelPath, kind: Kind, inner: &RelPath, outer: &Asset) -> Error {
    let inner = inner.rebased(&outer.source, &outer.target).unwrap_or_default();
    let (code, what) = match kind {
        Kind::Symlink => (Code::Symlink, "a link"),
        _ => (Code::NotADirectory, "not a directory"),
    };
    Error::about(code, path, format!("is {what}, so it cannot hold the root {inner}"))
        .with_hint("exclude it, or give that root another target")
}
