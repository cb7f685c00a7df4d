//! Convergence: keep what holds, copy what changed, and confirm the whole again.

use super::*;

#[test]
fn only_what_changed_is_copied_again() {
    let race = Race::new().waiting().between(|t| {
        t.write("a", "longer");
        t.write("d/new", "new");
        fs::remove_dir_all(t.path("e")).unwrap();
    });
    race.succeeds();
    let reads = ["a", "d/new", "d/x", "z"].map(|path| race.reads_of(path));
    assert_eq!(reads, race.by_evidence([2, 1, 1, 1], [3, 2, 2, 2]));
}

#[test]
fn kinds_may_change_in_every_direction() {
    let race = Race::new().waiting().between(|t| {
        fs::remove_file(t.path("a")).unwrap();
        t.write("a/inner", "new");
        fs::remove_dir_all(t.path("d")).unwrap();
        t.write("d", "new");
        t.swap_for_link("e", "z");
    });
    race.succeeds();
}

#[test]
fn a_pass_that_copies_is_not_a_confirmation() {
    let race = Race::new().waiting().between(|t| t.write("d/x", "new"));
    race.at(Moment::Probed, "d/x", 2, |t| t.write("a", "newer")).succeeds();
}

#[test]
fn retries_do_not_count_against_the_budget() {
    let mut race = Race::new().waiting();
    race.limits.max_bytes = 12;
    (2..=4)
        .fold(race, |race, nth| race.at(Moment::Pass, ".", nth, |t| t.write("a", "new")))
        .succeeds();
}

#[test]
fn a_file_counted_twice_by_a_rename_is_no_refusal() {
    let mut race = Race::new().waiting();
    (race.limits.max_bytes, race.paths) = (6, vec!["d", "e"]);
    race.at(Moment::Opening, "e", 1, |t| t.rename("d/x", "e/x")).succeeds();
}

#[test]
fn a_path_that_is_missing_for_a_moment_is_no_refusal() {
    let mut race = Race::new().waiting().between(|t| t.rename("../away", "d"));
    race.paths = vec!["d/x"];
    race.tree().rename("d", "../away");
    race.succeeds();
}

#[test]
fn a_link_that_escapes_for_a_moment_is_no_refusal() {
    let mut race = Race::new().waiting().between(|t| t.swap_for_link("l", "a"));
    race.selection.symlinks = Some(Symlinks::Contained);
    symlink("../outside", race.tree().path("l")).unwrap();
    race.succeeds();
}

#[test]
fn a_refusal_is_not_waited_out_in_a_busy_tree() {
    let mut race = Race::new().waiting().between(|t| t.write("temporary", ""));
    race.selection.symlinks = Some(Symlinks::Reject);
    symlink("a", race.tree().path("l")).unwrap();
    race.fails(Code::Symlink, &["l"]);
    assert_eq!(race.control.seam().count(Moment::Pass, "."), 2);
}
