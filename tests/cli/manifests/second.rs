//! Format 2, through every command that reads a manifest.
//!
//! The golden snapshot is a checkout with a made `.git` and a workdir. A copy and
//! two mounts are nested in it, and its hidden files go to `pkg/tests`.

use std::fs;
use std::time::SystemTime;

use serde_json::json;

use super::{golden, replace, schema_judge};
use crate::support::*;

/// A world that trusts the golden snapshots, and has them as `snap` and `hidden`.
fn unpacked() -> World {
    let world = World::new();
    let key = fs::read_to_string(golden("snapshot-2/signer.pub")).unwrap();
    world.write("home/.config/stillframe/allowed_signers", format!("golden {key}"));
    for (archive, name) in [("snapshot.tar", "snap"), ("hidden.tar", "hidden")] {
        world.run_args(args!["unpack", golden("snapshot-2").join(archive), "-o", name]).ok();
    }
    world
}

fn mtime(world: &World, path: &str) -> SystemTime {
    world.path(path).metadata().unwrap().modified().unwrap()
}

#[test]
fn the_golden_snapshot_is_read_and_written_alike() {
    let world = unpacked();
    let text = fs::read_to_string(golden("snapshot-2/manifest.json")).unwrap();
    assert_eq!(world.read("snap/manifest.json"), text);
    world.run("pack snap -o again.tar").ok();
    assert!(
        fs::read(world.path("again.tar")).unwrap()
            == fs::read(golden("snapshot-2/snapshot.tar")).unwrap()
    );

    let id = world.run("verify snap").ok()["id"].take();
    world.run("unpack again.tar").ok();
    assert_eq!(world.run("list").ok()["snapshots"][0]["id"], id);
    world.sh("$STILLFRAME export snap --format checksums | (cd snap/tree; sha256sum -c --quiet)
        $STILLFRAME export snap --format in-toto | grep -q '\"workdir\":\"/src/app\"'");
    if has("jq") {
        replace(&world, "manifest.json", world.sh("jq -S . snap/manifest.json"));
        assert_eq!(world.run("verify snap").ok()["id"], id);
    }
}

#[test]
fn a_made_git_directory_is_in_the_id_but_not_in_the_digest() {
    let world = unpacked();
    world.run("materialize snap run --copy-mounts").ok();
    world.run("capture run --expect snap --no-sync").ok();
    world.write("run/pkg/main.js", "edit\n");
    let drift = world.run("capture run --expect snap").fails(1, "unexpected_digest").differences();
    assert_eq!(drift, ["modified pkg/main.js content"]);
    tamper(&world.path("snap/tree/.git/HEAD"), |path| write(path, "0".repeat(41)));
    world.run("verify snap").fails(1, "differs").naming(&[".git/HEAD"]);
}

#[test]
fn a_manifest_that_misuses_format_two_is_refused() {
    let world = unpacked();
    let text = world.read("snap/manifest.json");
    let commit = &text[text.find(r#""git":"#).unwrap()..text.find(r#""workdir""#).unwrap()];
    for (from, to, reason) in [
        ("manifest/2", "manifest/1", "must be stillframe-manifest/2"),
        ("/src/app", "src/app", "plain absolute path"),
        ("/src/app", "/src/app/", "plain absolute path"),
        ("/src/app", "/src/../app", "plain absolute path"),
        ("/src/app", "/", "plain absolute path"),
        (r#""/src/app""#, "null", "invalid type"),
        (commit, "", "no commit"),
        (r#""role":"checkout""#, r#""role":"mount""#, "which is a mount"),
        (r#""role":"copy""#, r#""role":"mount""#, "which is a mount"),
        (r#""role":"copy""#, r#""role":"checkout""#, "not at"),
        (r#""role":"copy""#, r#""role":"other""#, "unknown variant"),
        (r#"modules","role":"mount""#, r#"modules","role":"git""#, "another name"),
        (r#"bin","role":"mount""#, r#"bin","role":"merge""#, "no directory"),
        (r#""target":"data""#, r#""target":".git""#, "another root"),
        (r#""target":"data""#, r#""target":".git/refs""#, "made for the snapshot"),
        (r#""source":".git""#, r#""source":"other""#, "another source"),
        (r#""size":18,"#, r#""size":18,"mtime_ns":"1","#, "an mtime"),
    ] {
        assert!(text.contains(from), "{from}");
        replace(&world, "manifest.json", text.replacen(from, to, 1));
        world.run("verify snap").fails(2, "invalid_manifest").saying(reason);
    }
    // As a copy, the `.git` would count in the whole tree's digest.
    world.write("m.json", text.replace(r#""role":"git""#, r#""role":"copy""#));
    world.run("diff m.json snap").fails(2, "invalid_manifest").saying("digests");
}

#[test]
fn each_manifest_has_one_format() {
    let world = unpacked();
    let first = fs::read_to_string(golden("snapshot-1/manifest.json")).unwrap();
    for (text, reason) in [
        (first.replace("manifest/1", "manifest/2"), "must be stillframe-manifest/1"),
        (first.replace(r#""git":"#, r#""workdir":"/a","git":"#), "has a workdir"),
        (world.read("hidden/manifest.json").replace("manifest/2", "manifest/1"), "neither"),
    ] {
        replace(&world, "manifest.json", text);
        world.run("verify snap").fails(2, "invalid_manifest").saying(reason);
    }
}

#[test]
fn the_schema_accepts_both_snapshots_and_refuses_others() {
    let world = unpacked();
    let Some(is_valid) = schema_judge(&world, "manifest-2.schema.json") else { return };
    assert!(is_valid("snap/manifest.json") && is_valid("hidden/manifest.json"));
    for (from, to) in [("/src/app", "src/app"), ("/src/app", "/a/.."), ("checkout", "other")] {
        world.write("bad.json", world.read("snap/manifest.json").replace(from, to));
        assert!(!is_valid("bad.json"), "{to}");
    }
}

#[test]
fn the_golden_undo_is_what_a_restore_writes_and_fits_the_schema() {
    let world = World::new();
    world.sh("umask 022; mkdir work; echo new > src/made; echo mine | tee work/mine work/a.log
        touch -d @1000000000 work/mine");
    world.capture();
    let undo = world.run("restore snap work --exclude *.log").ok()["undo"].clone();
    let folder = world.run(&format!("verify {}", undo.as_str().unwrap())).ok()["path"].clone();
    let written = world.read(format!("{}/manifest.json", folder.as_str().unwrap()));
    assert_eq!(written, fs::read_to_string(golden("snapshot-2/undo.json")).unwrap());
    let Some(is_valid) = schema_judge(&world, "manifest-2.schema.json") else { return };
    world.write("bad.json", written.replace("\"made\"", "\"../made\""));
    assert!(is_valid(golden("snapshot-2/undo.json").to_str().unwrap()) && !is_valid("bad.json"));
}

#[test]
fn nested_mounts_get_mount_points_and_committed_files_the_time_of_delivery() {
    let world = unpacked();
    let before = world.write("older-build-output", "").metadata().unwrap().modified().unwrap();
    fs::create_dir(world.path("existing")).unwrap();
    let done = world.run("materialize snap new").ok();
    let targets: Vec<_> = done["mounts"].as_array().unwrap().iter().map(|m| &m["target"]).collect();
    assert_eq!(json!(targets), json!(["data/models/model.bin", "pkg/node_modules"]));
    world.run("materialize snap existing").ok();
    world.sh("mkdir tar; $STILLFRAME materialize snap --tar - | tar -xpC tar");
    for run in ["new", "existing", "tar"] {
        assert!(names(&world.path(run).join("pkg/node_modules")).is_empty());
        assert_eq!(world.read(format!("{run}/data/models/model.bin")), "");
        assert!(mtime(&world, &format!("{run}/pkg/main.js")) >= before, "{run}");
        assert_eq!(
            mtime(&world, &format!("{run}/data/graph.db")),
            mtime(&world, "snap/tree/data/graph.db")
        );
        let verified = world.run(&format!("verify snap --tree {run}")).ok();
        assert_eq!(verified["warnings"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn files_captured_without_times_keep_their_fixed_date() {
    let world = World::new().with_sample();
    world.run("capture src . bin --no-times -o snap").ok();
    world.run("materialize snap run").ok();
    assert_eq!(world.sh("stat -c %Y run/data.txt run/bin/run"), "946684800\n946684800\n");
}

#[test]
fn the_workdir_is_reported_and_another_destination_is_warned_of() {
    let world = World::new().with_sample();
    let workdir = world.path("work");
    world.run_args(args!["capture", "src", "-o", "snap", "--workdir", workdir]).ok();
    for (to, warnings) in [("work", 0), ("elsewhere", 1), ("--tar run.tar", 0)] {
        let done = world.run(&format!("materialize snap {to}")).ok();
        assert_eq!(done["workdir"], json!(workdir));
        assert_eq!(done["warnings"].as_array().unwrap().len(), warnings, "{to}");
    }
}

#[test]
fn only_delivers_a_root_with_those_inside_it() {
    let world = unpacked();
    world.run("materialize snap run --only data").ok();
    assert_eq!(names(&world.path("run")), ["data"]);
    world.run("materialize snap run --only data --only pkg/node_modules --copy-mounts").ok();
    assert_eq!(world.read("run/data/models/model.bin"), "model\n");
    assert_eq!(names(&world.path("run/pkg")), ["node_modules"]);
}

#[test]
fn comparisons_pass_over_a_made_git_directory_and_name_each_change_once() {
    let world = unpacked();
    world.run("materialize snap run --copy-mounts").ok();
    world.sh("cd run; git switch -qc work; git commit -q --allow-empty -m more");
    for flags in ["", "--include-git"] {
        world.run(&format!("verify snap --tree run {flags}")).ok();
        world.run(&format!("diff snap run {flags}")).ok();
    }
    world.sh("cd run; rm -r .git data; echo edit > pkg/node_modules/dep/index.js");
    let expected = [
        "removed data",
        "removed data/graph.db",
        "removed data/models",
        "removed data/models/model.bin",
        "modified pkg/node_modules/dep/index.js content,size",
    ];
    for line in ["verify snap --tree run", "diff snap run"] {
        assert_eq!(world.run(line).fails(1, "differs").differences(), expected, "{line}");
    }
}

#[test]
fn hidden_files_replace_their_namesakes_and_leave_their_neighbours() {
    let world = unpacked();
    world.run("materialize snap run").ok();
    world.sh("cd run/pkg/tests; chmod 700 .; touch added.js; mkdir ../../../outside; ln -s ../../../outside deep
        ln a.js ../../../outside-link");
    for _ in 0..2 {
        world.run("materialize hidden run").ok();
        assert_eq!(
            world.sh("cd run/pkg/tests; cat a.js b.js added.js deep/c.js"),
            "secret\nvisible\nsecret\n"
        );
        world.run("verify hidden --tree run").ok();
    }
    assert_eq!(mode(&world.path("run/pkg/tests")), 0o700);
    assert!(names(&world.path("outside")).is_empty() && world.read("outside-link") == "visible\n");
    world.assert_no_staging();

    world.sh("cd run/pkg/tests; rm a.js; mkdir -p a.js/inside");
    assert_eq!(
        world.run("verify hidden --tree run").fails(1, "differs").differences(),
        ["modified pkg/tests/a.js kind"]
    );
    world.run("materialize hidden run").ok();
    assert_eq!(world.read("run/pkg/tests/a.js"), "secret\n");

    world.sh("mv run/pkg outside; ln -s ../outside/pkg run/pkg");
    world.run("materialize hidden run").fails(4, "symlink").naming(&["pkg"]);
}

#[test]
fn hidden_files_may_be_merged_at_the_top_and_hold_other_roots() {
    let world = World::new();
    world
        .sh("mkdir -p src/top/{empty,new} run/{empty,tests}; echo secret | tee src/top/a > src/one
        touch run/{b,empty/kept,tests/kept}");
    let hidden = "[{source: top, target: .}, {source: one, target: tests/one}]";
    world.write("t.yaml", format!("{{id: a, repo: src, stillframe: {{hidden: {hidden}}}}}"));
    let id = world.run("capture --tasks t.yaml --task a --no-sync").ok()["hidden"]["id"].take();
    world.run_args(["materialize", id.as_str().unwrap(), "run"]).ok();
    let found = world.sh("cd run; find . -mindepth 1 -printf '%P\n' | LC_ALL=C sort | xargs");
    assert_eq!(found, "a b empty empty/kept new tests tests/kept tests/one\n");
    world.run_args(["verify", id.as_str().unwrap(), "--tree", "run"]).ok();
}

#[test]
fn a_killed_delivery_of_nested_mounts_is_finished() {
    let world = unpacked();
    world.run("materialize snap run").ok();
    // What a kill leaves between two renames: a hidden folder, and some of the entries.
    world.sh(
        "mkdir -p run/.stillframe-0123456789abcdef.restore/new; mv run/bin run/.stillframe-*/new",
    );
    world.run("materialize snap run").ok();
    world.run("verify snap --tree run").ok();
    world.assert_no_staging();
}

#[test]
fn an_image_holds_each_entry_of_nested_roots_once() {
    let world = unpacked();
    world.run("pack snap --oci images:v1").ok();
    let id = world.run("unpack --oci images:v1 -o back").ok()["id"].take();
    assert_eq!(world.run("verify snap").ok()["id"], id);
    if has("umoci") {
        world.sh(
            "umoci unpack --rootless --image images:v1 bundle; $STILLFRAME verify bundle/rootfs",
        );
    }
}

#[test]
fn a_contract_runs_from_it() {
    let world = unpacked();
    world.run("run box --from snap --contract c.json --update -- cp pkg/node_modules/dep/index.js out").ok();
    assert_eq!(world.read("box/out"), "dep\n");
}
