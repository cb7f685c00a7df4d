//! `--confine`, against the real Landlock.

use std::path::Path;

use super::run;
use crate::support::*;

/// If the kernel has no Landlock, the test is skipped and should return.
fn can_confine(world: &World) -> bool {
    let outcome = world.run("run src --contract /dev/null --update --confine -- true");
    let is_refused = outcome.json["error"]["code"] == "cannot_confine";
    if is_refused {
        skip("this kernel cannot confine writes");
    }
    !is_refused
}

#[test]
fn nothing_outside_is_written() {
    for world in [World::new(), World::unprivileged()] {
        if !can_confine(&world) {
            return;
        }
        world.write("outside/file", "precious");
        let before = listing(&world.path("outside"));
        for attempt in [
            "echo x > ../x",
            "echo x >> ../outside/file",
            "perl -e 'truncate q(../outside/file), 0 or exit 1'",
            "rm -f ../outside/file",
            "mv ../outside/file ../outside/moved",
            "mkdir ../outside/new",
            "ln ../outside/file hard",
            "ln -s ../outside/file soft; echo x > soft",
            "mknod null c 1 3",
        ] {
            assert_eq!(
                run(&world, "--update --confine", attempt).ok()["exit_code"],
                1,
                "{attempt}"
            );
        }
        world.assert_nothing_at("x");
        assert_eq!(listing(&world.path("outside")), before);
    }
}

#[test]
fn the_sandbox_devices_tmpdir_and_allowed_paths_stay_writable() {
    let world = World::unprivileged();
    if !can_confine(&world) {
        return;
    }
    world.write("cache/old", "");
    world.write(
        "script",
        "set -e; mkdir a b; echo 1 > a/f; ln a/f b/f; echo > /dev/null; echo said > /dev/stderr
        mv $(mktemp) moved; touch $TMPDIR/left; stat -c %a $TMPDIR; echo $TMPDIR > ../log
        rm ../cache/old",
    );
    world.write("log", "");
    let mode = world.sh("$STILLFRAME run src --contract c.json --update -q --confine \
        --allow-write cache --allow-write log -- bash ../script 2> stderr | cat");
    assert_eq!((mode, world.read("stderr")), ("700\n".to_owned(), "said\n".to_owned()));
    assert!(world.read("c.json").contains("\"exit_code\":0"));
    assert!(!Path::new(world.read("log").trim()).exists());
    run(&world, "--confine --allow-write absent", "true").fails(2, "not_found").naming(&["absent"]);
    run(&world, "--allow-write cache", "true").fails(2, "usage");
}

#[test]
fn a_kernel_that_cannot_confine_runs_nothing() {
    let world = World::new();
    if !has("strace") || !can_confine(&world) {
        return;
    }
    let traced = |fault: &str| {
        let mut strace = world.command("strace");
        strace.args(["-f", "-o", "/dev/null", "-e", &format!("inject=landlock_{fault}")]);
        let line = "run src --json --contract c.json --update --confine -- touch ran";
        strace.arg(world.binary()).args(line.split(' ')).outcome()
    };
    // None at all, and a version that lets `truncate` through.
    for fault in ["create_ruleset:error=ENOSYS", "create_ruleset:retval=2:when=1"] {
        traced(fault).fails(4, "cannot_confine");
    }
    traced("restrict_self:error=E2BIG").fails(5, "io");
    world.assert_nothing_at("src/ran");
}

#[test]
fn a_command_cannot_redirect_the_recording() {
    let world = World::new();
    world.write("precious", "kept");
    world
        .run("run src --contract src/c.json --update -- ln -s ../precious c.json")
        .fails(4, "symlink");
    assert_eq!(world.read("precious"), "kept");
}
