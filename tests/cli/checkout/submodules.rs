//! Submodules, which come from the repositories on this machine.

use super::{assert_equals_clone, capture, in_workspace, refused, repository};
use crate::support::names;
use crate::support::{World, listing};

/// The tag `old` has `mid`, which has `mid/leaf`. At HEAD both have moved on.
fn with_submodules() -> World {
    let world = repository();
    world.sh("for name in leaf mid; do
            git init -q $name; (cd $name; echo old > file; git add -A; git commit -qm old)
        done
        git -C mid submodule -q add ../leaf; git -C mid commit -qm leaf
        cd src; git submodule -q add --name other-name ../mid; git commit -qm mid; git tag old
        git submodule -q update --init --recursive
        for name in mid/leaf mid .; do (cd $name; echo new > file; git add -A; git commit -qm new); done");
    world
}

#[test]
fn each_submodule_is_at_the_commit_that_its_parent_records() {
    let world = with_submodules();
    let before = listing(&world.path("src"));
    capture(&world, "src --ref old");
    assert_eq!(listing(&world.path("src")), before);
    assert_eq!(world.read("snap/tree/mid/leaf/file"), "old\n");
    assert_equals_clone(&world, "old");
    let script = "git fsck 2>&1; git status -s; echo 4 > version; git add -A; git status -s";
    assert_eq!(in_workspace(&world, script), "M  version\n");
}

#[test]
fn a_submodule_is_found_where_the_worktree_no_longer_has_it() {
    let world = with_submodules();
    let expected = capture(&world, "src --ref old")["id"].clone();
    world.sh("cd src; git rm -qf mid; git commit -qm gone; git worktree add -q ../linked v1");
    for root in ["src", "linked"] {
        assert_eq!(capture(&world, &format!("{root} --ref old"))["id"], expected);
    }
}

#[test]
fn a_repository_that_was_added_without_gitmodules_is_empty_as_in_a_clone() {
    let world = repository();
    world.sh("git clone -q src inner; mv inner src; cd src; git add inner 2>&1; git commit -qm 4");
    world.sh("git clone -q --recursive src clone");
    for root in ["src", "clone"] {
        assert!(super::warns(&capture(&world, &format!("{root} --checkout")), ".gitmodules lacks"));
        assert_eq!(names(&world.path("snap/tree/inner")), names(&world.path("clone/inner")));
    }
}

#[test]
fn a_missing_submodule_is_named_unless_it_is_left_out() {
    let world = with_submodules();
    world.sh("git clone -q src clone; git -C clone checkout -q old");
    refused(&world, "clone --checkout", 4, "missing_content").naming(&["mid"]);
    capture(&world, "clone --checkout --exclude /mid");
    world.sh("git -C clone submodule -q update --init");
    refused(&world, "clone --checkout", 4, "missing_content").naming(&["mid/leaf"]);
    // The repository is here, but not the commit.
    refused(&world, "clone --ref main", 4, "missing_content").naming(&["mid"]);
}

#[test]
fn a_submodule_that_clones_skip_stays_empty() {
    let world = with_submodules();
    world.sh(
        "cd src; git config -f .gitmodules submodule.other-name.update none; git commit -qam 5",
    );
    capture(&world, "src --checkout");
    assert_equals_clone(&world, "HEAD");
}

#[test]
fn a_submodules_name_cannot_lead_to_another_repository() {
    let world = with_submodules();
    world.sh("cd src; git checkout -q old; sed -i 's|other-name|../../../mid/.git|' .gitmodules
        git commit -qm 5 .gitmodules; rm -rf mid");
    refused(&world, "src --checkout", 4, "missing_content").naming(&["mid"]);
}
