//! Each check of a capture, against a race that is forced at a seam.
//! One thread walks, so the order of events is the order of the code.
//! Nothing here may fork: the child would hold other tests' files open for writing.

use std::fs::{self, File, OpenOptions};
use std::num::NonZeroUsize;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::seam::{CLOCK_LAG, COARSE_STAMPS, Moment};
use crate::base::{Code, Control, Result};
use crate::jobs::capture::{Capture, Captured};
use crate::jobs::quiesce::Quiesce;
use crate::jobs::verify::Verify;
use crate::live::{Evidence, Source, Stillness};
use crate::model::Limits;
use crate::select::{Selection, Symlinks};
use crate::snapshot::{Signing, Snapshot, Trust};
use crate::store::{Destination, Store};
use crate::sys::{Dir, Volume};

/// `src` holds `a`, `d/x`, `e/y` and `z`; `outside` holds `x`.
struct Race {
    folder: tempfile::TempDir,
    control: Control,
    paths: Vec<&'static str>,
    selection: Selection,
    stillness: Stillness,
    limits: Limits,
    destination: Destination,
}

/// Changes the source. Paths are relative to `src`.
#[derive(Clone)]
struct Tree(PathBuf);

impl Tree {
    fn path(&self, relative: &str) -> PathBuf {
        self.0.join(relative)
    }

    fn write(&self, path: &str, content: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    fn open(&self, path: &str) -> File {
        OpenOptions::new().write(true).open(self.path(path)).unwrap()
    }

    /// Keeps the inode, the size and the mtime.
    fn rewrite(&self, path: &str, content: &str) {
        let file = self.open(path);
        let mtime = file.metadata().unwrap().modified().unwrap();
        file.write_all_at(content.as_bytes(), 0).unwrap();
        file.set_modified(mtime).unwrap();
    }

    fn chmod(&self, path: &str, mode: u32) {
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(mode)).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn swap_for_link(&self, path: &str, text: &str) {
        self.rename(path, "../gone");
        symlink(text, self.path(path)).unwrap();
    }
}

impl Race {
    fn new() -> Self {
        Self::under("/var/tmp")
    }

    fn under(parent: &str) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        let destination = Destination::Path(folder.path().join("snap"));
        let (paths, selection, stillness, limits) = Default::default();
        let control = Control::with_threads(NonZeroUsize::MIN);
        let race = Self { folder, control, paths, selection, stillness, limits, destination };
        for path in ["a", "d/x", "e/y", "z"] {
            race.tree().write(path, "old");
        }
        race.tree().write("../outside/x", "canary");
        race
    }

    fn tree(&self) -> Tree {
        Tree(self.folder.path().join("src"))
    }

    fn waiting(mut self) -> Self {
        self.stillness.wait = Duration::from_secs(60);
        self
    }

    fn excluding(mut self, glob: &str) -> Self {
        self.selection.exclude.push(glob.into());
        self
    }

    fn at(
        self,
        moment: Moment,
        path: &str,
        nth: usize,
        action: impl FnOnce(Tree) + Send + 'static,
    ) -> Self {
        let tree = self.tree();
        self.control.seam().at(moment, path, nth, move || action(tree));
        self
    }

    /// After the last copy, and before the first confirmation.
    fn between(self, action: impl FnOnce(Tree) + Send + 'static) -> Self {
        self.at(Moment::Pass, ".", 2, action)
    }

    fn source(&self) -> Source {
        let source = self.paths.iter().fold(Source::new(self.tree().0), Source::path);
        source
            .selection(self.selection.clone())
            .stillness(self.stillness.clone())
            .limits(self.limits)
    }

    #[track_caller]
    fn run(&self) -> Result<Captured> {
        let capture = Capture::new(self.source()).destination(self.destination.clone());
        let result = capture.signing(Signing::Unsigned).sync(false).run(&self.control);
        assert!(self.control.seam().is_spent(), "the race was not run: {result:?}");
        result
    }

    #[track_caller]
    fn fails(&self, code: Code, paths: &[&str]) {
        let error = self.run().unwrap_err();
        assert_eq!(
            (error.code(), error.paths()),
            (code, &paths.iter().map(PathBuf::from).collect::<Vec<_>>()[..]),
            "{error}"
        );
        let names =
            fs::read_dir(self.folder.path()).unwrap().map(|entry| entry.unwrap().file_name());
        let left: Vec<_> =
            names.filter(|name| name == "snap" || name.as_encoded_bytes()[0] == b'.').collect();
        assert!(left.is_empty(), "{left:?}");
    }

    /// Asserts that the snapshot is intact, and is the source as it is now.
    #[track_caller]
    fn succeeds(&self) -> Captured {
        let captured = self.run().unwrap();
        let snapshot = Snapshot::open(&captured.summary.path).unwrap();
        let control = Control::new();
        let verify = Verify::new().trust(Trust { allow_unsigned: true, ..Trust::default() });
        verify.run(&snapshot, &control).unwrap();
        verify.tree(self.tree().0, self.selection.clone()).run(&snapshot, &control).unwrap();
        captured
    }

    /// What a fresh file can be captured on here. Under Docker this folder is on an overlay.
    fn best_evidence(&self) -> Evidence {
        let volume = Dir::open(self.folder.path()).unwrap().volume().unwrap();
        if volume == Volume::Stamping { Evidence::Stamps } else { Evidence::Reread }
    }

    /// Picks what to expect here: without proof from stamps, each pass reads a fresh file.
    fn by_evidence<T>(&self, with_stamps: T, without: T) -> T {
        if self.best_evidence() == Evidence::Stamps { with_stamps } else { without }
    }

    /// How often a fresh file is read, if it needs `copies` and is confirmed once.
    fn with_confirmation(&self, copies: usize) -> usize {
        self.by_evidence(copies, copies + 1)
    }

    fn in_snapshot(&self, path: &str) -> String {
        fs::read_to_string(self.folder.path().join("snap/tree").join(path)).unwrap()
    }

    fn reads_of(&self, path: &str) -> usize {
        self.control.seam().count(Moment::Closing, path)
    }
}

impl Drop for Race {
    fn drop(&mut self) {
        let top = Dir::open(self.folder.path()).unwrap();
        for name in ["snap", "store"] {
            crate::fs::remove(&top, crate::base::Name::literal(name), 1).unwrap();
        }
    }
}

mod busy;
mod confirm;
mod copy;
mod follow;
mod left_out;
mod model;
mod modes;
mod open;
mod roots;
mod store;
mod wait;
