//! `--symlinks follow`.

use crate::support::*;

const FOLLOW: &str = "capture src --symlinks follow -o snap";

/// A model cache: `snapshots/abc` holds only links into `blobs`.
fn cache() -> World {
    let world = World::new();
    world.sh("umask 022; cd src; mkdir -p blobs snapshots/abc/onnx; echo weights > blobs/1
        echo config > blobs/2; ln -s ../../blobs/2 snapshots/abc/config.json
        ln -s ../../../blobs/1 snapshots/abc/onnx/model; ln -s snapshots/abc main");
    world
}

#[test]
fn the_snapshot_is_what_cp_gives_when_it_follows_links() {
    let world = cache();
    assert_eq!(world.run(FOLLOW).ok()["symlinks"], 0);
    world.sh("cp -RL --preserve=mode src copy");
    world.run("diff snap copy").ok();
    for check in ["diff snap src", "verify snap --tree src"] {
        world.run(check).fails(1, "differs");
        world.run(&format!("{check} --symlinks follow")).ok();
    }
    world.write("src/blobs/2", "CONFIG\n");
    let changed = world.run("verify snap --tree src --only main --symlinks follow");
    assert_eq!(changed.fails(1, "differs").differences(), ["modified main/config.json content"]);
}

#[test]
fn a_named_path_may_lead_through_a_link_and_out_of_itself() {
    let world = cache();
    world.run(&format!("{FOLLOW} main/onnx")).ok();
    assert_eq!(world.manifest_paths("snap"), ["main", "main/onnx", "main/onnx/model"]);
    assert_eq!(world.read("snap/tree/main/onnx/model"), "weights\n");
}

#[test]
fn a_link_that_cannot_be_followed_is_refused_with_its_cause() {
    for (make, cause) in [
        ("ln -s ../outside bad", "out of the root"),
        ("ln -s $PWD/blobs bad", "absolute"),
        ("ln -s blobs/../../src/blobs bad", "out of the root"),
        ("ln -s missing bad", "nowhere"),
        ("ln -s blobs/1/ bad", "nowhere"),
        ("ln -s bad bad", "back to itself"),
        ("ln -s . bad", "back to itself"),
        ("mkdir .git; touch .git/config; ln -s .git/config bad", "excluded"),
        ("touch blobs/a.key; ln -s blobs/a.key bad", "excluded"),
        ("mkdir private; touch private/a; ln -s private/a bad", "excluded"),
        ("echo .env > .gitignore; touch .env; ln -s .env bad", "ignored"),
    ] {
        let world = cache();
        world.sh(&format!("echo canary > outside; cd src; {make}"));
        let line = format!("{FOLLOW} --gitignore --exclude *.key --exclude private/");
        world.run(&line).fails(4, "symlink").naming(&["bad"]).saying(cause);
        world.assert_nothing_at("snap");
        world.run(&format!("{line} --exclude /bad")).ok();
    }
}

#[test]
fn two_folders_that_lead_to_each_other_are_a_loop() {
    let world = World::new();
    world.sh("cd src; mkdir a b; ln -s ../b a/next; ln -s ../a b/next");
    world.run(FOLLOW).fails(4, "symlink").naming(&["a/next/next", "b/next/next"]);
}

#[test]
fn below_a_link_a_rule_for_either_path_counts() {
    let world = World::new();
    world.sh("cd src; git init -q; mkdir data; touch data/{kept,by-real,by-link,ignored}
        echo /data/ignored > .gitignore; ln -s data link");
    world
        .run(&format!("{FOLLOW} link --gitignore --exclude /data/by-real --exclude /link/by-link"))
        .ok();
    assert_eq!(world.manifest_paths("snap"), ["link", "link/kept"]);
    world.run("capture src --symlinks follow --exclude link/").fails(4, "symlink");
}

#[test]
fn no_link_brings_in_a_hidden_file_or_what_another_root_excludes() {
    let world = World::new();
    world.write(
        "tasks.yaml",
        "{id: t, repo: src, sandbox_copy: [{source: app, symlinks: follow}, {source: lib, exclude: [key]}],
          stillframe: {hidden: [tests/secret]}}",
    );
    world.sh("cd src; mkdir app lib tests; echo canary > tests/secret; touch tests/open lib/key
        ln -s ../tests app/tests");
    world.run("capture --tasks tasks.yaml --task t -o snap").ok();
    assert_eq!(world.manifest_paths("snap"), ["app", "app/tests", "app/tests/open", "lib"]);
    for target in ["tests/secret", "lib/key"] {
        world.sh(&format!("ln -sfn ../{target} src/app/bad"));
        world.run("capture --tasks tasks.yaml --task t").fails(4, "symlink").naming(&["app/bad"]);
    }
    world.write(
        "tasks.yaml",
        world.read("tasks.yaml").replace("source: app,", "source: app/tests/secret,"),
    );
    world.run("capture --tasks tasks.yaml --task t").fails(4, "symlink").saying("hidden");
}

#[test]
fn a_private_folder_on_the_way_makes_the_snapshot_private() {
    let world = cache();
    chmod(&world.path("src"), 0o755);
    chmod(&world.path("src/blobs"), 0o700);
    world.run(&format!("{FOLLOW} snapshots")).ok();
    assert_eq!(mode(&world.path("snap")), 0o500);
}

#[test]
fn a_later_capture_sees_a_link_that_was_retargeted() {
    let world = cache();
    let line = "capture src main --symlinks follow --tag t";
    world.run(line).ok();
    assert_eq!(world.run(line).ok()["reused"], true);
    world.sh("mv src/blobs src/old; mkdir src/blobs; echo new | tee src/blobs/{1,2}");
    world.run(line).ok();
    world.run("materialize t run").ok();
    assert_eq!(world.read("run/main/config.json"), "new\n");
}

#[test]
fn a_web_of_links_meets_a_limit_before_anything_is_copied() {
    let Some(world) = has("strace").then(World::new) else { return };
    world.sh("cd src; mkdir {0..40}; echo leaf > 40/leaf
        for n in {0..39}; do ln -s ../$((n + 1)) $n/a; ln -s ../$((n + 1)) $n/b; done");
    for (flag, code) in [("--max-entries 100000", "entry_limit"), ("--max-bytes 9KB", "byte_limit")]
    {
        world.run(&format!("{FOLLOW} {flag}")).fails(4, code);
        let calls =
            world.sh(&format!("strace -fo trace $STILLFRAME {FOLLOW} {flag} || wc -l < trace"));
        assert!(calls.trim().parse::<u32>().unwrap() < 10_000, "{calls}");
    }
    world.run("ls src --symlinks follow --max-entries 100000").fails(4, "entry_limit");
}

#[test]
fn a_job_that_works_on_the_links_themselves_refuses_to_follow() {
    let world = cache();
    world.sh("cd src; git init -q; git add .; git commit -qm 1");
    world.capture();
    for line in ["restore snap run", "diff snap src --patch", "capture src --clean"] {
        world.run(&format!("{line} --symlinks follow")).fails(2, "usage");
    }
    world.run("capture src --checkout --symlinks follow").fails(4, "symlink").saying("commit");
}
