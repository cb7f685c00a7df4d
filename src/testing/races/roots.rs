//! The matches of a glob are part of the instant, and nested roots share one staged tree.

use super::*;

/// `*/x` matches `d/x` alone, until a test adds another.
fn globbing() -> Race {
    let mut race = Race::new();
    race.paths = vec!["a", "*/x"];
    race
}

#[test]
fn a_match_that_appears_after_the_expansion_is_busy() {
    for nth in [1, 2] {
        for (written, named) in [("e/x", "e/x"), ("e/x/inside", "e/x"), ("new/x", "new/x")] {
            let race = globbing().at(Moment::Pass, ".", nth, move |h| h.write(written, "new"));
            race.fails(Code::ChangedAfterCopying, &[named]);
        }
    }
}

#[test]
fn a_match_that_vanishes_is_busy() {
    let race = globbing();
    race.tree().write("e/x", "old");
    race.between(|h| h.rename("e/x", "../x")).fails(Code::ChangedAfterCopying, &["e/x"]);
}

/// A second expansion, after the passes, would find the same matches as the first.
#[test]
fn a_match_that_is_there_only_during_the_passes_is_noticed() {
    let race = globbing().at(Moment::Pass, ".", 1, |h| h.write("e/x", "new")).at(
        Moment::Pass,
        ".",
        2,
        |h| h.rename("e/x", "../x"),
    );
    race.fails(Code::ChangedAfterCopying, &["e/x"]);
}

#[test]
fn an_entry_that_takes_the_globs_own_name_is_busy() {
    let mut race = globbing().at(Moment::Pass, ".", 1, |h| h.write("[d]/x", "new"));
    race.paths = vec!["[d]/x"];
    race.fails(Code::ChangedAfterCopying, &["d/x"]);
}

#[test]
fn a_waiting_job_starts_again_with_the_new_matches() {
    let race = globbing().waiting().between(|h| h.rename("d/x", "e/x"));
    let captured = race.succeeds();
    assert!(captured.summary.path.join("tree/e/x").exists());
    assert_eq!(captured.summary.totals.files, 2);
}

#[test]
fn files_that_match_no_glob_may_come_and_go_where_it_searches() {
    let churn = |race: Race, nth| {
        race.at(Moment::Pass, ".", nth, move |h| h.write(&format!("e/{nth}"), ""))
    };
    assert_eq!((2..=3).fold(globbing(), churn).succeeds().summary.totals.files, 2);
}

#[test]
fn a_directory_above_a_nested_root_may_vanish() {
    let race = Race::new().waiting().between(|h| h.rename("d", "../gone"));
    let source = race.source().path(".").mount("e", "d/mounted");
    let capture = Capture::new(source).destination(race.destination.clone());
    let tree =
        capture.signing(Signing::Unsigned).run(&race.control).unwrap().summary.path.join("tree");
    assert!(tree.join("d/mounted/y").exists() && !tree.join("d/x").exists());
}

/// The root from elsewhere is read first. Its old bytes must not stand beside the task's new ones.
#[test]
fn a_root_from_elsewhere_shares_the_instant_of_the_others() {
    let change_both = |tree: Tree| {
        tree.write("../outside/x", "new");
        tree.write("a", "new");
    };
    let race = Race::new().waiting().at(Moment::Closing, "z", 1, change_both);
    let mut source = race.source().path(".");
    let asset = Source::new(".").path("x").assets().unwrap().remove(0);
    source.elsewhere.push((race.tree().path("../outside"), asset));
    let capture = Capture::new(source).destination(race.destination.clone());
    capture.signing(Signing::Unsigned).run(&race.control).unwrap();
    assert!(race.control.seam().is_spent());
    assert_eq!([race.in_snapshot("a"), race.in_snapshot("x")], ["new", "new"]);
}
