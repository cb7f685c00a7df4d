//! What `materialize` replaces can be brought back, and a user's repository is never replaced.

use serde_json::json;

use super::with_roots;
use crate::support::*;

#[test]
fn what_is_replaced_or_removed_is_listed_and_has_an_undo() {
    let world = with_roots(World::new());
    world.sh("mkdir -p run/a/deep; echo mine | tee run/a/deep/mine run/file run/beside");
    let before = listing(&world.path("run"));
    let said = world.sh("cp -a run other; $STILLFRAME materialize snap other 2>&1");
    assert!(said.contains("removed   a/deep/mine") && said.contains("undo sha256:"), "{said}");

    let done = world.run("materialize snap run").ok();
    let removed = json!({"path": "a/deep/mine", "change": "removed", "fields": []});
    assert!(done["changes"].as_array().unwrap().contains(&removed), "{done}");
    world.run(&format!("restore {} run", done["undo"].as_str().unwrap())).ok();
    assert_eq!(listing(&world.path("run")), before);

    assert_eq!(world.run("materialize snap run --discard").ok()["undo"], json!(null));
    assert!(!world.path("run/a/deep/mine").exists());
}

#[test]
fn a_delivery_that_only_adds_needs_no_store() {
    let world = with_roots(World::new());
    world.write("run/beside", "mine");
    let id = world.run("verify snap").ok()["id"].take();
    let run = || {
        let words = ["--json", "materialize", "snap", "run", "--id", id.as_str().unwrap()];
        world.stillframe(words).env_remove("HOME").outcome()
    };
    assert_eq!(run().ok()["undo"], json!(null));
    world.write("run/file", "mine");
    run().fails(2, "usage").saying("--discard");
    assert_eq!(world.read("run/file"), "mine");
}

#[test]
fn a_clones_history_is_never_replaced() {
    let world = World::new();
    world.sh(
        "cd src; git init -q; mkdir lib; echo 1 > lib/a; git add -A; git commit -qm one; cd ..
        git clone -q src mine; git -C mine branch unpushed; echo 2 > mine/lib/a
        git -C mine worktree add -q ../linked",
    );
    world.run("capture src lib --git head --tag g --no-sync").ok();
    let history = || world.sh("git -C mine for-each-ref; git -C mine remote; git -C linked branch");
    let before = history();
    for line in ["g mine", "g mine --discard", "g linked"] {
        let warnings = world.run(&format!("materialize {line}")).ok()["warnings"].take();
        assert!(warnings[0].as_str().unwrap().contains("a repository of its own"), "{warnings}");
    }
    world.run("restore g mine").fails(4, "output_exists").saying("--discard");
    assert_eq!((history(), &*world.read("mine/lib/a")), (before, "1\n"));

    // One that we made is replaced, with whatever was committed there.
    world.sh("$STILLFRAME materialize g made; git -C made commit -qm two --allow-empty");
    assert_eq!(world.run("materialize g made").ok()["warnings"], json!([]));
    assert_eq!(world.sh("git -C made log --format=%s"), "one\n");
}

#[test]
fn what_an_undo_cannot_bring_back_is_listed() {
    if !is_root() {
        return skip("giving a file away needs root");
    }
    let Some(world) = World::stamping().map(with_roots) else { return };
    for command in ["materialize", "restore"] {
        world.sh(
            r#"rm -rf run; mkdir -p run/z/{shared,sticky}; cd run/z; touch plain theirs marked
            chown 7 theirs; chmod 2755 shared; chmod 1777 sticky
            python3 -c 'import os; os.setxattr("marked", "user.note", b"x")'"#,
        );
        let done = world.run(&format!("{command} snap run")).ok();
        let expected = [("marked", "attributes"), ("shared", "special_mode"), ("theirs", "owner")];
        let expected =
            expected.map(|(name, reason)| json!({"path": format!("z/{name}"), "reason": reason}));
        assert_eq!(done["unsaved"], json!(expected));
        assert_eq!(done["warnings"].as_array().unwrap().len(), 3);
    }
}
