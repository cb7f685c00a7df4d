//! Open and probe: what is opened is what was seen, and nobody is writing it.

use super::*;

#[test]
fn file_swapped_for_another_file_is_busy() {
    let race = Race::new().at(Moment::Opening, "a", 1, |t| t.rename("../outside/x", "a"));
    race.fails(Code::ChangedWhileOpening, &["a"]);
    assert_eq!(race.reads_of("a"), 0);
}

#[test]
fn file_swapped_for_a_link_to_itself_is_not_followed() {
    let race = Race::new().at(Moment::Opening, "a", 1, |t| t.swap_for_link("a", "../gone"));
    race.fails(Code::ChangedWhileOpening, &["a"]);
}

#[test]
fn file_swapped_for_a_fifo_does_not_hang() {
    let race = Race::new().at(Moment::Opening, "a", 1, |t| {
        // ext4 gives the FIFO the file's inode number, so only its type tells.
        fs::remove_file(t.path("a")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, t.path("a"), rustix::fs::Mode::RUSR).unwrap();
    });
    race.fails(Code::ChangedWhileOpening, &["a"]);
}

#[test]
fn directory_swapped_for_a_link_is_not_entered() {
    for text in ["../outside", "../gone"] {
        let race = Race::new().at(Moment::Opening, "d", 1, |t| t.swap_for_link("d", text));
        race.fails(Code::ChangedWhileOpening, &["d"]);
        assert_eq!(race.control.seam().count(Moment::Listed, "d"), 0);
    }
}

#[test]
fn directory_swapped_for_another_is_busy() {
    let race = Race::new().at(Moment::Opening, "d", 1, |t| {
        t.rename("d", "../gone");
        t.rename("../outside", "d");
    });
    race.fails(Code::ChangedWhileOpening, &["d"]);
}

#[test]
fn link_swapped_for_another_is_busy() {
    let race = Race::new().at(Moment::Opening, "l", 1, |t| t.swap_for_link("l", "z"));
    symlink("a", race.tree().path("l")).unwrap();
    race.fails(Code::ChangedWhileOpening, &["l"]);
}

#[test]
fn file_that_vanishes_after_the_listing_is_not_skipped() {
    let race = Race::new().at(Moment::Listed, "d", 1, |t| t.rename("d/x", "../gone"));
    race.fails(Code::ChangedWhileOpening, &["d/x"]);
}

#[test]
fn writer_that_opens_just_before_us_is_busy() {
    let (keep, _kept) = std::sync::mpsc::channel();
    let race = Race::new().at(Moment::Opening, "a", 1, move |t| keep.send(t.open("a")).unwrap());
    race.fails(Code::OpenForWriting, &["a"]);
    assert_eq!(race.reads_of("a"), 0);
}

#[test]
fn the_lease_is_dropped_before_the_file_is_read() {
    use std::os::unix::fs::OpenOptionsExt;
    // Under a lease, this open would fail.
    let race = Race::new().at(Moment::Probed, "a", 1, |t| {
        OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(t.path("a")).unwrap();
    });
    race.succeeds();
}
