//! Trees that are not at rest. strace stops the binary at an exact call while the test writes.

mod changes;
mod git;
mod pause;
mod quiesce;
mod volumes;
mod waiting;
mod writers;

use crate::crashes::traced::Traced;
use crate::support::{World, has};

const CAPTURE: &str = "capture src -o snap --no-sync --unsigned";

/// A world with `a`, `z` and `sub/file`, which are copied in that order.
fn world() -> Option<World> {
    has("strace").then(World::stamping)?.map(filled)
}

fn filled(world: World) -> World {
    // The order in a directory is that of the inodes, so name them once they are known.
    let mut files = ["src/0", "src/1"].map(|path| world.write(path, "0"));
    files.sort_by_key(|path| std::os::unix::fs::MetadataExt::ino(&path.metadata().unwrap()));
    for (file, name) in files.iter().zip(["src/a", "src/z"]) {
        std::fs::rename(file, world.path(name)).unwrap();
    }
    world.write("src/sub/file", "0");
    world
}

/// A capture that has just written its copy of the `nth` file.
fn after_copying(world: &World, nth: u32, flags: &str) -> Traced {
    let line = format!("{CAPTURE} {flags}");
    Traced::stopped_at(world, line.trim_end(), &format!("pwrite64:when={nth}"))
}

/// A capture that has just made its first call of `name` whose trace holds `words`.
fn after_call(world: &World, name: &str, words: &str) -> Traced {
    let mut rehearsal = Traced::start(world, &CAPTURE.replace("snap", "rehearsal"), &[]);
    rehearsal.outcome().ok();
    let calls = rehearsal.calls();
    let mut of_name = calls.lines().filter(|call| call.starts_with(&format!("{name}(")));
    let nth = of_name.position(|call| call.contains(words)).unwrap() + 1;
    Traced::stopped_at(world, CAPTURE, &format!("{name}:when={nth}"))
}
