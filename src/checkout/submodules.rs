//! Finds each submodule's commit among the repositories on this machine.

use std::collections::{BTreeMap, HashMap};

use super::listing::{self, CommitEntry};
use super::view::View;
use crate::base::{Code, Control, Error, RelPath, Result, text};
use crate::fs::OutputDir;
use crate::git::objects::ObjectId;
use crate::git::repository::Repository;
use crate::git::split_at_byte;
use crate::git::tree::Mode;

/// A submodule that is yet to be written.
pub(super) struct Submodule {
    /// From the top of the outermost repository.
    pub(super) path: RelPath,
    commit: ObjectId,
    places: Vec<Repository>,
}

impl Submodule {
    /// A view of the first place that has the commit.
    pub(super) fn open<'a>(
        &self,
        output_dir: &'a OutputDir,
        control: &'a Control,
    ) -> Result<Option<View<'a>>> {
        for place in &self.places {
            let view = View::new(place.clone(), self.commit.clone(), output_dir, control)?;
            if matches!(&view.look_up([&self.commit].iter())?[..], [Some(o)] if o.kind == b"commit")
            {
                return Ok(Some(view));
            }
        }
        Ok(None)
    }
}

/// What a commit's `.gitmodules` says, by the path of each submodule.
#[derive(Default)]
pub(super) struct Modules(HashMap<RelPath, Module>);

#[derive(Default)]
struct Module {
    /// Absent if the name would lead out of git's `modules` directory.
    name: Option<RelPath>,
    path: Option<RelPath>,
    is_skipped: bool,
}

impl Modules {
    pub(super) fn read(view: &View, rows: &[CommitEntry]) -> Result<Self> {
        if !rows.iter().any(|row| row.mode == Mode::Submodule) {
            return Ok(Self::default());
        }
        let mut by_name: BTreeMap<Vec<u8>, Module> = BTreeMap::new();
        for record in listing::settings(view, rows, ".gitmodules")? {
            let setting = record.strip_prefix(b"submodule.");
            let Some((key, value)) = setting.and_then(|s| split_at_byte(s, b'\n')) else {
                continue;
            };
            if let Some(name) = key.strip_suffix(b".path") {
                let module = by_name.entry(name.to_owned()).or_default();
                module.name = RelPath::exact(name);
                module.path = RelPath::exact(value);
            } else if let Some(name) = key.strip_suffix(b".update") {
                by_name.entry(name.to_owned()).or_default().is_skipped = value == b"none";
            }
        }
        let by_path = by_name.into_values().filter_map(|found| Some((found.path.clone()?, found)));
        Ok(Self(by_path.collect()))
    }

    pub(super) fn lists(&self, row: &CommitEntry) -> bool {
        self.0.contains_key(&row.path)
    }

    /// The submodule of `row`, which goes at `path`. Gives `None` for one that has
    /// `update = none`, since a recursive clone leaves that empty.
    pub(super) fn submodule(
        &self,
        view: &View,
        row: &CommitEntry,
        path: RelPath,
    ) -> Option<Submodule> {
        let module = self.0.get(&row.path).filter(|module| !module.is_skipped)?;
        let places = view.repository.submodule(&row.path, module.name.as_ref());
        Some(Submodule { path, commit: row.object.clone(), places })
    }
}

pub(super) fn missing(mut submodules: Vec<Submodule>) -> Error {
    submodules.sort_by(|a, b| a.path.cmp(&b.path));
    let lines = submodules.iter().map(|Submodule { path, commit, .. }| {
        format!("the submodule {path} needs commit {commit}, which is not on this machine")
    });
    Error::new(Code::MissingContent, text::listing("submodules are missing", lines))
        .with_paths(submodules.iter().map(|submodule| &submodule.path))
        .with_hint(
            "a capture fetches nothing: run `git submodule update --init --recursive` at that \
             commit first, or use --exclude",
        )
}
