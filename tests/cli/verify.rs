//! Finding every difference between a tree and its manifest.

mod damage;

use std::fs;
use std::path::Path;

use crate::support::*;

fn captured() -> World {
    let world = World::new().with_sample();
    world.capture();
    world
}

fn swap_for_link(path: &Path) {
    let twin =
        path.ancestors().find(|above| above.ends_with("snap")).unwrap().with_file_name("twin");
    fs::copy(path, &twin).unwrap();
    fs::remove_file(path).unwrap();
    symlink(twin, path);
}

fn swap_for_fifo(path: &Path) {
    fs::remove_file(path).unwrap();
    std::process::Command::new("mkfifo").arg(path).succeeds();
}

#[test]
fn each_kind_of_damage_is_found_in_each_place() {
    type Damage = fn(&Path);
    let flip: Damage = |path| {
        let mut bytes = fs::read(path).unwrap();
        bytes[1] ^= 1;
        write(path, bytes);
    };
    let kinds: [(Damage, &str, &str); 6] = [
        (flip, "modified", " content"),
        (|path| write(path, "x"), "modified", " content,size"),
        (|path| fs::remove_file(path).unwrap(), "removed", ""),
        (swap_for_link, "modified", " kind"),
        (swap_for_fifo, "modified", " kind"),
        (
            |path| fs::remove_file(path).and_then(|()| fs::create_dir(path)).unwrap(),
            "modified",
            " kind",
        ),
    ];
    for (damage, change, fields) in kinds {
        for place in ["data.txt", "bin/run"] {
            let world = captured();
            tamper(&world.path("snap/tree").join(place), damage);
            let outcome = world.run("verify snap").fails(1, "differs").naming(&[place]);
            assert_eq!(outcome.differences(), [format!("{change} {place}{fields}")]);
        }
    }
}

#[test]
fn all_differences_are_listed_in_path_order() {
    let world = captured();
    world.sh("cd snap/tree; chmod u+w . bin data.txt; mkdir empty new; touch new/f bin-x
        ln -sfn data.txt latest; chmod u+s bin/run; chmod u-w .");
    let expected = [
        "modified bin mode",
        "modified bin/run mode",
        "added bin-x",
        "modified data.txt mode",
        "added empty",
        "modified latest target",
        "added new",
        "added new/f",
    ];
    assert_eq!(world.run("verify snap").fails(1, "differs").differences(), expected);
}

#[test]
fn a_directory_swapped_for_a_link_to_its_twin_is_not_entered() {
    let world = captured();
    world.sh(
        "chmod u+w snap/tree snap/tree/bin; mv snap/tree/bin twin; ln -s ../../twin snap/tree/bin",
    );
    assert_eq!(
        world.run("verify snap").fails(1, "differs").differences(),
        ["modified bin kind", "removed bin/run"]
    );
    world.sh("chmod u+w snap; mv snap/tree away; ln -s ../away snap/tree");
    world.run("verify snap").fails(1, "differs");
}

#[test]
fn a_fifo_or_a_huge_file_beside_the_tree_is_refused_unread() {
    for (name, status, code) in
        [("manifest.json", 2, "invalid_manifest"), ("manifest.json.sig", 1, "bad_signature")]
    {
        for make in ["mkfifo", "truncate -s 1T", "ln -s /dev/zero"] {
            let world = captured();
            world.sh(&format!("cd snap; chmod u+w .; rm -f {name}; {make} {name}"));
            world.run("verify snap").fails(status, code);
        }
    }
}

#[test]
fn a_mode_that_shuts_us_out_is_a_difference() {
    let world = World::unprivileged().with_sample();
    world.capture();
    world.sh("chmod 0 snap/tree/bin snap/tree/data.txt");
    assert_eq!(
        world.run("verify snap").fails(1, "differs").differences(),
        ["modified bin mode", "modified data.txt mode"]
    );
    world.run("verify snap --ignore-modes").fails(5, "permission_denied");
}

#[test]
fn a_copy_that_lost_its_modes_points_to_the_flag() {
    let world = captured();
    world.sh("cp -a snap moved; cp -r --no-preserve=mode,timestamps snap bare");
    world.run("verify moved").ok();
    world.run("verify bare").fails(1, "differs").saying("--ignore-modes");
    world.run("verify bare --ignore-modes").ok();
    world.write("bare/tree/data.txt", "HELLO");
    world.run("verify bare --ignore-modes").fails(1, "differs").naming(&["data.txt"]);
}

#[test]
fn another_directory_is_checked_against_the_manifest() {
    let world = captured();
    world.write("src/.git/HEAD", "");
    world.run("verify snap --tree src").ok();
    world.run("verify snap --tree snap/tree").ok();
    world.sh("cd src; echo more >> data.txt; chmod -x bin/run; touch new.log");
    let expected = ["modified bin/run mode", "modified data.txt content,size", "added new.log"];
    assert_eq!(world.run("verify snap --tree src").fails(1, "differs").differences(), expected);
    world.run("verify snap --tree src --exclude *.log --exclude data.txt --ignore-modes").ok();
    world.run("verify snap --exclude data.txt").fails(2, "usage");
}

#[test]
fn an_emptied_mount_is_a_difference_under_no_mount_points() {
    let world = World::new().with_sample();
    world.run("capture src --mount bin -o snap --no-sync").ok();
    world.run("materialize snap run --copy-mounts").ok();
    world.run("verify snap --tree run --no-mount-points").ok();
    world.sh("rm run/bin/run");
    let warnings = world.run("verify snap --tree run").ok()["warnings"].to_string();
    assert!(warnings.contains("empty mount point"), "{warnings}");
    let outcome = world.run("verify snap --tree run --no-mount-points").fails(1, "differs");
    assert_eq!(outcome.saying("into a new directory").differences(), ["removed bin/run"]);
    world.run("verify snap --no-mount-points").fails(2, "usage");
}

#[test]
fn what_is_not_a_snapshot_is_told_apart_from_what_is_missing() {
    let world = captured();
    world.run("verify nothing").fails(2, "not_found");
    world.run("verify src").fails(4, "not_a_snapshot");
    world.run("verify snap/manifest.json").fails(2, "not_a_directory");
}
