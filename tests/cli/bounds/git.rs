//! What a commit, or git itself, can make large.

use super::capped_line;
use crate::support::*;

#[test]
fn gitmodules_that_are_large_or_that_list_as_large_are_refused() {
    let world = World::under("/dev/shm".as_ref());
    world.sh("cd src; git init -q; git commit -q --allow-empty -m one
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib");
    for text in [
        format!("#{}\n", " ".repeat(16 << 20)),
        format!("[submodule \"{}\"]\n{}", "n".repeat(100_000), "a=1\n".repeat(10_000)),
    ] {
        world.write("src/.gitmodules", text);
        world.sh("cd src; git add .gitmodules; git commit -qm more");
        let outcome = capped_line(&world, "capture src --checkout --git none");
        outcome.fails(4, "byte_limit").naming(&[".gitmodules"]);
    }
}

#[test]
fn an_endless_complaint_from_git_is_quoted_briefly() {
    let world = World::new();
    world.sh("git init -q src");
    chmod(
        &world.write("bin/git", "#!/bin/sh\nyes | tr -d '\\n' | head -c 300M >&2\nexit 9"),
        0o755,
    );
    let script = "ulimit -d 131072; PATH=$PWD/bin:$PATH $STILLFRAME --json capture src --tracked";
    world.command("bash").args(["-c", script]).outcome().briefly().fails(5, "io").saying("yyyy");
}
