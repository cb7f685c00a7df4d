//! Busy entries are read last and confirmed first.

use super::*;

/// Runs `action` each time that the job looks at `z`, which itself never changes.
/// No whole pass can then succeed.
fn restless(race: Race, mut action: impl FnMut(&Tree, usize) + Send + Clone + 'static) -> Race {
    race.control.seam().skip_sleep();
    for nth in 1..=10 {
        for path in ["z", "e/y"] {
            let tree = race.tree();
            let mut action = action.clone();
            race.control.seam().at(Moment::Looking, path, nth, move || action(&tree, nth));
        }
    }
    action(&race.tree(), 0);
    race.waiting()
}

/// Captures, and returns how often the quiet `z` was looked at.
fn walks(race: &Race) -> usize {
    let capture = Capture::new(race.source()).destination(race.destination.clone());
    capture.signing(Signing::Unsigned).sync(false).run(&race.control).unwrap();
    race.control.seam().count(Moment::Looking, "z")
}

#[test]
fn files_that_change_during_every_walk_cost_one_more_walk() {
    let race = restless(Race::new(), |t, nth| {
        t.write("a", &nth.to_string());
        t.write("d/x", &nth.to_string());
    });
    assert!(walks(&race) <= 4);
    assert_eq!(race.in_snapshot("a"), race.in_snapshot("d/x"));
}

#[test]
fn so_does_a_directory_in_which_a_file_is_renamed_over_another() {
    for race in [Race::new(), Race::new().excluding("*.log"), Race::under("/dev/shm")] {
        let race = restless(race, |t, nth| {
            t.write(&format!("d/temporary-{nth}"), &nth.to_string());
            t.rename(&format!("d/temporary-{nth}"), "d/state");
        });
        assert!(walks(&race) <= 4);
        assert_eq!(race.in_snapshot("d/x"), "old");
    }
}

/// `a` is found busy in pass 2, and is confirmed in pass 3. Pass 4 is for the rest.
fn with_one_busy_file(race: Race) -> Race {
    race.waiting().between(|t| t.write("a", "1"))
}

#[test]
fn a_busy_file_may_change_once_it_is_confirmed() {
    let race = with_one_busy_file(Race::new()).at(Moment::Pass, ".", 4, |t| t.write("a", "2"));
    race.run().unwrap();
    assert_eq!(
        (race.in_snapshot("a"), race.control.seam().count(Moment::Pass, ".")),
        ("1".into(), 4)
    );
}

#[test]
fn reading_a_quiet_file_again_voids_the_confirmation_of_the_busy_ones() {
    let race = with_one_busy_file(Race::new()).at(Moment::Pass, ".", 4, |t| {
        t.write("a", "2");
        t.write("z", "2");
    });
    race.succeeds();
}

#[test]
fn busy_entries_count_towards_the_limits() {
    let mut race = Race::new().waiting().between(|t| t.write("a", "1"));
    race = race.at(Moment::Pass, ".", 3, |t| t.write("a", "too long"));
    race.limits.max_bytes = 12;
    assert_eq!(race.run().unwrap_err().code(), Code::ByteLimit);
}

#[test]
fn a_quiet_file_that_was_away_from_a_busy_directory_at_the_instant_is_noticed() {
    let race = Race::new().waiting().between(|t| t.write("d/new", ""));
    // In pass 3 another file has the name. By pass 4 the first is back, and `a` has changed.
    let race = race.at(Moment::Pass, ".", 3, |t| {
        t.rename("d/x", "../away");
        t.write("d/x", "stand-in");
        t.write("d/new", "with the stand-in");
    });
    let race = race.at(Moment::Pass, ".", 5, |t| {
        t.write("d/new", "after it");
        t.rename("../away", "d/x");
    });
    race.run().unwrap();
    assert_eq!([race.in_snapshot("d/x"), race.in_snapshot("d/new")], ["old", "after it"]);
}

#[test]
fn so_is_a_quiet_link() {
    let race = Race::new().waiting().between(|t| t.write("d/new", ""));
    symlink("old", race.tree().path("d/l")).unwrap();
    let race = race.at(Moment::Pass, ".", 3, |t| {
        t.swap_for_link("d/l", "stand-in");
        t.write("d/new", "with the stand-in");
    });
    let race = race.at(Moment::Pass, ".", 5, |t| {
        t.write("d/new", "after it");
        t.rename("../gone", "d/l");
    });
    race.succeeds();
}

#[test]
fn so_is_a_busy_directory_that_was_another_at_the_instant() {
    let race = Race::new().waiting().between(|t| {
        t.write("new", "");
        t.write("d/new", "");
    });
    let race = race.at(Moment::Pass, ".", 3, |t| {
        t.rename("d", "../away");
        t.write("d/x", "stand-in");
        t.write("d/new", "with the stand-in");
    });
    let race = race.at(Moment::Pass, ".", 5, |t| {
        t.rename("d", "../gone");
        t.rename("../away", "d");
    });
    race.succeeds();
}

#[test]
fn an_ignore_file_that_changes_while_only_busy_entries_are_visited_is_obeyed() {
    let mut race = with_one_busy_file(Race::new());
    race = race.at(Moment::Pass, ".", 3, |t| t.rewrite(".gitignore", "x\n.gitignore\n"));
    race.tree().write(".gitignore", "q\n.gitignore\n");
    race.selection.gitignore = true;
    assert_eq!(race.run().unwrap().summary.totals.files, 3);
}

#[test]
fn new_rules_reach_a_directory_in_which_everything_is_busy() {
    let mut race = Race::new().waiting().between(|t| {
        t.write("d/x", "new");
        t.write("d/new", "");
    });
    race = race.at(Moment::Pass, ".", 4, |t| t.rewrite(".gitignore", "x\n.gitignore\n"));
    race.tree().write(".gitignore", "q\n.gitignore\n");
    race.selection.gitignore = true;
    assert_eq!(race.run().unwrap().summary.totals.files, 4);
}
