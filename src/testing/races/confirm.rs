//! Confirm: after the last copy, every entry still is what it was.

use super::*;

#[test]
fn a_tree_at_rest_is_read_once() {
    let race = Race::new();
    assert_eq!(race.succeeds().evidence, race.best_evidence());
    let reads = race.reads_of("a");
    let listings = race.control.seam().count(Moment::Listed, "d");
    assert_eq!((reads, listings), (race.with_confirmation(1), 1));
}

#[test]
fn file_rewritten_while_another_is_copied_is_busy() {
    let race = Race::new().at(Moment::Probed, "d/x", 1, |t| t.write("a", "new"));
    race.fails(Code::ChangedAfterCopying, &["a"]);
}

#[test]
fn rewrite_with_restored_mtime_is_busy() {
    Race::new().between(|t| t.rewrite("a", "new")).fails(Code::ChangedAfterCopying, &["a"]);
}

#[test]
fn every_change_is_named() {
    let race = Race::new().between(|t| {
        t.write("a", "new");
        t.rename("d/x", "e/x");
    });
    race.fails(Code::ChangedAfterCopying, &["a", "d/x", "e/x"]);
}

#[test]
fn file_that_dodges_both_listings_is_caught_by_the_stamps() {
    // It is in neither directory when either is listed, but was always in one.
    let mut race = Race::new();
    race.tree().write("d/mover", "");
    for nth in [1, 2] {
        for (listed, other) in [("d", "e"), ("e", "d")] {
            race = race.at(Moment::Opening, listed, nth, move |t| {
                let _ = fs::rename(t.path(listed).join("mover"), t.path(other).join("mover"));
            });
        }
    }
    race.fails(Code::ChangedAfterCopying, &["d", "e"]);
}

#[test]
fn retargeted_link_is_busy() {
    let race = Race::new().between(|t| t.swap_for_link("l", "z"));
    symlink("a", race.tree().path("l")).unwrap();
    race.fails(Code::ChangedAfterCopying, &["l"]);
}

#[test]
fn directory_mode_is_confirmed() {
    let race = Race::new().excluding("*.log");
    let race = race
        .between(|t| fs::set_permissions(t.path("d"), fs::Permissions::from_mode(0o701)).unwrap());
    race.fails(Code::ChangedAfterCopying, &["d"]);
}

#[test]
fn a_new_hard_link_costs_only_a_second_reading() {
    let race = Race::new().between(|t| fs::hard_link(t.path("a"), t.path("../linked")).unwrap());
    assert_eq!(race.succeeds().evidence, Evidence::Reread);
    assert_eq!((race.reads_of("a"), race.reads_of("z")), race.by_evidence((2, 1), (3, 3)));
}

#[test]
fn without_proof_every_file_is_read_twice() {
    let tmpfs = Race::under("/dev/shm");
    let mut no_lease = Race::new();
    let mut reread = Race::new();
    (no_lease.stillness.no_lease, reread.stillness.reread) = (true, true);
    for race in [tmpfs, no_lease, reread] {
        assert_eq!((race.succeeds().evidence, race.reads_of("a")), (Evidence::Reread, 2));
    }
}

/// Stamps that tick every two seconds, with `path` stamped early in a tick.
fn with_coarse_stamps(path: &'static str, race: Race) -> Race {
    COARSE_STAMPS.set(true);
    race.at(Moment::Looking, path, 1, move |t| {
        // Waits for a moment, not for a race: at least a second of the tick must be left.
        while crate::sys::clock::coarse_now().seconds % 2 == 1 {
            std::thread::sleep(Duration::from_millis(10));
        }
        File::open(t.path(path)).unwrap().set_modified(std::time::SystemTime::now()).unwrap();
    })
}

#[test]
fn write_within_a_coarse_tick_is_found_by_a_second_reading() {
    let race =
        with_coarse_stamps("a", Race::new()).at(Moment::Closing, "a", 1, |t| t.rewrite("a", "new"));
    race.fails(Code::ChangedAfterCopying, &["a"]);
}

#[test]
fn directory_is_listed_only_after_its_coarse_tick() {
    let race =
        with_coarse_stamps("d", Race::new()).at(Moment::Listed, "d", 1, |t| t.write("d/new", ""));
    race.fails(Code::ChangedAfterCopying, &["d/new"]);
}

#[test]
fn quiesce_reads_nothing_and_sees_a_change_in_its_gap() {
    let quiesce = |race: &Race| Quiesce::new(race.source()).gap(Duration::ZERO).run(&race.control);
    let race = Race::new();
    assert_eq!(quiesce(&race).unwrap().totals.files, 4);
    assert_eq!(race.control.seam().count(Moment::ChunkRead, "a"), race.by_evidence(0, 2));

    let error = quiesce(&Race::new().between(|t| t.write("d/x", "new"))).unwrap_err();
    assert_eq!((error.code(), error.paths()), (Code::NotQuiescent, &[Path::new("d/x").into()][..]));
}

#[test]
fn a_cached_reading_is_not_the_first_of_two() {
    let mut race = Race::new();
    race.destination = Destination::Store(Store::new(race.tree().path("../store")).unwrap());
    race.succeeds();
    // Its ctime moves, so it is read again; that reading needs a later one too.
    race.tree().rewrite("a", "old");
    let race = race.at(Moment::Closing, "a", 1, |t| t.rewrite("a", "new"));
    assert_eq!(race.run().unwrap_err().code(), Code::ChangedAfterCopying);
}

#[test]
fn a_second_reading_sees_one_byte_anywhere_in_a_file_of_any_size() {
    for (size, at) in [(100, 99), (300 << 10, 0), (300 << 10, (300 << 10) - 1), (5 << 20, 3 << 20)]
    {
        let mut race = Race::new();
        race.control = Control::with_threads(3.try_into().unwrap());
        race = race.between(move |t| {
            let file = t.open("a");
            let mtime = file.metadata().unwrap().modified().unwrap();
            file.write_all_at(b"!", at).and_then(|()| file.set_modified(mtime)).unwrap();
        });
        race.tree().open("a").set_len(size).unwrap();
        race.fails(Code::ChangedAfterCopying, &["a"]);

        race.stillness.reread = true;
        race.succeeds();
    }
}

#[test]
fn a_stamp_in_the_future_is_no_proof_for_a_directory_or_a_link() {
    for lag in [0, 3600] {
        CLOCK_LAG.set(lag);
        let mut race = Race::new();
        fs::create_dir(race.tree().path("empty")).unwrap();
        symlink("a", race.tree().path("l")).unwrap();
        race.paths = vec!["empty", "l"];
        let expected = if lag == 0 { (Evidence::Stamps, 1) } else { (Evidence::Reread, 2) };
        let evidence = race.succeeds().evidence;
        let seam = race.control.seam();
        assert_eq!((evidence, seam.count(Moment::Listed, "empty")), expected);
        assert_eq!((evidence, seam.count(Moment::Opening, "l")), expected);
    }
}
