//! The parts of a snapshot that `--only` names.

use std::path::{Path, PathBuf};

use crate::base::{Code, Error, RelPath, Result, text};
use crate::model::{Manifest, Placed, Root};

/// What one root has at a path and below it.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    manifest: &'a Manifest,
    /// The root's target, or a path inside it.
    pub(super) path: &'a RelPath,
    /// The innermost root that holds `path`.
    pub(super) root: &'a Root,
}

/// The paths that were asked for, in order and none inside another. If none was, that is `.`.
pub(super) fn paths(manifest: &Manifest, asked: &[PathBuf]) -> Result<Vec<RelPath>> {
    let mut paths = asked.iter().map(|path| listed(manifest, path)).collect::<Result<Vec<_>>>()?;
    paths.extend(asked.is_empty().then(RelPath::root));
    paths.sort();
    paths.dedup_by(|later, kept| later.is_within(kept));
    Ok(paths)
}

fn listed(manifest: &Manifest, asked: &Path) -> Result<RelPath> {
    let path = RelPath::parse(asked).ok();
    path.filter(|path| path.is_root() || manifest.entry(path).is_some()).ok_or_else(|| {
        let roots = manifest.roots.iter().take(text::SCREENFUL);
        let targets: Vec<_> = roots.map(|root| root.target.to_string()).collect();
        let hint = match targets.is_empty() {
            true => "drop --only: the snapshot is empty".to_owned(),
            false => format!("name a path from its top; its roots are {}", targets.join(", ")),
        };
        Error::about(Code::NotFound, asked, "is not in this snapshot").with_hint(hint)
    })
}

impl<'a> Piece<'a> {
    /// The outermost pieces at `paths`. A directory that only leads to roots gives those roots.
    pub(super) fn at(manifest: &'a Manifest, paths: &[RelPath]) -> Vec<Self> {
        let roots = &manifest.roots;
        let mut pieces = Vec::new();
        for path in paths {
            let above = [RelPath::root()].into_iter().chain(path.descent());
            let holder = above.filter_map(|step| Root::find(roots, &step)).last();
            match holder.map(|at| &roots[at]) {
                Some(root) => {
                    let path = manifest.entry(path).map_or(&root.target, |entry| &entry.path);
                    pieces.push(Self { manifest, path, root });
                }
                None => pieces.extend(
                    Root::children(roots, Root::span(roots, path))
                        .map(|at| Self::whole(manifest, &roots[at])),
                ),
            }
        }
        pieces
    }

    fn whole(manifest: &'a Manifest, root: &'a Root) -> Self {
        Self { manifest, path: &root.target, root }
    }

    pub(super) fn is_whole(self) -> bool {
        *self.path == self.root.target
    }

    /// The roots inside this piece, at any depth.
    fn inner_roots(self) -> &'a [Root] {
        let roots = &self.manifest.roots;
        &roots[Root::span(roots, self.path)][usize::from(self.is_whole())..]
    }

    /// The roots that lie inside this piece, and inside no other root there.
    pub(super) fn nested(self) -> impl Iterator<Item = Self> {
        let roots = self.inner_roots();
        Root::children(roots, 0..roots.len()).map(move |at| Self::whole(self.manifest, &roots[at]))
    }

    /// This piece, and then every root inside it.
    pub(super) fn with_inner(self) -> impl Iterator<Item = Self> {
        let inner = self.inner_roots().iter().map(move |root| Self::whole(self.manifest, root));
        [self].into_iter().chain(inner)
    }
}
