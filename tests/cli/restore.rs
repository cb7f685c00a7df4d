//! `restore`: what it changes, what it leaves, and what it reports.

mod guards;
mod random;
mod reads;
mod undo;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::support::*;

/// The sample, captured to `snap` and restored to `work`.
fn workspace() -> World {
    restored(World::new().with_sample())
}

fn restored(world: World) -> World {
    world.capture();
    world.run("restore snap work").ok();
    world
}

/// Each change as `modified a content,size`.
fn changes(result: &Value) -> Vec<String> {
    Outcome { status: None, json: json!({"differences": result["changes"]}) }.differences()
}

fn undo_of(result: &Value) -> &str {
    result["undo"].as_str().unwrap_or_else(|| panic!("no undo in {result}"))
}

/// Runs stillframe as the world's user. Unlike `World::run`, this does not first hand
/// every file to that user, which would move all their stamps.
fn run_as_is(world: &World, line: &str) -> Outcome {
    let mut command = Command::new(world.binary());
    command.current_dir(world.path("")).env_clear().env("HOME", world.path("home"));
    let owner = world.path("home").metadata().unwrap();
    std::os::unix::process::CommandExt::uid(&mut command, owner.uid());
    std::os::unix::process::CommandExt::gid(&mut command, owner.gid());
    command.arg("--json").args(line.split_whitespace()).outcome()
}

#[track_caller]
fn assert_equals_source(world: &World) {
    assert_eq!(listing(&world.path("work")), listing(&world.path("src")));
}

fn mtime(world: &World, path: &str) -> SystemTime {
    world.path(path).metadata().unwrap().modified().unwrap()
}

#[test]
fn a_missing_directory_is_made_and_gets_no_undo() {
    let world = World::new().with_sample();
    let id = world.capture()["id"].clone();
    let done = world.run("restore snap deep/work").ok();
    assert_eq!(changes(&done), ["added bin", "added data.txt", "added latest"]);
    assert_eq!((&done["id"], &done["undo"]), (&id, &Value::Null));
    assert_eq!(done["dest"], world.path("deep/work").to_str().unwrap());
    assert_eq!(listing(&world.path("deep/work")), listing(&world.path("src")));
    world.assert_no_staging();
}

