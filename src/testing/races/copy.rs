//! Copy and close: the bytes read are the size, and nothing wrote them meanwhile.

use super::*;
use crate::base::RelPath;
use crate::fs::{Input, Reader};
use crate::model::Algorithm;

#[test]
fn write_during_the_copy_is_busy() {
    let race =
        Race::new().at(Moment::ChunkRead, "a", 1, |t| t.open("a").write_all_at(b"new", 0).unwrap());
    race.fails(Code::ChangedWhileCopying, &["a"]);
}

#[test]
fn growth_and_truncation_are_busy() {
    for size in [0, 2, 4] {
        let race =
            Race::new().at(Moment::Probed, "a", 1, move |t| t.open("a").set_len(size).unwrap());
        race.fails(Code::ChangedWhileCopying, &["a"]);
    }
}

#[test]
fn chmod_during_the_copy_is_busy() {
    let executable = fs::Permissions::from_mode(0o711);
    let race = Race::new()
        .at(Moment::Closing, "a", 1, |t| fs::set_permissions(t.path("a"), executable).unwrap());
    race.fails(Code::ChangedWhileCopying, &["a"]);
}

#[test]
fn rewrite_during_the_copy_with_its_mtime_put_back_is_busy() {
    let race = Race::new().at(Moment::Closing, "a", 1, |t| t.rewrite("a", "new"));
    race.fails(Code::ChangedAfterCopying, &["a"]);
}

/// The count alone, with no stamp to help it, on the serial and the pipelined path.
#[test]
fn a_file_that_is_not_of_its_size_gets_no_hash() {
    let race = Race::new();
    let control = Control::with_threads(NonZeroUsize::new(2).unwrap());
    for size in [0, 1, 256 << 10, (256 << 10) + 1, 5 << 20] {
        race.tree().open("a").set_len(size).unwrap();
        let file = crate::sys::Dir::open(&race.tree().0)
            .unwrap()
            .open_file(crate::base::Name::literal("a"))
            .unwrap();
        let stat = file.stat().unwrap();
        for actual in [size.saturating_sub(1), size, size + 1] {
            race.tree().open("a").set_len(actual).unwrap();
            for algorithm in [Algorithm::Sha256, Algorithm::Blake3] {
                let input = Input { file: &file, stat: &stat, path: &RelPath::root() };
                let mut reader = Reader::new(algorithm, &control);
                let expected = (actual == size).then(|| algorithm.hash(&vec![0; size as usize]));
                assert_eq!(reader.hash(input).unwrap(), expected, "{size} {actual}");
                assert_eq!(
                    reader.copy(input, &mut |_, _| Ok(())).unwrap(),
                    expected,
                    "{size} {actual}"
                );
            }
        }
    }
}

#[test]
fn file_that_cannot_fit_is_never_opened() {
    let mut race = Race::new();
    race.tree().open("a").set_len(1000).unwrap();
    race.limits.max_bytes = 999;
    assert_eq!(race.run().unwrap_err().code(), Code::ByteLimit);
    assert_eq!(race.control.seam().count(Moment::Opening, "a"), 0);
}

#[test]
fn file_that_outgrows_the_budget_before_it_is_opened_is_not_read() {
    let mut race =
        Race::new().at(Moment::Opening, "a", 1, |t| t.open("a").set_len(1 << 40).unwrap());
    race.limits.max_bytes = 1000;
    race.control.seam().at(Moment::ChunkRead, "a", 1, || panic!("it was read"));
    let capture = Capture::new(race.source()).destination(race.destination.clone());
    assert_eq!(
        capture.signing(Signing::Unsigned).run(&race.control).unwrap_err().code(),
        Code::ByteLimit
    );
}

#[test]
fn cancelling_in_the_middle_of_a_file_leaves_nothing() {
    let race = Race::new();
    race.tree().open("a").set_len(1 << 20).unwrap();
    let control = race.control.clone();
    let race = race.at(Moment::ChunkRead, "a", 1, move |_| control.cancel());
    race.fails(Code::Interrupted, &[]);
    assert_eq!(race.control.seam().count(Moment::ChunkRead, "a"), 1);
}

#[test]
fn output_that_appears_before_the_rename_is_not_replaced() {
    let race = Race::new().at(Moment::Publishing, ".", 1, |t| {
        assert!(!t.path("../snap").exists());
        fs::create_dir(t.path("../snap")).unwrap();
    });
    assert_eq!(race.run().unwrap_err().code(), Code::OutputExists);
    assert_eq!(fs::read_dir(race.tree().path("../snap")).unwrap().count(), 0);
}
