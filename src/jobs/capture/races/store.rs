//! Captures that race with other users of their store.

use super::*;
use crate::store::Retention;

#[test]
fn a_snapshot_captured_again_during_a_collection_stays() {
    let folder = tempfile::tempdir().unwrap();
    let (source, store) = (folder.path().join("src"), folder.path().join("store"));
    std::fs::create_dir(&source).unwrap();
    let store = Store::new(store).unwrap();
    let capture = Capture::new(Source::new(source))
        .destination(Destination::Store(store.clone()))
        .signing(Signing::Unsigned)
        .sync(false);
    let stored = capture.run(&Control::new()).unwrap().summary.path;
    std::fs::File::open(stored).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();

    let control = Control::new();
    control.seam().at(Moment::Looking, ".", 1, move || _ = capture.run(&Control::new()).unwrap());
    let old = Retention { older_than: Some(Duration::from_secs(60)), ..Retention::default() };
    assert_eq!(store.gc(&old, &control).unwrap().kept, 1);
    let none = Retention { keep: Some(0), ..Retention::default() };
    assert_eq!(store.gc(&none, &control).unwrap().removed.len(), 1);
}
