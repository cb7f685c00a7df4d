//! The undo: its scope, its place in the store, and its manifest.

use super::*;

fn undo(world: &World, done: &Value) -> Value {
    world.run(&format!("restore {} work", undo_of(done))).ok()
}

fn folder_of(world: &World, done: &Value) -> std::path::PathBuf {
    world.path("home/.local/share/stillframe/snapshots").join(&undo_of(done)["sha256:".len()..])
}

#[test]
fn it_shares_unchanged_files_with_the_snapshot_and_none_with_the_workspace() {
    let world = workspace();
    world.sh("echo edited > work/data.txt; ln work/data.txt before");
    let done = world.run("restore snap work").ok();
    let folder = folder_of(&world, &done);
    let inode = |path: std::path::PathBuf| path.metadata().unwrap().ino();
    assert_eq!(inode(folder.join("tree/bin/run")), inode(world.path("snap/tree/bin/run")));
    assert_ne!(inode(folder.join("tree/data.txt")), inode(world.path("before")));
    assert_eq!(mode(&folder), 0o500);
    world.run(&format!("verify {}", undo_of(&done))).ok();
}

#[test]
fn it_removes_later_additions_but_not_what_was_left_out() {
    let world = World::new().with_sample();
    world.write("src/.gitignore", "*.o\n");
    let world = restored(world);
    world.sh("cd work; rm data.txt; echo '*.c' > .gitignore; touch old.o old.log old.txt");
    let done = world.run("restore snap work --gitignore --exclude *.log").ok();
    world.sh("cd work; echo later | tee old.o old.log new.log new.txt");
    let undone = undo(&world, &done);
    let expected =
        ["modified .gitignore content", "removed data.txt", "removed new.txt", "added old.txt"];
    assert_eq!(changes(&undone), expected);
    assert_eq!(world.sh("cd work; cat old.o old.log new.log"), "later\n".repeat(3));
}

#[test]
fn it_removes_a_listed_file_that_the_selection_would_leave_out() {
    let world = workspace();
    fs::remove_file(world.path("work/data.txt")).unwrap();
    let done = world.run("restore snap work --exclude *.txt").ok();
    assert_eq!(changes(&undo(&world, &done)), ["removed data.txt"]);
}

#[test]
fn under_tracked_it_removes_no_untracked_file() {
    if !has("git") {
        return;
    }
    let world = workspace();
    world.sh("cd work; git init -q; touch staged loose; git add staged");
    let done = world.run("restore snap work --tracked").ok();
    assert_eq!(changes(&done), ["removed staged"]);
    world.write("work/later", "x");
    assert_eq!(changes(&undo(&world, &done)), ["added staged"]);
}

#[test]
fn it_removes_the_parents_that_were_made_only_if_they_are_empty() {
    let world = World::new();
    world.sh("mkdir -p src/a/b/root src/c work; echo 1 | tee src/a/b/root/f src/c/root work/mine");
    world.run("capture src a/b/root c/root -o snap").ok();
    let done = world.run("restore snap work").ok();
    world.sh("touch work/a/beside work/a/b/root/inside");
    let before = listing(&world.path("work"));
    let undone = undo(&world, &done);
    assert_eq!(changes(&undone), ["removed a/b", "removed c"]);
    assert_eq!(world.sh("find work -type f | sort"), "work/a/beside\nwork/mine\n");
    undo(&world, &undone);
    assert_eq!(listing(&world.path("work")), before);
}

#[test]
fn it_leaves_the_times_that_a_partial_restore_left() {
    let world = workspace();
    world.sh(
        "cd work; touch -d 2001-01-01 bin/run; echo new > bin/new; touch -d 2002-02-02 bin/new",
    );
    let before = listing(&world.path("work"));
    let done = world.run("restore snap work --only bin").ok();
    assert_eq!(changes(&undo(&world, &done)), ["added bin/new"]);
    assert_eq!(listing(&world.path("work")), before);
}

