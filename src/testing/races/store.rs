//! Captures that race with other users of their store.

use super::*;
use crate::formats::task::TaskFile;
use crate::jobs::capture::CaptureTasks;
use crate::store::{Retention, Tag};

/// A store with one unsigned snapshot of `src`, which holds the file `a`.
fn stored() -> (tempfile::TempDir, Store, Capture, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("src");
    let store = folder.path().join("store");
    std::fs::create_dir(&source).unwrap();
    std::fs::write(source.join("a"), "a").unwrap();
    let store = Store::new(store).unwrap();
    let capture = Capture::new(Source::new(source))
        .destination(Destination::Store(store.clone()))
        .signing(Signing::Unsigned)
        .sync(false);
    let path = capture.run(&Control::new()).unwrap().summary.path;
    (folder, store, capture, path)
}

fn keep_none() -> Retention {
    Retention { keep: Some(0), ..Retention::default() }
}

fn set_tag(store: &Store, path: &Path) {
    let tag: Tag = "t".parse().unwrap();
    store.tag(&tag, &Snapshot::open(path).unwrap(), &Control::new()).unwrap();
}

#[test]
fn a_snapshot_tagged_during_a_collection_stays() {
    let (_folder, store, _, path) = stored();
    let control = Control::new();
    let rival = store.clone();
    control.seam().at(Moment::Looking, ".", 1, move || set_tag(&rival, &path));
    assert_eq!(store.gc(&keep_none(), &control).unwrap().kept, 1);
    assert!(control.seam().is_spent());
}

#[test]
fn a_tag_that_moves_during_a_collection_stays() {
    let (folder, store, capture, path) = stored();
    set_tag(&store, &path);
    std::fs::write(folder.path().join("src/b"), "b").unwrap();
    let newer = capture.run(&Control::new()).unwrap().summary;
    let control = Control::new();
    let rival = store.clone();
    control.seam().at(Moment::Opening, ".", 1, move || set_tag(&rival, &newer.path));
    store.gc_tagged(&"*".parse().unwrap(), &keep_none(), &control).unwrap();
    assert_eq!(store.id_of_tag(&"t".parse().unwrap()).unwrap(), Some(newer.id));
}

#[test]
fn a_folder_that_a_rival_has_just_repaired_is_not_replaced_again() {
    let (_folder, _, capture, path) = stored();
    File::open(path.join("tree/a")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let control = Control::new();
    let rival = capture.clone();
    let repair = move || assert!(!rival.run(&Control::new()).unwrap().reused);
    control.seam().at(Moment::Opening, "manifest.json.sig", 1, repair);
    assert!(capture.run(&control).unwrap().reused && control.seam().is_spent());
}

#[test]
fn a_snapshot_captured_again_during_a_collection_stays() {
    let (_folder, store, capture, stored) = stored();
    std::fs::File::open(stored).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();

    let control = Control::new();
    control.seam().at(Moment::Looking, ".", 1, move || _ = capture.run(&Control::new()).unwrap());
    let old = Retention { older_than: Some(Duration::from_secs(60)), ..Retention::default() };
    assert_eq!(store.gc(&old, &control).unwrap().kept, 1);
    assert_eq!(store.gc(&keep_none(), &control).unwrap().removed.len(), 1);
}

#[test]
fn a_new_snapshot_is_safe_from_a_collection_until_it_has_its_tags() {
    let tasks = b"- {id: t, sandbox_copy: [a], stillframe: {hidden: [{source: b}]}}";
    for has_tasks in [false, true] {
        let (folder, store, capture, _) = stored();
        std::fs::write(folder.path().join("src/b"), "b").unwrap();
        let control = Control::new();
        let rival = store.clone();
        let capture = capture.tag("t");
        let collect = move || drop(rival.gc(&keep_none(), &Control::new()).unwrap());
        control.seam().at(Moment::Tagging, ".", 1, collect);
        if has_tasks {
            let file = TaskFile::parse(tasks, Path::new("-")).unwrap();
            let job = CaptureTasks::new(capture).root(folder.path().join("src"));
            job.run_one(&file, "t", &control).unwrap();
        } else {
            capture.run(&control).unwrap();
        }
        assert!(control.seam().is_spent());
        store.open_tag(&"t".parse().unwrap()).unwrap();
    }
}
