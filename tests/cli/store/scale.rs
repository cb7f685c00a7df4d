//! What a capture costs, in system calls.

use super::{STORE, store};
use crate::support::*;

/// The calls of one run that stat or list, each on a line.
fn looks(world: &World, arguments: &str) -> String {
    world.sh(&format!("strace -fyo trace -e trace=%%stat,getdents64 $STILLFRAME {arguments}"));
    world.read("trace")
}

#[test]
fn a_capture_looks_at_few_snapshots_however_many_are_stored() {
    if !has("strace") {
        return;
    }
    let world = World::new().with_sample();
    store(&world, "src");
    let tasks: String = (0..5).map(|n| format!("- {{id: t{n}, sandbox_copy: [f{n}]}}\n")).collect();
    world.write("tasks.yaml", tasks);
    world.sh(&format!(
        "for n in 0 1 2 3 4; do echo $n > src/f$n; done
        cd {STORE}/snapshots; seq -f %064.0f 300 | xargs mkdir"
    ));
    let trace = looks(&world, "capture src --tasks tasks.yaml --no-sync");
    assert_eq!(world.run("list").ok()["snapshots"].as_array().unwrap().len(), 306);
    assert!(!trace.contains("0000000000000000"), "{trace}");
    let is_end_of_listing = |line: &&str| {
        line.contains("getdents64") && line.contains("/snapshots>") && line.ends_with("= 0")
    };
    assert_eq!(trace.lines().filter(is_end_of_listing).count(), 1);
}

#[test]
fn an_unchanged_file_of_the_last_snapshot_gets_one_stat() {
    let Some(world) = World::stamping().map(World::with_sample) else { return };
    world.run("capture src --no-sync").ok();
    if !has("strace") {
        return;
    }
    for change in ["true", "echo other > src/data.txt"] {
        world.sh(change);
        let trace = looks(&world, "capture src --no-sync");
        let is_of_run =
            |line: &&str| line.contains("/tree/bin>, \"run\"") || line.contains("/tree/bin/run>");
        assert_eq!(trace.lines().filter(is_of_run).count(), 1, "{change}: {trace}");
    }
}