#[test]
fn it_is_marked_in_the_list_and_takes_no_place_in_gc() {
    let world = World::new().with_sample();
    let capture = |content: &str| {
        world.write("src/data.txt", content);
        world.run("capture src").ok()["id"].as_str().unwrap().to_owned()
    };
    let undo_after = |id: &str, name: &str| {
        world.write(format!("work/{name}"), "x");
        undo_of(&world.run(&format!("restore {id} work")).ok()).to_owned()
    };
    let first = capture("first");
    let old_undo = undo_after(&first, "a");
    let second = capture("second");
    let new_undo = undo_after(&second, "b");
    for (id, when) in [&first, &old_undo, &second, &new_undo].into_iter().zip(2001..) {
        let folder = world.path("home/.local/share/stillframe/snapshots").join(&id[7..]);
        set_mtime(&folder, &format!("{when}-01-01"));
    }
    let listed = || {
        let row = |row: &Value| (row["id"].as_str().unwrap().to_owned(), row["undo"] == true);
        Vec::from_iter(world.run("list").ok()["snapshots"].as_array().unwrap().iter().map(row))
    };
    assert!(world.sh("$STILLFRAME list").lines().next().unwrap().contains("  undo of /"));
    assert_eq!(world.run("gc --keep 2").ok()["removed"], json!([]));
    world.run("gc --keep 1").ok();
    assert_eq!(listed(), [(new_undo, true), (second, false)]);
    world.run("gc --keep 0").ok();
    assert_eq!(listed(), []);
}

#[test]
fn discard_stores_nothing_and_needs_no_store() {
    let world = workspace();
    let id = world.run("verify snap").ok()["id"].as_str().unwrap().to_owned();
    world.write("work/added", "x");
    let homeless = |flags: &[&str]| {
        let mut command = world.stillframe(["--json", "restore", "snap", "work", "--id", &id]);
        command.env_remove("HOME").args(flags).outcome()
    };
    homeless(&[]).fails(2, "usage").saying("--discard");
    assert_eq!(homeless(&["--discard"]).ok()["undo"], Value::Null);
    assert_equals_source(&world);
}

#[test]
fn it_survives_an_archive() {
    let world = workspace();
    world.sh("rm work/data.txt; touch work/x.log");
    let done = world.run("restore snap work --exclude *.log").ok();
    world.run(&format!("pack {} -o undo.tar", undo_of(&done))).ok();
    world.run("unpack undo.tar -o undo").ok();
    let scope = json!({
        "absent": ["data.txt"], "kept": ["x.log"], "exclude": ["*.log"],
        "gitignore": false, "partial": true,
    });
    assert_eq!(world.manifest("undo")["undo"], scope);
    assert_eq!(changes(&world.run("restore undo work").ok()), ["removed data.txt"]);
}

#[test]
fn a_scope_that_contradicts_its_entries_is_invalid() {
    let world = workspace();
    world.write("work/added", "x");
    let folder = folder_of(&world, &world.run("restore snap work").ok());
    let sound = world.manifest(&folder);
    let cases = [
        ("/undo/absent", json!(["."]), "in the way"),
        ("/undo/absent", json!(["bin"]), "in the way"),
        ("/undo/absent", json!(["latest/through"]), "in the way"),
        ("/undo/absent", json!(["../out"]), "../out"),
        ("/undo/kept", json!(["z", "y"]), "out of order"),
        ("/format", json!("stillframe-manifest/1"), "it is an undo"),
    ];
    for (pointer, value, words) in cases {
        let mut manifest = sound.clone();
        *manifest.pointer_mut(pointer).unwrap() = value;
        world.write("bad/manifest.json", manifest.to_string());
        world.run("restore bad work --allow-unsigned").fails(2, "invalid_manifest").saying(words);
    }
}

#[test]
fn a_failing_store_is_not_reported_as_a_damaged_snapshot() {
    if !has("strace") {
        return;
    }
    let world = workspace();
    let start = "rm -rf home/.local; mkdir -p work/new; echo x > work/new/file";
    world.sh(start);
    let mut strace = world.command("strace");
    strace.args(["-fo", "trace", "-e", "trace=newfstatat"]);
    strace.arg(world.binary()).args("--json --threads 1 restore snap work".split(' '));
    strace.outcome().ok();
    let trace = world.read("trace");
    let stats: Vec<_> = trace.lines().filter(|line| line.contains("newfstatat(")).collect();
    let of_file = (1..=stats.len()).filter(|nth| stats[nth - 1].contains(", \"file\""));

    let mut failures = 0;
    for nth in of_file {
        world.sh(&format!("$STILLFRAME gc --keep 0; {start}"));
        let mut strace = world.command("strace");
        strace.args(["-fo", "trace", "-e", &format!("inject=newfstatat:error=EIO:when={nth}")]);
        strace.arg(world.binary()).args("--json --threads 1 restore snap work".split(' '));
        let outcome = strace.outcome();
        assert!(matches!(outcome.status, Some(0 | 5)), "{outcome:?}");
        failures += usize::from(outcome.status == Some(5));
    }
    assert!(failures >= 2, "{trace}");
}
