//! Each run gets exactly the snapshot's roots, or its folder stays as it was.

mod parts;
mod sandbox;
mod undo;
mod volumes;

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::*;

/// `snap` holds the roots `a/deep`, `file` and `z`, the last with a read-only directory.
fn with_roots(world: World) -> World {
    world.sh("umask 022; cd src; mkdir -p a/deep/sub z/locked; echo one > a/deep/sub/one
        echo file > file; echo two > z/locked/two; ln -s ../file z/link; chmod 555 z/locked");
    world.run("capture src a/deep file z -o snap --no-sync").ok();
    world
}

/// `snap` holds the example task, with one mount.
fn with_task() -> World {
    let world = crate::tasks::workspace();
    world.run("capture --tasks task.json --task fix-parser -o snap --no-sync").ok();
    world
}

#[test]
fn modes_and_mtimes_are_the_sources_under_any_umask() {
    let world = World::unprivileged().with_sample();
    world.sh("cd src; mkdir -p empty locked; echo x > locked/x; touch -d 1960-01-01 locked/x
        chmod 400 locked/x; chmod 500 locked; chmod 666 data.txt; chmod 777 empty");
    let digest = world.capture()["digest"].take();
    for (umask, dest) in [("077", "new/run"), ("000", "empty"), ("777", "odd")] {
        world.sh(&format!("mkdir -p empty; umask {umask}; $STILLFRAME materialize snap {dest}"));
        assert_eq!(listing(&world.path(dest)), listing(&world.path("src")));
        assert_eq!(world.run(&format!("capture {dest} --no-sync")).ok()["digest"], digest);
        world.run(&format!("verify snap --tree {dest}")).ok();
    }
    world.assert_no_staging();
}

#[test]
fn a_runs_write_reaches_neither_the_snapshot_nor_another_run() {
    let world = with_roots(World::new());
    world.sh("for run in one two; do $STILLFRAME materialize snap $run; done; echo x >> one/file");
    assert_eq!(world.path("two/file").metadata().unwrap().nlink(), 1);
    world.run("verify snap").ok();
    world.run("verify snap --tree two").ok();
    world.run("verify snap --tree one").fails(1, "differs").naming(&["file"]);
}

#[test]
fn each_root_replaces_its_target_exactly_and_all_else_stays() {
    for clone in [
        "mkdir -p a/deep/stale z/locked/two; touch a/deep/{sub,stale/x} file; chmod -R a-w a z .",
        "mkdir -p file/child; touch a z; chmod 0 file/child",
        "mkdir a; ln -s ../../outside a/deep; ln -s ../outside/kept file; ln -s nowhere z",
        "mkdir -p a/deep z; ln -s ../../../outside a/deep/sub; ln ../outside/kept file",
    ] {
        let world = with_roots(World::unprivileged());
        world.write("outside/kept", "kept");
        world.sh(&format!("mkdir -p run/.git; cd run; echo mine > .git/HEAD; {clone}"));
        let (outside, top) = (listing(&world.path("outside")), mode(&world.path("run")));
        assert_eq!(world.run("materialize snap run").ok()["warnings"], json!([]));
        for root in ["a/deep", "z"] {
            assert_eq!(
                listing(&world.path("run").join(root)),
                listing(&world.path("src").join(root))
            );
        }
        world.run("verify snap --tree run").ok();
        assert_eq!(world.read("run/.git/HEAD"), "mine\n");
        assert_eq!((listing(&world.path("outside")), mode(&world.path("run"))), (outside, top));
        world.assert_no_staging();
    }
}

#[test]
fn a_link_above_a_target_is_refused() {
    let world = with_roots(World::new());
    world.sh("mkdir -p run outside/deep; ln -s ../outside run/a; touch run/file outside/deep/kept");
    let before = listing(&world.path(""));
    world.run("materialize snap run").fails(4, "symlink").naming(&["a"]);
    assert_eq!(listing(&world.path("")), before);
}

#[test]
fn a_whole_directory_needs_a_new_or_empty_destination() {
    let world = World::new().with_sample();
    world.capture();
    world.write("run/.hidden", "mine");
    world.run("materialize snap run").fails(4, "output_exists");
    world.run("materialize snap run/.hidden").fails(2, "not_a_directory");
    assert_eq!(names(&world.path("run")), [".hidden"]);
}

#[test]
fn a_destination_inside_or_around_the_snapshot_is_refused() {
    let world = with_roots(World::new());
    symlink("snap/tree", &world.path("alias"));
    world.run("capture src -o other --no-sync").ok();
    let before = listing(&world.path(""));
    for dest in
        ["snap", "snap/tree/new/run", "alias/z", ".", "src/..", "other/tree", "--tar snap/x.tar"]
    {
        world.run(&format!("materialize snap {dest}")).fails(4, "output_inside_source");
    }
    assert_eq!(listing(&world.path("")), before);
}

#[test]
fn trust_is_checked_before_anything_is_made() {
    let world = World::new().with_sample();
    let id = world.run("capture src -o snap --unsigned --no-sync").ok()["id"].take();
    world.run("materialize snap new/run").fails(1, "unsigned");
    world.run("materialize snap --tar new").fails(1, "unsigned");
    world.assert_nothing_at("new");
    world.run(&format!("materialize snap run --id {}", id.as_str().unwrap())).ok();
}

#[test]
fn damage_is_never_handed_out() {
    let world = World::new();
    // Ahead of the damage in an archive, and more than any buffer holds back.
    world.write("src/a/deep/large", vec![1; 4 << 20]);
    let world = with_roots(world);
    for (path, content) in [("file", "FILE\n"), ("z/locked/two", "TWO\n")] {
        tamper(&world.path("snap/tree").join(path), |path| write(path, content));
    }
    world.write("run/a/deep/mine", "mine");
    let before = listing(&world.path(""));
    for dest in ["run", "new/run"] {
        let outcome = world.run(&format!("materialize snap {dest}")).fails(1, "differs");
        outcome.naming(&["file", "z/locked/two"]);
    }
    world.run("materialize snap --tar x.tar").fails(1, "differs");
    let piped = world.stillframe(["materialize", "snap", "--tar", "-"]).output().unwrap();
    assert_eq!((piped.status.code(), piped.stdout.len()), (Some(1), 0));
    assert_eq!(listing(&world.path("")), before);
}

#[test]
fn mounts_get_an_empty_mount_point_or_a_copy() {
    let world = with_task();
    world.write("run/node_modules/stale", "");
    let mount = json!({
        "source": world.path("snap/tree/node_modules"),
        "target": "node_modules",
        "scratch": ["node_modules/.vite-temp"],
    });
    assert_eq!(world.run("materialize snap run").ok()["mounts"], json!([mount]));
    assert!(names(&world.path("run/node_modules")).is_empty());
    let verified = world.run("verify snap --tree run").ok();
    assert!(verified["warnings"][0].as_str().unwrap().contains("empty mount point"));

    assert_eq!(world.run("materialize snap run --copy-mounts").ok()["mounts"], json!([]));
    assert_eq!(world.sh("cd run/node_modules; touch .vite-temp/x; .bin/tool"), "tool\n");
    assert_eq!(world.run("verify snap --tree run").ok()["warnings"], json!([]));
    world.write("run/node_modules/.vite-temp2", "");
    world.run("verify snap --tree run").fails(1, "differs").naming(&["node_modules/.vite-temp2"]);
}

#[test]
fn a_mounted_file_gets_an_empty_file() {
    let world = World::new().with_sample();
    world.run("capture src --mount data.txt:in/data -o snap --no-sync").ok();
    world
        .sh("$STILLFRAME materialize snap run; $STILLFRAME materialize snap --tar - | tar -xC src");
    assert_eq!([world.read("run/in/data"), world.read("src/in/data")], ["", ""]);
    world.run("verify snap --tree run").ok();
}

#[test]
fn a_damaged_mount_is_found_though_it_is_not_copied() {
    let world = with_task();
    world.run("materialize snap run").ok();
    tamper(&world.path("snap/tree/node_modules/extra"), |path| write(path, ""));
    for line in ["materialize snap new", "verify snap --tree run"] {
        world.run(line).fails(1, "differs").naming(&["node_modules/extra"]);
    }
    world.assert_nothing_at("new");
}

#[test]
fn only_delivers_the_named_roots() {
    let world = with_task();
    world.run("materialize snap run --only .index/graph.db --only ./node_modules/").ok();
    assert_eq!(names(&world.path("run")), [".index", "node_modules"]);
    world.sh(
        "cd run; echo mine > .index/graph.db; mkdir -p tests/hidden; touch tests/{own,hidden/fake}",
    );
    assert_eq!(world.run("materialize snap run --only tests/hidden").ok()["mounts"], json!([]));
    assert_eq!(
        world.sh("cd run; cat .index/*; echo tests/* tests/*/*"),
        "mine\ntests/hidden tests/own tests/hidden/test.js\n"
    );
    world.run("materialize snap run --only test").fails(2, "not_found").saying("tests/hidden");
    // This directory only leads to a root, so its other entries stay.
    world.run("materialize snap run --only tests").ok();
    assert_eq!(names(&world.path("run/tests")), ["hidden", "own"]);
}

#[test]
fn tar_holds_what_a_folder_gets() {
    let world = with_task();
    let long = "n".repeat(200);
    world.sh(&format!(
        "cd app; mkdir {long}; echo x > {long}/{long}; ln -s {long} {long}/link; chmod 555 {long}
        echo x > oracles/$'odd\\n\\xff'; chmod 600 oracles/odd*"
    ));
    world.run("capture app -o whole --no-sync").ok();
    for (n, what) in
        ["snap", "snap --copy-mounts", "snap --only tests/hidden", "whole"].iter().enumerate()
    {
        world.run(&format!("materialize {what} run{n}")).ok();
        for tar in ["tar", "bsdtar"].into_iter().filter(|tar| has(tar)) {
            world.sh(&format!(
                "mkdir {tar}{n}; $STILLFRAME materialize {what} --tar - | {tar} -xpf - -C {tar}{n}"
            ));
            assert_eq!(
                listing(&world.path(format!("{tar}{n}"))),
                listing(&world.path(format!("run{n}"))),
                "{tar} {what}"
            );
        }
    }
    world.run("materialize snap --tar x.tar").ok();
    world.sh("$STILLFRAME materialize snap --tar - | cmp - x.tar");
    world.run("materialize snap --tar x.tar").fails(4, "output_exists");
    world.run("materialize snap --tar -").fails(2, "usage");
}
