//! `ls`, of a live tree, a task, a snapshot and an archive.

use serde_json::{Value, json};

use crate::support::*;

fn rows(listing: &Value, key: &str, fields: &[&str]) -> Vec<String> {
    let row = |row: &Value| {
        let words: Vec<_> = fields.iter().map(|field| row[field].to_string()).collect();
        words.join(" ").replace('"', "")
    };
    listing[key].as_array().unwrap().iter().map(row).collect()
}

fn entries(world: &World, line: &str) -> Vec<String> {
    rows(&world.run(line).ok(), "entries", &["path", "kind", "size"])
}

fn left_out(listing: &Value) -> Vec<String> {
    rows(listing, "left_out", &["path", "reason"])
}

#[test]
fn a_tree_and_its_snapshot_and_its_archive_list_alike() {
    let world = World::new().with_sample();
    world.sh("$STILLFRAME capture src -o snap; $STILLFRAME capture src --tag t; $STILLFRAME pack t -o t.tar.gz");
    for tree in ["src", "snap", "t", "t.tar.gz"] {
        let top = ["bin directory 18", "data.txt file 5", "latest symlink 0"];
        assert_eq!(entries(&world, &format!("ls {tree}")), top);
        assert_eq!(entries(&world, &format!("ls {tree} --depth 2"))[1], "bin/run file 18");
        assert_eq!(entries(&world, &format!("ls {tree} bin")), [top[0], "bin/run file 18"]);
        world.run(&format!("ls {tree} missing")).fails(2, "not_found");
    }
    let listing = world.run("ls src").ok();
    let folder =
        json!({"path": "bin", "kind": "directory", "size": 18, "mode": "0755", "files": 1});
    assert_eq!(
        (&listing["entries"][0], &listing["entries"][2]["link"]),
        (&folder, &json!("bin/run"))
    );
    assert_eq!((&listing["files"], &listing["bytes"]), (&json!(2), &json!(23)));
    world.run("ls snap --exclude bin").fails(2, "usage");
}

#[test]
fn it_says_what_is_left_out_and_why() {
    let world = World::new();
    world.sh("cd src; git init -q; mkdir a; touch a/{kept,x.log,x.tmp}; mkfifo pipe
        echo '*.log' > .gitignore; git add .gitignore");
    let flags = "src --exclude *.tmp --skip-special";
    let listing = world.run(&format!("ls {flags} --gitignore --depth 9")).ok();
    assert_eq!(
        left_out(&listing),
        [".git git", "a/x.log ignored", "a/x.tmp excluded", "pipe special"]
    );
    world.run(&format!("capture {flags} --gitignore -o snap")).ok();
    assert_eq!(rows(&listing, "entries", &["path"]), world.manifest_paths("snap"));
    assert_eq!(left_out(&world.run(&format!("ls {flags} --tracked")).ok())[1], "a untracked");
    let text = world.sh("$STILLFRAME ls src --gitignore --skip-special");
    assert!(text.contains("a/  (2 files)") && text.contains("left out: a/x.log (ignored by git)"));
}

#[test]
fn it_lists_a_tree_that_a_capture_would_refuse_and_fails_as_that_would() {
    let world = World::new().with_sample();
    let large = world.run("ls src --max-bytes 9").fails(4, "byte_limit");
    assert_eq!(rows(&large.json, "entries", &["path"]), ["bin", "data.txt", "latest"]);
    world.sh("mkfifo src/pipe");
    let special = world.run("ls src").fails(4, "special_file").naming(&["pipe"]);
    assert_eq!(left_out(&special.json), ["pipe refused"]);
}

#[test]
fn it_opens_no_file_and_does_not_mind_a_writer() {
    let Some(world) = has("strace").then(|| World::new().with_sample()) else { return };
    let _writer = std::fs::File::create(world.path("src/log")).unwrap();
    let trace =
        world.sh("strace -fo trace -e trace=openat $STILLFRAME ls src > /dev/null; cat trace");
    assert!(trace.contains("\"bin\"") && !trace.contains("data.txt"), "{trace}");
}

#[test]
fn names_are_escaped() {
    let world = World::new();
    world.write("src/a\x1b[2J\nb", "");
    symlink("\x1b[2J", &world.path("src/link"));
    let text = world.sh("$STILLFRAME ls src");
    assert!(!text.contains('\x1b') && text.lines().count() == 2, "{text}");
}

#[test]
fn a_task_is_listed_as_it_would_be_captured() {
    let world = World::new();
    world.write(
        "tasks.yaml",
        "{id: t, repo: src, sandbox_dependencies: [{source: deps, scratch: [cache]}],
          sandbox_copy: [{from: data, source: set, target: in/put}], stillframe: {hidden: [tests/secret]}}",
    );
    world.sh(
        "mkdir -p data/set; echo 1 > data/set/one; cd src; git init -q; mkdir -p deps/cache tests
        echo code > main; echo canary > tests/secret; touch tests/open; git add .; git commit -qm 1
        echo edited >> main; touch deps/lib deps/cache/junk",
    );
    for flags in ["", "--checkout"] {
        let task = format!("--tasks tasks.yaml --task t {flags}");
        world.run(&format!("capture {task} --git none --tag t")).ok();
        assert_eq!(
            entries(&world, &format!("ls {task} --depth 9")),
            entries(&world, "ls t --depth 9")
        );
    }
    let listing = world.run("ls --tasks tasks.yaml --checkout").ok();
    assert_eq!(left_out(&listing), ["deps/cache scratch", "tests/secret hidden"]);
}
