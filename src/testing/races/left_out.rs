//! Directories whose stamps move because of names that are left out.

use super::*;

fn churn(race: Race, passes: std::ops::RangeInclusive<usize>) -> Race {
    passes.fold(race, |race, nth| {
        race.at(Moment::Pass, ".", nth, move |t| t.write(&format!("d/{nth}.log"), ""))
    })
}

#[test]
fn excluded_names_may_come_and_go_in_every_pass() {
    let race = churn(Race::new().excluding("*.log"), 2..=3);
    assert_eq!(race.succeeds().summary.totals.files, 4);
}

#[test]
fn a_new_watch_moves_the_instant_so_all_is_confirmed_again() {
    let race = churn(Race::new().excluding("*.log"), 2..=2);
    race.at(Moment::Listed, "d", 2, |t| t.write("a", "new"))
        .fails(Code::ChangedAfterCopying, &["a"]);
}

#[test]
fn selected_name_that_comes_and_goes_under_a_watch_is_busy() {
    let race = churn(Race::new().excluding("*.log"), 2..=2).at(Moment::Pass, ".", 3, |t| {
        t.rename("../outside/x", "d/visitor");
        t.rename("d/visitor", "../outside/x");
    });
    race.fails(Code::ChangedAfterCopying, &["d/visitor"]);
}

#[test]
fn siblings_of_a_named_path_may_come_and_go() {
    let mut race = churn(Race::new(), 2..=3);
    race.paths = vec!["d/x"];
    assert_eq!(race.succeeds().summary.totals.files, 1);
}

#[test]
fn named_paths_whose_parents_take_turns_are_never_both_captured() {
    let mut race = Race::new();
    race.paths = vec!["d/x", "e/y"];
    race.tree().rename("e", "../e");
    for nth in 1..=3 {
        for (coming, going) in [("d", "e"), ("e", "d")] {
            race = race.at(Moment::Looking, coming, nth, move |t| {
                let _ = fs::rename(t.path(going), t.path("..").join(going));
                let _ = fs::rename(t.path("..").join(coming), t.path(coming));
            });
        }
    }
    let capture = Capture::new(race.source()).destination(race.destination.clone());
    assert!(capture.signing(Signing::Unsigned).run(&race.control).unwrap_err().code().is_busy());
}

#[test]
fn an_ignore_file_is_confirmed_even_if_it_ignores_itself() {
    let mut race = Race::new().between(|t| t.write("d/.gitignore", ".gitignore\nnothing\n"));
    race.tree().write("d/.gitignore", ".gitignore\n");
    race.selection.gitignore = true;
    race.fails(Code::ChangedAfterCopying, &["d/.gitignore"]);
}

#[test]
fn so_is_one_that_is_renamed_away_and_back_under_a_watch() {
    let mut race = churn(Race::new(), 2..=2).at(Moment::Pass, ".", 3, |t| {
        t.rename("d/.gitignore", "../away");
        t.rename("../away", "d/.gitignore");
    });
    race.tree().write("d/.gitignore", ".gitignore\n*.log\n");
    race.selection.gitignore = true;
    race.fails(Code::ChangedAfterCopying, &["d/.gitignore"]);
}
