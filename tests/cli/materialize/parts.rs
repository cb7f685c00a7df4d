//! `--only`, `--touch` and `--owner`, and hidden files in a workspace that a run has written.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::*;

fn with_whole_tree() -> World {
    let world = World::new();
    world.sh(
        "cd src; mkdir -p lib/deep lib/deps/one; echo 1 | tee top lib/a lib/deep/b lib/deps/one/c
        ln -s ../../outside lib/link; touch -d 2001-01-01 top lib/a; cd ..
        $STILLFRAME capture src . --mount lib/deps -o snap --no-sync",
    );
    world
}

fn found(world: &World, directory: &str) -> String {
    world.sh(&format!("cd {directory}; find . -mindepth 1 -printf '%P\\n' | sort | xargs"))
}

#[test]
fn only_takes_any_path() {
    let world = with_whole_tree();
    let result = world.run("materialize snap one --only lib/deep/b --only lib/deps/one").ok();
    let expected = "lib lib/deep lib/deep/b lib/deps lib/deps/one lib/deps/one/c\n";
    assert_eq!((found(&world, "one"), &result["mounts"]), (expected.to_owned(), &json!([])));

    world.sh("mkdir -p two/lib; echo mine | tee two/top two/lib/stale");
    let result = world.run("materialize snap two --only lib/a --only lib").ok();
    assert_eq!(found(&world, "two"), "lib lib/a lib/deep lib/deep/b lib/deps lib/link top\n");
    assert_eq!(
        (&*world.read("two/top"), &result["mounts"][0]["target"]),
        ("mine\n", &json!("lib/deps"))
    );

    for missing in ["lib/none", "lib/link/x", "../src", "/top"] {
        let outcome = world.run(&format!("materialize snap new --only {missing}"));
        outcome.fails(2, "not_found").naming(&[missing]);
    }
    world.sh("mkdir three outside; ln -s ../outside three/lib");
    world.run("materialize snap three --only lib/a").fails(4, "symlink").naming(&["lib"]);
    assert_eq!(names(&world.path("outside")), [""; 0]);
}

#[test]
fn verify_checks_only_the_named_paths() {
    let world = with_whole_tree();
    world.sh("$STILLFRAME materialize snap run; echo 2 | tee run/top run/lib/deep/{b,new}");
    world.run("verify snap --tree run --only lib/a --only lib/deps/one").ok();
    let outcome = world.run("verify snap --tree run --only lib").fails(1, "differs");
    assert_eq!(outcome.differences(), ["modified lib/deep/b content", "added lib/deep/new"]);

    tamper(&world.path("snap/tree/lib/deps/one/c"), |path| fs::write(path, "2\n").unwrap());
    world.run("verify snap --only top --only lib/deep").ok();
    for flags in ["--only lib", "--only lib/deps/one/c", "--tree run --only lib/deps/one"] {
        world.run(&format!("verify snap {flags}")).fails(1, "differs").naming(&["lib/deps/one/c"]);
    }
    world.run("verify snap --only none").fails(2, "not_found");
}

#[test]
fn touch_makes_files_newer_than_what_was_built_before() {
    let world = with_whole_tree();
    world.sh(
        "touch built; $STILLFRAME materialize snap kept; $STILLFRAME materialize snap run --touch
        mkdir untarred; $STILLFRAME materialize snap --touch --tar - | tar -xf - -C untarred
        test kept/top -ot built; test run/top -nt built; test untarred/lib/a -nt built",
    );
}

#[test]
fn owner_gets_what_was_delivered_and_nothing_else() {
    let world = with_whole_tree();
    let members = world.sh("$STILLFRAME materialize snap --owner 70000:8 --tar - |
        tar --numeric-owner -tvf - | awk '{ print $2 }' | sort -u");
    assert_eq!(members, "70000/8\n");
    for bad in ["7", "a:b", "7:", "4294967295:1"] {
        world.run(&format!("materialize snap new --owner {bad}")).fails(2, "usage");
    }
    if !is_root() {
        return skip("only root can give files away");
    }
    world.sh("touch outside; mkdir -p old/lib; touch old/lib/own; ln outside old/lib/a");
    world.run("materialize snap new --owner 7:8").ok();
    assert_eq!(world.sh("find new -printf '%U:%G\\n' | sort -u"), "7:8\n");
    world.run("materialize snap old --owner 7:8 --only lib/a --only lib/link --only lib/deep").ok();
    let given = world.sh("find old -uid 7 -gid 8 -printf '%P\\n' | sort | xargs");
    assert_eq!(given, "lib/a lib/deep lib/deep/b lib/link\n");
    assert_eq!(world.path("outside").metadata().unwrap().uid(), 0);
}

#[test]
fn an_owner_that_cannot_be_set_delivers_nothing() {
    let world = World::unprivileged().with_sample();
    world.capture();
    world.run("materialize snap run --owner 0:0").fails(5, "permission_denied").saying("only root");
    world.assert_nothing_at("run");
}

#[test]
fn hidden_files_arrive_where_a_runner_finds_them_whatever_the_run_left() {
    for world in [World::new(), World::unprivileged()] {
        world.write("tasks.yaml", "- {id: t1, repo: src, stillframe: {hidden: [{source: tests}]}}");
        world.write("src/tests/unit/test.py", "hidden");
        world.sh("mkdir outside; echo mine > outside/test.py
            $STILLFRAME capture --tasks tasks.yaml --tag t1 --no-sync");
        let outside = listing(&world.path("outside"));
        for left in [
            "ln -s ../outside tests",
            "mkdir tests; ln -s ../../outside tests/unit",
            "mkdir -p tests/unit; ln -s ../../../outside/test.py tests/unit/",
            "mkdir -p tests/unit; ln ../outside/test.py tests/unit/",
            "mkdir -p tests/unit/test.py/x; chmod 0 tests/unit/test.py/x tests/unit/test.py",
            "mkdir -p tests/unit; chmod 0 tests/unit tests .",
            "mkdir -p tests/unit; chmod 300 tests/unit",
            "mkdir tests; mkfifo tests/unit",
        ] {
            world.sh(&format!(
                "chmod -fR u+rwx work || true; rm -rf work; mkdir work; cd work; {left}"
            ));
            world.run("materialize t1.hidden work --touch").ok();
            let readable =
                world.sh("find work -perm -400 ! -type l \\( -type f -o -perm -100 \\) | xargs");
            assert_eq!(
                readable, "work work/tests work/tests/unit work/tests/unit/test.py\n",
                "{left}"
            );
            assert_eq!(world.read("work/tests/unit/test.py"), "hidden", "{left}");
            assert_eq!(listing(&world.path("outside")), outside, "{left}");
        }
    }
}

#[test]
fn a_failed_delivery_closes_again_what_it_opened() {
    let world = with_whole_tree();
    world.sh("mkdir -p run/lib; chmod 200 run/lib");
    tamper(&world.path("snap/tree/lib/a"), |path| fs::write(path, "2\n").unwrap());
    world.run("materialize snap run --only lib/a").fails(1, "differs");
    assert_eq!(mode(&world.path("run/lib")), 0o200);
}
