//! A change in the middle of a capture.

use super::{CAPTURE, Traced, after_call, after_copying, world};
use crate::support::{Mounted, World, has, names};

#[test]
fn each_kind_of_change_is_busy_and_names_its_path() {
    let cases: [(&str, &str, &[&str]); 9] = [
        ("echo -n 1 > a; echo -n 1 > z", "changed_while_copying", &["z"]),
        ("echo -n 1 > a", "changed_after_copying", &["a"]),
        ("touch -r a ../t; echo -n 1 > a; touch -r ../t a", "changed_after_copying", &["a"]),
        ("chmod +x a", "changed_after_copying", &["a"]),
        ("cp -p a ../b; mv ../b a", "changed_after_copying", &["a"]),
        ("touch new", "changed_after_copying", &["new"]),
        ("mv a sub/a", "changed_after_copying", &["a"]),
        ("mv a ../a; mv ../a a", "changed_after_copying", &["."]),
        ("rm a", "changed_after_copying", &["a"]),
    ];
    for (script, code, paths) in cases {
        let Some(world) = world() else { return };
        let mut capture = after_copying(&world, 2, "");
        world.sh(&format!("cd src; {script}"));
        let outcome = capture.outcome().fails(3, code).saying("--wait");
        assert!(
            outcome.json["error"]["paths"] == serde_json::json!(paths),
            "{script}: {outcome:?}"
        );
        world.assert_nothing_at("snap");
    }
}

#[test]
fn an_entry_swapped_between_its_stat_and_its_opening_is_never_read() {
    for (name, swap) in [
        ("sub", "ln -s ../outside src/sub"),
        ("a", "ln -s ../outside/file src/a"),
        ("a", "ln outside/file src/a"),
        ("a", "mkfifo src/a"),
    ] {
        let Some(world) = world() else { return };
        world.write("outside/file", "canary");
        let mut capture = after_call(&world, "newfstatat", &format!("/src>, \"{name}\""));
        world.sh(&format!("mv src/{name} old; {swap}"));
        capture.outcome().fails(3, "changed_while_opening").naming(&[name]);
        assert!(!capture.calls().contains("canary"));
    }
}

#[test]
fn hard_links_made_outside_do_not_make_the_tree_busy() {
    let Some(world) = world() else { return };
    let mut capture = after_copying(&world, 2, "");
    world.sh("ln src/a one; ln src/z two; rm two");
    assert_eq!(capture.outcome().ok()["evidence"], "reread");
}

#[test]
fn churn_in_what_is_left_out_does_not_make_the_tree_busy() {
    for (flags, script) in [
        ("", "mkdir .git; touch .git/x"),
        ("--exclude *.log", "touch a.log sub/b.log; rm a.log"),
        ("a z", "touch sibling; rm -r sub"),
    ] {
        let Some(world) = world() else { return };
        let mut capture = after_copying(&world, 2, flags);
        world.sh(&format!("cd src; {script}"));
        assert_eq!(capture.outcome().ok()["evidence"], "stamps", "{script}");
    }
}

#[test]
fn churn_is_busy_where_no_watch_can_excuse_it() {
    let Some(world) = world() else { return };
    let line = format!("{CAPTURE} --exclude *.log");
    let injections = ["pwrite64:signal=STOP:when=2", "inotify_init1:error=EMFILE"];
    let mut capture = Traced::start(&world, &line, &injections);
    capture.await_stop();
    world.write("src/a.log", "");
    capture.outcome().fails(3, "changed_after_copying").naming(&["."]);
}

#[test]
fn a_watch_sees_a_file_that_leaves_and_comes_back() {
    let Some(world) = world() else { return };
    let line = format!("{CAPTURE} --exclude *.log");
    let injections = ["pwrite64:signal=STOP:when=2", "inotify_add_watch:signal=STOP:when=1"];
    let mut capture = Traced::start(&world, &line, &injections);
    capture.await_stop();
    world.write("src/a.log", "");
    capture.advance();
    world.sh("mv src/a a; mv a src/a");
    capture.outcome().fails(3, "changed_after_copying").naming(&["a"]);
}

#[test]
fn named_paths_that_never_exist_together_are_never_both_taken() {
    let Some(world) = world() else { return };
    world.write("src/p/a", "a");
    world.write("q/b", "b");
    let mut capture = after_copying(&world, 1, "p/a q/b");
    world.sh("mv src/p p; mv q src/q");
    assert!(matches!(capture.outcome().status, Some(2 | 3)));
    world.assert_nothing_at("snap");
}

#[test]
fn a_root_that_is_replaced_gives_the_old_tree_or_is_busy() {
    let Some(world) = world() else { return };
    let mut capture = after_copying(&world, 1, "--wait 1m");
    world.sh("mv src old; mkdir -p src/sub; echo -n 1 | tee src/a src/z src/sub/file");
    capture.outcome().ok();
    assert_eq!(world.sh("cd snap/tree; cat a z sub/file"), "000");
}

#[test]
fn an_unstamped_store_on_tmpfs_is_found_by_the_second_reading() {
    let world = World::new();
    let Some(_mounted) = Mounted::tmpfs(&world, "src", "1m") else { return };
    if !(has("strace") && has("python3")) {
        return;
    }
    world.write("src/a", "0");
    let mut capture = after_copying(&world, 1, "");
    world.sh(
        "python3 -c 'import mmap; f = open(\"src/a\", \"r+\"); mmap.mmap(f.fileno(), 0)[0] += 1'",
    );
    assert_eq!(capture.outcome().status, Some(3));
    world.assert_nothing_at("snap");
}

#[test]
fn a_lower_file_rewritten_through_an_overlay_is_busy() {
    let Some(world) = world() else { return };
    world.sh("mv src lower");
    let Some(_mounted) = Mounted::overlay(&world, "lower", "src") else { return };
    let mut capture = after_copying(&world, 2, "");
    world.sh("echo -n 1 > src/a; touch -r lower/a src/a");
    assert_eq!(capture.outcome().status, Some(3));
    assert_eq!(world.capture()["evidence"], "reread");
    assert_eq!(names(&world.path("snap/tree")), ["a", "sub", "z"]);
    assert_eq!(world.read("snap/tree/a"), "1");
}