#[test]
fn each_kind_of_change_is_reported_and_taken_back() {
    let world = World::new().with_sample();
    world.sh("cd src; echo a > gone; echo b > kind; echo c > touched; echo d > shared");
    let world = restored(world);
    world
        .sh("cd work; echo more >> data.txt; chmod 700 bin bin/run; ln -sfn x latest; rm gone kind
        mkdir -p kind/in new/deep; touch -d 2001-01-01 touched; ln shared ../outside");
    let expected = [
        "modified bin mode",
        "modified bin/run mode",
        "modified data.txt content,size",
        "added gone",
        "modified kind kind",
        "modified latest target",
        "removed new",
        "modified shared links",
        "modified touched mtime",
    ];
    let before = listing(&world.path("work"));
    let planned = world.run("restore snap work --dry-run").ok();
    assert_eq!(
        (changes(&planned), &planned["undo"]),
        (expected.map(String::from).into(), &json!(null))
    );
    assert_eq!(listing(&world.path("work")), before);
    assert_eq!(world.run("list").ok()["snapshots"], json!([]));

    assert_eq!(changes(&world.run("restore snap work").ok()), expected);
    assert_equals_source(&world);
    assert_eq!(world.path("outside").metadata().unwrap().nlink(), 1);
    let again = world.run("restore snap work").ok();
    assert_eq!((&again["changes"], &again["undo"]), (&json!([]), &Value::Null));
    world.assert_no_staging();
}

#[test]
fn a_dry_run_makes_no_directory() {
    let world = World::new().with_sample();
    world.capture();
    let planned = world.run("restore snap work --dry-run").ok();
    assert_eq!(changes(&planned), ["added bin", "added data.txt", "added latest"]);
    world.assert_nothing_at("work");
}

#[test]
fn the_text_lists_the_changes_and_names_the_undo() {
    let world = workspace();
    world.write("work/new\nline", "x");
    let output = world.stillframe(["restore", "snap", "work"]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "removed   new\\nline\n");
    let listed = world.run("list").ok();
    let undo = format!("1 change\n  undo {}", listed["snapshots"][0]["id"].as_str().unwrap());
    assert!(String::from_utf8_lossy(&output.stderr).contains(&undo), "{output:?}");
}

#[test]
fn without_a_root_at_the_top_only_the_roots_are_touched() {
    let world = World::new();
    world.sh("mkdir -p src/a/b work/a/b; echo 1 > src/a/b/f; echo 2 > src/a/file; echo 3 > src/no
        echo x > work/a/b/extra; echo y > work/a/beside; echo z > work/top; chmod 710 work/a");
    world.run("capture src a/b a/file -o snap").ok();
    let done = world.run("restore snap work").ok();
    assert_eq!(changes(&done), ["removed a/b/extra", "added a/b/f", "added a/file"]);
    assert_eq!(names(&world.path("work/a")), ["b", "beside", "file"]);
    assert_eq!((world.read("work/top"), mode(&world.path("work/a"))), ("z\n".into(), 0o710));
}

#[test]
fn only_restores_its_paths_and_gives_them_the_present_time() {
    let world = World::new().with_sample();
    set_mtime(&world.write("src/bin/same", "same"), "2001-01-01");
    set_mtime(&world.path("src/bin/run"), "2001-01-01");
    let world = restored(world);
    world.sh("cd work; echo x > bin/run; echo y > data.txt; touch bin/new new bin/same");
    let (built, same) = (mtime(&world, "work/new"), mtime(&world, "work/bin/same"));
    let done = world.run("restore snap work --only ./bin/").ok();
    assert_eq!(changes(&done), ["removed bin/new", "modified bin/run content,size"]);
    assert!(mtime(&world, "work/bin/run") >= built);
    assert_eq!((mtime(&world, "work/bin/same"), &*world.read("work/data.txt")), (same, "y\n"));

    assert_eq!(changes(&world.run("restore snap work --only new").ok()), ["removed new"]);
    world.run("restore snap work --only new").fails(2, "not_found").naming(&["new"]);
    world.run("restore snap work --only ../src").fails(2, "usage");
    world.run("restore snap work").ok();
    assert_equals_source(&world);
}

#[test]
fn what_the_selection_leaves_out_stays_unless_the_snapshot_has_it() {
    let world = World::new().with_sample();
    world.write("src/.gitignore", "*.o\n");
    set_mtime(&world.write("src/listed.o", "listed"), "2001-01-01");
    let world = restored(world);
    world.sh("cd work; echo '*' > .gitignore; mkdir -p new cache; mkfifo pipe
        touch new/a.o new/a.c cache/x hidden.c; echo changed > listed.o");
    let done = world.run("restore snap work --gitignore --exclude /cache --skip-special").ok();
    let expected = [
        "modified .gitignore content,size",
        "removed hidden.c",
        "modified listed.o content,size",
        "removed new/a.c",
    ];
    assert_eq!(changes(&done), expected);
    assert!(mtime(&world, "work/listed.o") >= mtime(&world, "work/new/a.o"));
    world.sh("cd work; test -p pipe -a -f cache/x -a -f new/a.o");
}

#[test]
fn a_git_that_the_snapshot_lacks_stays_unless_it_is_asked_for() {
    let world = workspace();
    world.sh("cd work; mkdir -p .git/refs vendor/.git; touch vendor/file");
    assert_eq!(changes(&world.run("restore snap work").ok()), ["removed vendor/file"]);
    let done = world.run("restore snap work --include-git").ok();
    assert_eq!(changes(&done), ["removed .git", "removed vendor"]);
    assert_equals_source(&world);
}

#[test]
fn mount_points_are_emptied_or_filled() {
    let world = World::new().with_sample();
    world.sh("mkdir -p src/deps/pkg; echo dep > src/deps/pkg/index; echo one > src/model");
    world.run("capture src . --mount deps --mount model --workdir /src/app -o snap").ok();
    let done = world.run("restore snap work").ok();
    assert_eq!(done["mounts"], world.run("materialize snap other").ok()["mounts"]);
    assert_eq!(listing(&world.path("work")), listing(&world.path("other")));
    assert_eq!(done["workdir"], "/src/app");
    assert!(done["warnings"][0].as_str().unwrap().contains("/src/app"));

    world.sh("mkdir -p work/deps/new/.git; echo x > work/deps/new/f");
    let before = listing(&world.path("work"));
    let done = world.run("restore snap work").ok();
    assert_eq!(changes(&done), ["removed deps/new"]);
    world.run(&format!("restore {} work", undo_of(&done))).ok();
    assert_eq!(listing(&world.path("work")), before);

    // A path inside a mount is copied, as `materialize --only` copies it.
    assert_eq!(changes(&world.run("restore snap work --only deps/pkg").ok()), ["added deps/pkg"]);
    assert_eq!(
        world.run("restore snap work --copy-mounts --include-git").ok()["mounts"],
        json!([])
    );
    assert_equals_source(&world);
}

#[test]
fn an_upper_layer_is_removed_with_its_attributes_and_listed() {
    use rustix::fs::{XattrFlags, listxattr, setxattr};
    let world = World::new();
    world.write("src/deps/index", "dep");
    world.run("capture src --mount deps -o snap").ok();
    world.run("restore snap work").ok();
    let point = world.path("work/deps");
    if setxattr(&point, "user.overlay.impure", b"y", XattrFlags::empty()).is_err() {
        return skip("this file system has no extended attributes");
    }
    world.sh("mkfifo work/deps/whiteout; echo new > work/deps/installed");
    let done = world.run("restore snap work").ok();
    let unsaved = json!([
        {"path": "deps", "reason": "upper_layer"},
        {"path": "deps/whiteout", "reason": "special_file"},
    ]);
    assert_eq!((&done["unsaved"], names(&point).len()), (&unsaved, 0));
    assert_eq!(done["warnings"].as_array().unwrap().len(), 2);
    assert_eq!(listxattr(&point, &mut [0u8; 256][..]), Ok(0));
}

#[test]
fn only_a_reset_removes_the_other_attributes_of_directories() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};
    if !has("bwrap") {
        return;
    }
    let world = World::new().with_sample();
    world.capture();
    world.sh("$STILLFRAME exec snap work -- true");
    let (bin, name) = (world.path("work/bin"), format!("user.{}", "long".repeat(62)));
    if ["user.note", &name]
        .iter()
        .any(|name| setxattr(&bin, *name, b"y", XattrFlags::empty()).is_err())
    {
        return skip("this file system has no extended attributes");
    }
    let is_there = || getxattr(&bin, &name, &mut [0u8; 8][..]).is_ok();
    world.run("restore snap work").ok();
    assert!(is_there());
    world.sh("$STILLFRAME exec snap work --reset -- true");
    assert!(!is_there());
}

#[test]
fn a_checkout_gets_the_time_of_delivery_and_its_git_is_reset() {
    if !has("git") {
        return;
    }
    let world = World::new().with_sample();
    world.sh("cd src; git init -q; git add .; git commit -qm one");
    world.run("capture src --checkout -o snap").ok();
    world.run("restore snap work").ok();
    let (head, delivered) = (world.sh("git -C work rev-parse HEAD"), mtime(&world, "work/bin/run"));
    world.sh("cd work; echo two > data.txt; git commit -qam two; touch .git/hooked built");
    let (before, built) = (listing(&world.path("work")), mtime(&world, "work/built"));

    let done = world.run("restore snap work --gitignore").ok();
    assert_eq!(world.sh("cd work; git rev-parse HEAD; git status --porcelain"), head);
    assert_eq!(world.sh("git -C work fsck --unreachable; find work -name hooked"), "");
    world.run(&format!("restore {} work", undo_of(&done))).ok();
    assert_eq!(listing(&world.path("work")), before);

    world.run("restore snap work").ok();
    assert!(mtime(&world, "work/data.txt") >= built);
    assert_eq!(mtime(&world, "work/bin/run"), delivered);
    for when in ["2001-01-01", "10 minutes"] {
        set_mtime(&world.path("work/bin/run"), when);
        assert_eq!(changes(&world.run("restore snap work").ok()), ["modified bin/run mtime"]);
    }
}

#[test]
fn hidden_files_are_restored_one_by_one() {
    let world = World::new().with_sample();
    world.write("oracles/t1/hidden_test", "hidden");
    let task = "- {id: t1, repo: src, sandbox_dependencies: [bin], stillframe: \
                {hidden: [{from: oracles, source: t1, target: tests}]}}";
    world.write("tasks.yaml", task);
    let captured = world.run("capture --tasks tasks.yaml").ok();
    let hidden = captured["tasks"][0]["hidden"]["id"].as_str().unwrap();
    world.sh("mkdir -p work/tests; echo v > work/tests/visible; echo x > work/tests/hidden_test");
    let done = world.run(&format!("restore {hidden} work")).ok();
    assert_eq!(changes(&done), ["modified tests/hidden_test content,size"]);
    assert_eq!(names(&world.path("work/tests")), ["hidden_test", "visible"]);
}

#[test]
fn a_deep_tree_is_saved_up_to_a_limit_and_discarded_past_it() {
    let world = workspace();
    let dig = |levels: usize| {
        use rustix::fs::{CWD, Mode, OFlags, mkdirat, openat};
        let mut dir = openat(CWD, world.path("work"), OFlags::DIRECTORY, Mode::empty()).unwrap();
        for _ in 0..levels {
            mkdirat(&dir, "twenty-bytes-a-step", Mode::RWXU).unwrap();
            dir = openat(&dir, "twenty-bytes-a-step", OFlags::DIRECTORY, Mode::empty()).unwrap();
        }
    };
    let depth = || world.sh("find work -name 'twenty*' -printf x").len();
    dig(400);
    let done = world.run("restore snap work").ok();
    assert_equals_source(&world);
    world.run(&format!("restore {} work --discard", undo_of(&done))).ok();
    assert_eq!(depth(), 400);
    world.run("restore snap work --discard").ok();

    dig(3000);
    world.run("restore snap work").fails(4, "path_limit").saying("--discard");
    assert_eq!(depth(), 3000);
    world.sh("ulimit -n 128; $STILLFRAME restore snap work --discard");
    assert_equals_source(&world);
}

#[test]
fn names_that_look_like_staging_are_ordinary_entries() {
    let world = World::new().with_sample();
    world.write("src/.stillframe-0000000000000000.restore/listed", "listed");
    let world = restored(world);
    world.sh("cd work; mkdir .stillframe-1111111111111111{,.restore} ../outside
        echo mine | tee .stillframe-1111111111111111{,.restore}/file ../outside/file
        ln -s ../outside .stillframe-2222222222222222.restore");
    let before = listing(&world.path("work"));
    let done = world.run("restore snap work").ok();
    assert_equals_source(&world);
    assert_eq!(world.read("outside/file"), "mine\n");
    world.run(&format!("restore {} work", undo_of(&done))).ok();
    assert_eq!(listing(&world.path("work")), before);
}

#[test]
fn what_a_killed_restore_left_outside_the_scope_is_cleared_up() {
    let world = World::unprivileged().with_sample();
    chmod(&world.path("src/bin"), 0o555);
    let world = restored(world);
    world.sh(
        "cd work; mkdir -p .stillframe-1111111111111111.restore/new; chmod 5755 bin; rm bin/run",
    );
    world.sh("mkdir -p work/.stillframe-2222222222222222.restore/mine");
    let mine = world.path("work/.stillframe-2222222222222222.restore/mine");
    run_as_is(&world, "restore snap work --only bin/run").ok();
    fs::remove_dir(&mine).and_then(|()| fs::remove_dir(mine.parent().unwrap())).unwrap();
    assert_eq!((mode(&world.path("work/bin")), names(&world.path("work/bin")).len()), (0o555, 1));
    world.assert_no_staging();
}

#[test]
fn modes_that_lock_the_owner_out_are_no_obstacle() {
    let world = restored(World::unprivileged().with_sample());
    world.sh("cd work; mkdir -p a/b; echo secret > a/b/f; ln a/b/f a/twin; echo out > ../outside
        ln ../outside link; chmod 0 a/b/f a/b a bin/run bin link .");
    let outside = || world.path("outside").metadata().map(|m| (m.mode(), m.ctime_nsec())).unwrap();
    let before = outside();
    let planned = run_as_is(&world, "restore snap work --dry-run").ok();
    assert_eq!((mode(&world.path("work")), outside()), (0, before));
    let done = run_as_is(&world, "restore snap work").ok();
    assert_eq!(changes(&done), changes(&planned));
    assert_eq!(done["unsaved"], json!([{"path": "link", "reason": "unreadable_link"}]));
    assert_eq!(outside().0, before.0);
    assert_equals_source(&world);

    run_as_is(&world, &format!("restore {} work", undo_of(&done))).ok();
    let script = "cd work; for p in a a/b a/b/f a/twin; do stat -c %a $p; chmod u+rx $p; done
        cat a/b/f a/twin";
    assert_eq!(world.sh(script), "0\n0\n0\n0\nsecret\nsecret\n");
}

#[test]
fn a_full_disk_changes_nothing_unless_what_fills_it_is_discarded() {
    let world = World::new();
    let Some(_disk) = Mounted::tmpfs(&world, "work", "1m") else { return };
    world.write("src/large", vec![1; 600 << 10]);
    world.capture();
    world.write("work/junk", vec![2; 900 << 10]);
    world.run("restore snap work").fails(5, "no_space");
    assert_eq!(names(&world.path("work")), ["junk"]);
    world.run("restore snap work --discard").ok();
    assert_equals_source(&world);
}

#[test]
fn the_library_restores_and_undoes() {
    use stillframe::{Control, Restore, Signing, Snapshot, Store, Trust};
    let world = World::new().with_sample();
    world.run("capture src -o snap --unsigned").ok();
    world.write("work/mine", "mine");
    let (mut trust, store) = (Trust::default(), Store::new(world.path("store")).unwrap());
    trust.allow_unsigned = true;
    let job = Restore::new().trust(trust).store(store.clone()).signing(Signing::Unsigned);
    let run = |snapshot| job.run(&snapshot, world.path("work"), &Control::new()).unwrap();
    let undo = run(Snapshot::open(world.path("snap")).unwrap()).undo.unwrap();
    assert_equals_source(&world);
    run(store.open(&undo.to_string()).unwrap());
    assert_eq!(fs::read_to_string(world.path("work/mine")).unwrap(), "mine");
    assert_eq!(names(&world.path("work")), ["mine"]);
}
