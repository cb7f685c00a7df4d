//! Races with a writer, forced at the moment at which the undo is published.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::base::Control;
use crate::base::seam::Moment;
use crate::base::{Code, Error, Name};
use crate::jobs::capture::Capture;
use crate::jobs::restore::Restore;
use crate::live::{Source, Stillness};
use crate::snapshot::{Signing, Snapshot, Trust};
use crate::store::{Destination, Store};
use crate::sys::Dir;

/// A snapshot of `src/d`, an empty workspace, and a folder outside it.
struct Scene {
    top: PathBuf,
    snapshot: Snapshot,
}

impl Scene {
    fn new() -> Self {
        let top = tempfile::tempdir().unwrap().keep().canonicalize().unwrap();
        for folder in ["src/d", "work/d", "outside"] {
            fs::create_dir_all(top.join(folder)).unwrap();
        }
        fs::write(top.join("src/d/file"), "listed").unwrap();
        // Another test's child may hold the file open, from its fork to its exec.
        let stillness = Stillness { allow_writers: true, ..Stillness::default() };
        let source = Source::new(top.join("src")).path("d").stillness(stillness);
        let capture = Capture::new(source).signing(Signing::Unsigned).sync(false);
        capture.destination(Destination::Path(top.join("snap"))).run(&Control::new()).unwrap();
        Self { snapshot: Snapshot::open(top.join("snap")).unwrap(), top }
    }

    fn write(&self, path: &str, content: &str) {
        fs::create_dir_all(self.top.join(path).parent().unwrap()).unwrap();
        fs::write(self.top.join(path), content).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.top.join(path)).unwrap()
    }

    fn store(&self) -> Store {
        Store::new(self.top.join("store")).unwrap()
    }

    /// Restores, and calls `writer` with the top folder once the undo is complete.
    fn race(&self, writer: fn(&Path)) -> Error {
        let control = Control::new();
        let top = self.top.clone();
        control.seam().at(Moment::Publishing, ".", 1, move || writer(&top));
        let trust = Trust { allow_unsigned: true, ..Trust::default() };
        let job = Restore::new().trust(trust).store(self.store()).signing(Signing::Unsigned);
        job.run(&self.snapshot, self.top.join("work"), &control).unwrap_err()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        let parent = Dir::open(self.top.parent().unwrap()).unwrap();
        let name = Name::new(self.top.file_name().unwrap().as_encoded_bytes()).unwrap();
        let _ = crate::fs::remove(&parent, name, 1);
    }
}

#[test]
fn what_is_written_after_the_undo_is_saved_is_not_lost() {
    type Case = (&'static str, &'static str, fn(&Path));
    fn write(top: &Path, path: &str) {
        fs::write(top.join(path), "written late").unwrap();
    }
    let cases: [Case; 4] = [
        ("work/d/file", "work/d/file", |top| write(top, "work/d/file")),
        ("work/d/added", "work/d/added", |top| write(top, "work/d/added")),
        ("work/d/added/old", "work/d/added/new", |top| write(top, "work/d/added/new")),
        ("work/d/added", "work/d/file", |top| write(top, "work/d/file")),
    ];
    for (early, late, writer) in cases {
        let scene = Scene::new();
        scene.write(early, "early");
        let error = scene.race(writer);
        assert_eq!(error.code(), Code::ChangedAfterCopying, "{late}");
        assert_eq!(scene.read(late), "written late");
        let undo = scene.store().list().unwrap()[0].id;
        assert!(error.hint().unwrap().contains(&undo.to_string()));
    }
}

#[test]
fn a_directory_that_becomes_a_link_is_not_followed() {
    let scene = Scene::new();
    scene.write("work/d/file", "edited");
    scene.write("work/d/added", "added");
    scene.race(|top| {
        fs::rename(top.join("work/d"), top.join("outside/d")).unwrap();
        symlink("../outside/d", top.join("work/d")).unwrap();
    });
    assert_eq!([scene.read("outside/d/file"), scene.read("outside/d/added")], ["edited", "added"]);
}
