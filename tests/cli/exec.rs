//! `exec`: a command in a workspace, inside a sandbox.

mod attempts;
mod environment;
mod machine;
mod masks;
mod mounts;
mod no_past;
mod processes;
mod sight;
mod statuses;
mod timeouts;
mod workspaces;

use std::process::Command;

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
