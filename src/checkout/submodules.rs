//! Finds each submodule's commit among the repositories on this machine.

use std::collections::{BTreeMap, HashMap};

use super::listing::Row;
use super::view::View;
use crate::base::{Code, Control, Error, Name, RelPath, Result, text};
use crate::fs::OutputDir;
use crate::git::objects::ObjectId;
use crate::git::repository::Repository;
use crate::git::split_at_byte;
use crate::git::tree::Mode;
use crate::model::Placed;

/// The most that `.gitmodules` may hold, and that git's listing of its settings may.
const MAX_MODULES_BYTES: u64 = 16 << 20;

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
    pub(super) fn read(view: &View, rows: &[Row]) -> Result<Self> {
        let file = Row::find(rows, &Name::literal(".gitmodules").into()).map(|at| &rows[at]);
        let has_submodules = rows.iter().any(|row| row.mode == Mode::Submodule);
        let Some(file) = file
            .filter(|file| has_submodules && matches!(file.mode, Mode::File | Mode::Executable))
        else {
            return Ok(Self::default());
        };
        let too_large = || {
            let problem = format!("has over {MAX_MODULES_BYTES} bytes of settings");
            Error::about(Code::ByteLimit, &file.path, problem).with_hint("choose another commit")
        };
        // Git would read the blob whole.
        let objects = view.look_up([&file.object].into_iter())?;
        if objects.iter().flatten().any(|blob| blob.size > MAX_MODULES_BYTES) {
            return Err(too_large());
        }
        let arguments = ["config", "-z", "--no-includes", "--list", "--blob", &file.object];
        let mut by_name: BTreeMap<Vec<u8>, Module> = BTreeMap::new();
        let (mut settings, mut room) = (view.run(&arguments, b"")?, MAX_MODULES_BYTES);
        while let Some(record) = settings.record(0)? {
            // Each record repeats the name of its section, so they can far outgrow the file.
            room = room.checked_sub(record.len() as u64).ok_or_else(too_large)?;
            let setting = record.strip_prefix(b"submodule.");
            let Some((key, value)) = setting.and_then(|s| split_at_byte(s, b'\n')) else {
                continue;
            };
            if let Some(name) = key.strip_suffix(b".path") {
                let module = by_name.entry(name.to_owned()).or_default();
                (module.name, module.path) = (RelPath::exact(name), RelPath::exact(value));
            } else if let Some(name) = key.strip_suffix(b".update") {
                by_name.entry(name.to_owned()).or_default().is_skipped = value == b"none";
            }
        }
        let by_path = by_name.into_values().filter_map(|found| Some((found.path.clone()?, found)));
        Ok(Self(by_path.collect()))
    }

    /// The submodule of `row`, which goes at `path`. Gives `None` for one that has
    /// `update = none`, since a recursive clone leaves that empty.
    pub(super) fn submodule(&self, view: &View, row: &Row, path: RelPath) -> Option<Submodule> {
        let module = self.0.get(&row.path);
        if module.is_some_and(|module| module.is_skipped) {
            return None;
        }
        let name = module.and_then(|module| module.name.as_ref());
        let places = view.repository.submodule(&row.path, name);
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
