//! What goes to which stream, for people and for scripts.

use std::fs::File;
use std::process::Output;

use crate::support::*;

fn plain(world: &World, line: &str) -> (Option<i32>, String, String) {
    let Output { status, stdout, stderr } = world.stillframe(line.split(' ')).output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

#[test]
fn stdout_holds_the_result_alone() {
    let world = World::new().with_sample();
    symlink("/etc", &world.path("src/out"));
    let (_, stdout, stderr) = plain(&world, "capture src -o snap");
    assert_eq!(stdout, format!("{}\n", world.path("snap").display()));
    assert!(stderr.starts_with("warning: \"out\"") && stderr.contains("2 files"), "{stderr}");
    assert_eq!(plain(&world, "capture src -o quiet -q").2, "");
    assert_eq!(plain(&world, "verify snap -q"), (Some(0), String::new(), String::new()));
}

#[test]
fn names_are_escaped_wherever_a_person_reads_them() {
    let world = World::new();
    world.capture();
    world.sh("mkfifo src/$'\\e[2J\\n\\xff'");
    let (_, _, refusal) = plain(&world, "capture src -o out");
    let (_, listed, _) = plain(&world, "verify snap --tree src");
    for text in [refusal, listed] {
        assert!(text.contains(r"\u{1b}[2J\n\xff") && !text.contains('\x1b'), "{text:?}");
    }
    assert_eq!(world.run("capture src -o out").json["error"]["paths"][0]["hex"], "1b5b324a0aff");
}

#[test]
fn bad_arguments_are_exit_2_and_still_one_json_object() {
    let world = World::new();
    for line in [
        "",
        "frobnicate",
        "capture --nope",
        "capture --max-bytes lots",
        "capture --threads 0",
        "verify",
    ] {
        world.run(line).fails(2, "usage");
    }
    let (status, stdout, stderr) = plain(&world, "capture --wait 5");
    assert!(status == Some(2) && stdout.is_empty() && stderr.contains("30s"), "{stderr}");
    world.run_args(["capture", "", "-o", "out"]).fails(2, "usage");
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_one_is_not() {
    let world = World::new().with_sample();
    world.capture();
    for (line, status) in
        [("key -q", 0), ("verify snap --json", 0), ("materialize snap --tar -", 141)]
    {
        // Made in the child, since a fork here could inherit a pipe's reading end.
        let script = format!(
            "mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; rm pipe; $STILLFRAME {line} 2>&1 >&4 || echo $?"
        );
        assert_eq!(world.sh(&script).trim().parse().unwrap_or(0), status, "{line}");
        assert!(world.sh(&script).len() <= 4, "{line}");
    }
    let full =
        world.stillframe(["key"]).stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(full.status.code(), Some(5));
}

#[test]
fn the_progress_bar_and_colour_are_for_terminals() {
    let world = World::new().with_sample();
    if !has("script") {
        return;
    }
    let on_terminal = |line: &str| {
        world.sh(&format!("TERM=xterm script -qc \"$STILLFRAME {line}\" /dev/null || true"))
    };
    assert!(on_terminal("quiesce src --gap 1s").contains("watching"));
    assert!(on_terminal("verify missing").contains("\x1b[31merror:"));
    assert!(!on_terminal("verify missing --color never").contains('\x1b'));
    assert_eq!(plain(&world, "quiesce src --gap 300ms").2.lines().count(), 1);
    assert!(plain(&world, "verify missing --color always").2.contains('\x1b'));
}
