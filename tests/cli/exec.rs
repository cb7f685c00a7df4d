//! `exec`: a command in a workspace, inside a sandbox.

mod attempts;
mod checkpoints;
mod environment;
mod machine;
mod masks;
mod mounts;
mod no_past;
mod ports;
mod processes;
mod running;
mod sight;
mod statuses;
mod timeouts;
mod workspaces;

/// All that a lone command can see and do, once more for a command that joins a sandbox.
#[path = "exec"]
#[allow(clippy::duplicate_mod)]
mod joined {
    use super::*;

    mod environment;
    mod machine;
    mod masks;
    mod ports;
    mod sight;
    mod timeouts;
}

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::support::*;

/// The only `PATH` of a sandboxed command, since the developer's may lead out of sight.
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// A world whose tag `t` has a file, and the mount `lib/deps` with a scratch directory.
fn prepared(world: Option<World>) -> Option<World> {
    let world = world.filter(|_| has("bwrap"))?;
    if !Command::new("bwrap").arg("--help").succeeds().contains("--overlay-src") {
        skip("this version of bubblewrap has no overlays");
        return None;
    }
    world.write("src/code.txt", "code\n");
    world.write("src/lib/deps/pkg/index.js", "dep\n");
    let task = "id: t\nrepo: src\nsandbox_copy: [code.txt]\n\
                sandbox_dependencies: [{source: lib/deps, scratch: [.cache], symlinks: keep}]\n";
    world.write("task.yaml", task);
    capture(&world, "t");
    Some(world)
}

fn capture(world: &World, tag: &str) {
    world.run(&format!("capture --tasks task.yaml --task t --tag {tag} --no-sync")).ok();
}

/// One world for the user who runs the tests, and one for a user who is not root.
fn for_both_users(test: impl Fn(&World)) {
    [World::stamping, World::stamping_unprivileged]
        .iter()
        .filter_map(|new| prepared(new()))
        .for_each(|w| test(&w));
}

/// `exec` with the words of `line`, running `script` in a shell.
fn command(world: &World, line: &str, script: &str) -> Command {
    let mut command = world.stillframe(["exec"]);
    command.env("PATH", SYSTEM_PATH).args(line.split_whitespace());
    command.args(["--", "sh", "-ec", script]);
    command
}

/// The stdout of a script that must succeed.
#[track_caller]
fn sh(world: &World, line: &str, script: &str) -> String {
    command(world, line, script).succeeds()
}

fn json(world: &World, line: &str, script: &str) -> Outcome {
    command(world, &format!("--json {line}"), script).outcome()
}

fn store(world: &World, below: &str) -> std::path::PathBuf {
    world.path("home/.local/share/stillframe").join(below)
}

/// A `PATH` on which `bwrap` first runs `prelude`, and then is the real one.
fn wrapped_bubblewrap(world: &World, prelude: &str) -> String {
    let script = format!("#!/bin/bash\n{prelude}\nPATH={SYSTEM_PATH} exec bwrap \"$@\"\n");
    chmod(&world.write("wrapped/bwrap", script), 0o755);
    format!("{}:{SYSTEM_PATH}", world.path("wrapped").display())
}

/// Returns once the command has printed its first line.
fn started(mut command: Command) -> Child {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line.trim_end(), "ready");
    child
}

/// Whether every process that had the command's stdout has ended, or does so in time.
fn all_end(child: &mut Child) -> bool {
    let pipe = child.stdout.take().unwrap();
    let mut watched = [rustix::event::PollFd::new(&pipe, rustix::event::PollFlags::HUP)];
    let patience = rustix::event::Timespec { tv_sec: 20, tv_nsec: 0 };
    rustix::event::poll(&mut watched, Some(&patience)).unwrap() == 1
}
