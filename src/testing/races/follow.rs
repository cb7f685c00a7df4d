//! Links that are followed. Only `view` is taken, so nothing but a trail confirms the way.

use super::*;

/// `view/link` leads to `d/x`, by way of the link `current`.
fn following() -> Race {
    let mut race = Race::new();
    race.tree().write("view/plain", "old");
    race.tree().write("e/x", "other");
    symlink("d", race.tree().path("current")).unwrap();
    symlink("../current/x", race.tree().path("view/link")).unwrap();
    race.selection.symlinks = Some(Symlinks::Follow);
    race.paths.push("view");
    race
}

fn retarget(tree: &Tree, text: &str) {
    symlink(text, tree.path("../new")).unwrap();
    tree.rename("../new", "current");
}

#[test]
fn a_link_on_the_way_that_is_retargeted_and_put_back_is_busy() {
    let race = following().between(|tree| {
        retarget(&tree, "e");
        retarget(&tree, "d");
    });
    race.fails(Code::ChangedAfterCopying, &["view/link"]);
}

#[test]
fn a_directory_on_the_way_that_goes_and_comes_back_is_busy() {
    let race = following().between(|tree| {
        tree.rename("d", "../away");
        tree.rename("../away", "d");
    });
    race.fails(Code::ChangedAfterCopying, &["view/link"]);
}

#[test]
fn a_wait_takes_the_new_target() {
    let race = following().waiting().between(|tree| retarget(&tree, "e"));
    race.succeeds();
    assert_eq!(race.in_snapshot("view/link"), "other");
}

#[test]
fn a_way_that_changes_does_not_copy_the_same_target_again() {
    let race = following().waiting().between(|tree| retarget(&tree, "./d"));
    race.run().unwrap();
    assert_eq!(race.reads_of("view/link"), race.by_evidence(1, race.reads_of("view/plain")));
}

#[test]
fn a_directory_that_becomes_a_link_once_it_is_resolved_brings_in_nothing_from_outside() {
    let race = following().waiting();
    let race =
        race.at(Moment::Probed, "view/link", 1, |tree| tree.swap_for_link("d", "../outside"));
    race.fails(Code::Symlink, &["view/link"]);
}

#[test]
fn a_target_that_is_away_for_a_moment_is_waited_for() {
    let race = following().waiting().at(Moment::Pass, ".", 1, |tree| tree.rename("d/x", "../away"));
    let race = race.between(|tree| tree.write("d/new", "")).at(Moment::Pass, ".", 3, |tree| {
        tree.rename("../away", "d/x");
    });
    race.succeeds();
}

#[test]
fn a_folder_that_moves_behind_its_link_gets_the_rules_of_its_new_place() {
    let mut race = following().waiting().excluding("/moved/inner/secret");
    race.paths = vec!["current"];
    race.tree().write("d/inner/secret", "canary");
    let race = race.between(|tree| {
        tree.rename("d", "moved");
        retarget(&tree, "moved");
    });
    let captured = race.run().unwrap();
    assert!(!captured.summary.path.join("tree/current/inner/secret").exists());
}
