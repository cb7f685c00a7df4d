//! Signals, crashes and failing disks: a whole snapshot or none, and nothing left for long.

mod hosts;
mod materialize;
pub mod traced;

use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use self::traced::Traced;
use crate::support::{Mounted, World, has, listing, names, symlink};

const CAPTURE: &str = "capture src -o out/snap";
/// A call in each phase: making the staging, copying, sealing and syncing.
const BEFORE_THE_RENAME: [&str; 4] = ["flock", "utimensat", "symlinkat", "fsync"];

/// A sample with the key made, so that every call traced is the capture's own.
fn world() -> Option<World> {
    has("strace").then(|| {
        let world = World::new().with_sample();
        world.run("key").ok();
        world
    })
}

fn staging(world: &World) -> Vec<String> {
    names(&world.path("out")).into_iter().filter(|name| name.starts_with(".stillframe-")).collect()
}

#[test]
fn an_interrupt_cleans_up_and_kills_by_the_same_signal() {
    let Some(world) = world() else { return };
    for (name, signal) in [("INT", Signal::INT), ("TERM", Signal::TERM), ("HUP", Signal::HUP)] {
        for call in BEFORE_THE_RENAME {
            let injection = format!("{call}:signal={name}:when=1");
            let output = Traced::start(&world, CAPTURE, &[&injection]).output();
            assert_eq!(output.status.signal(), Some(signal.as_raw()), "{injection}: {output:?}");
            world.assert_nothing_at("out");
        }
    }
}

#[test]
fn an_interrupt_does_not_wait_for_the_end_of_a_file() {
    let Some(world) = world() else { return };
    world.write("src/large", vec![1; 8 << 20]);
    let mut traced = Traced::start(&world, CAPTURE, &["pwrite64:signal=INT:when=4"]);
    assert_eq!(traced.output().status.signal(), Some(Signal::INT.as_raw()));
    assert_eq!(traced.calls().matches("pwrite64(").count(), 4);
    world.assert_nothing_at("out");
}

#[test]
fn an_interrupt_ends_a_wait() {
    let Some(world) = world() else { return };
    let _writer = std::fs::File::create(world.path("src/log")).unwrap();
    for line in ["capture src -o out/snap --wait 1d", "quiesce src --gap 1d"] {
        let output = Traced::start(&world, line, &["clock_nanosleep:signal=TERM:when=5"]).output();
        assert_eq!(output.status.signal(), Some(Signal::TERM.as_raw()), "{output:?}");
        world.assert_nothing_at("out");
    }
}

#[test]
fn what_sigkill_leaves_is_swept_by_the_next_capture() {
    let Some(world) = world() else { return };
    for call in BEFORE_THE_RENAME.into_iter().chain(["renameat2"]) {
        let output = Traced::start(&world, CAPTURE, &[&format!("{call}:signal=KILL")]).output();
        assert_eq!(output.status.signal(), Some(Signal::KILL.as_raw()));
        assert_eq!(staging(&world).len(), 1, "{call}");
        assert!(!world.path("out/snap").exists());
        world.run(&format!("capture src -o out/{call} --no-sync")).ok();
        world.assert_no_staging();
    }
}

#[test]
fn frozen_leftovers_are_swept_without_privilege() {
    if !has("strace") {
        return;
    }
    let world = World::unprivileged().with_sample();
    Traced::start(&world, "capture src -o out/snap --unsigned", &["renameat2:signal=KILL"])
        .output();
    assert_eq!(staging(&world).len(), 1);
    world.run("capture src -o out/snap --unsigned --no-sync").ok();
    assert_eq!(names(&world.path("out")), ["snap"]);
}

#[test]
fn the_sweep_takes_only_staging_and_follows_no_link() {
    let world = World::new().with_sample();
    world.write("precious/file", "kept");
    world.write("out/.stillframe-notes/file", "kept");
    symlink("../precious", &world.path("out/.stillframe-0000000000000001"));
    symlink("../../precious", &world.path("out/.stillframe-0000000000000002/link"));
    world.run("capture src -o out/snap --no-sync").ok();
    assert_eq!(staging(&world), [".stillframe-0000000000000001", ".stillframe-notes"]);
    assert_eq!(world.read("precious/file"), "kept");
}

#[test]
fn the_sweep_stops_at_a_mount_point() {
    let world = World::new().with_sample();
    world.write("precious/file", "kept");
    let at = "out/.stillframe-0000000000000001/tree";
    let Some(_mounted) = Mounted::bind(&world, "precious", at) else { return };
    world.run("capture src -o out/snap --no-sync").ok();
    assert_eq!(world.read("precious/file"), "kept");
}

#[test]
fn a_live_rivals_staging_is_left_alone() {
    let Some(world) = world() else { return };
    let mut rival = Traced::stopped_at(&world, CAPTURE, "utimensat:when=1");
    let before = listing(&world.path("out"));
    world.run("capture src -o out/other --no-sync").ok();
    let after = listing(&world.path("out"));
    assert!(before.iter().all(|(path, entry)| after.get(path) == Some(entry)));
    rival.outcome().ok();
    world.run("verify out/snap").ok();
}

#[test]
fn a_staging_swept_before_it_is_locked_is_made_again() {
    let Some(world) = world() else { return };
    std::fs::create_dir(world.path("out")).unwrap();
    let mut rival = Traced::stopped_at(&world, CAPTURE, "mkdirat:when=1");
    assert_eq!(staging(&world).len(), 1);
    world.run("capture src -o out/other --no-sync").ok();
    world.assert_no_staging();
    rival.outcome().ok();
    world.run("verify out/snap").ok();
}

#[test]
fn of_two_rivals_for_one_output_the_later_is_refused() {
    let Some(world) = world() else { return };
    for flags in [&[][..], &["renameat2:error=EINVAL"]] {
        let injections = [flags, &["symlinkat:signal=STOP"]].concat();
        let mut late = Traced::start(&world, CAPTURE, &injections);
        late.await_stop();
        // Of all that could be there, a plain rename would replace only this.
        std::fs::create_dir(world.path("out/snap")).unwrap();
        late.outcome().fails(4, "output_exists");
        std::fs::remove_dir(world.path("out/snap")).unwrap();
        world.assert_no_staging();
    }
}

#[test]
fn a_file_system_without_rename_flags_still_gets_its_snapshot() {
    let Some(world) = world() else { return };
    for errno in ["EINVAL", "ENOSYS"] {
        let (line, injection) =
            (format!("capture src -o {errno}"), format!("renameat2:error={errno}"));
        let mut traced = Traced::start(&world, &line, &[&injection]);
        traced.outcome().ok();
        assert!(traced.calls().contains("INJECTED"));
        world.run(&format!("verify {errno}")).ok();
    }
}

#[test]
fn a_full_disk_is_no_space_and_gets_its_room_back() {
    for (size, content) in [("64k", vec![1; 100_000]), ("1m,nr_inodes=8", vec![1])] {
        let world = World::new().with_sample();
        world.write("src/more", content);
        let Some(_disk) = Mounted::tmpfs(&world, "disk", size) else { return };
        world.run("capture src -o disk/out/snap").fails(5, "no_space").saying("free some space");
        assert_eq!(names(&world.path("disk")), [""; 0]);
        world.run("capture src --store disk/store").fails(5, "no_space");
        world.assert_no_staging();
    }
}

#[test]
fn a_file_size_limit_is_an_error_and_not_a_death() {
    let world = World::new().with_sample();
    world.write("src/large", vec![1; 100_000]);
    let status = world.sh("ulimit -f 16; $STILLFRAME capture src -o snap || echo $?");
    assert_eq!(status, "5\n");
    world.assert_nothing_at("snap");
}

/// What is synced before the rename and what after, as a call and a path below `out`.
fn syncs(world: &World, line: &str) -> [Vec<String>; 2] {
    let mut traced = Traced::start(world, line, &[]);
    traced.outcome().ok();
    let (calls, top) = (traced.calls(), world.path("out").display().to_string());
    let sync = |line: &str| {
        let (call, path) = line.split_once('(').filter(|(call, _)| call.contains("sync"))?;
        let path = path.split(['<', '>']).nth(1)?.replace(&top, "out");
        let is_staging = |name: &&str| name.starts_with(".stillframe-");
        let staging = path.split('/').find(is_staging).unwrap_or("STAGING");
        Some(format!("{call} {}", path.replace(staging, "STAGING")))
    };
    let (before, after) = calls.split_once("renameat2(").unwrap();
    [before, after].map(|calls| calls.lines().filter_map(sync).collect())
}

#[test]
fn data_is_synced_before_the_rename_and_the_parent_after() {
    let Some(world) = world() else { return };
    let [mut before, after] = syncs(&world, CAPTURE);
    let (after, notes) = after.split_at(2);
    assert!(notes.last().unwrap().contains("/stillframe/masks"), "{notes:?}");
    before.sort();
    let all = ["", "/manifest.json", "/manifest.json.sig", "/tree", "/tree/bin", "/tree/bin/run"];
    let all = all.iter().chain(&["/tree/data.txt"]).map(|path| format!("fsync out/STAGING{path}"));
    assert_eq!(before, all.collect::<Vec<_>>());
    let above = world.path("out").parent().unwrap().display().to_string();
    assert_eq!(after, [format!("fsync {above}"), "fsync out".to_owned()]);

    for number in 0..100 {
        world.write(format!("src/{number}"), "");
    }
    let [before, after] = syncs(&world, "capture src -o out/many");
    assert_eq!([&before[..], &after[..1]], [["syncfs out/STAGING"], ["fsync out"]]);
    assert_eq!(syncs(&world, "capture src -o out/quick --no-sync"), [[""; 0]; 2]);
}

#[test]
fn an_idle_wait_syncs_nothing() {
    let Some(world) = world() else { return };
    world.sh("touch src/{1..300}");
    let _writer = std::fs::File::create(world.path("src/log")).unwrap();
    let log = world.sh("strace -f --seccomp-bpf -e trace=syncfs -o trace \
        $STILLFRAME --threads 1 capture src -o snap --wait 1s || test $? = 3; cat trace");
    // The files fill one batch, which is flushed once.
    assert!(log.matches("syncfs(").count() <= 1, "{log}");
}

#[test]
fn a_sync_that_fails_publishes_nothing() {
    let Some(world) = world() else { return };
    // Seven before the rename, and two after it.
    for nth in 1..=9 {
        let injection = format!("fsync:error=EIO:when={nth}");
        Traced::start(&world, CAPTURE, &[&injection]).outcome().fails(5, "io");
        world.assert_nothing_at("out");
    }
}

#[test]
fn a_stat_that_fails_is_never_taken_for_a_busy_tree() {
    let Some(world) = world() else { return };
    let line = "capture src -o out/snap --no-sync";
    let mut whole = Traced::start(&world, "capture src -o own/snap --no-sync", &[]);
    whole.outcome().ok();
    let calls = whole.calls();
    let stats = calls.lines().filter(|call| call.starts_with("newfstatat(")).zip(1..);
    let below_the_root: Vec<_> =
        stats.filter(|(call, _)| call.contains("/src>, \"latest")).collect();
    assert_eq!(below_the_root.len(), 3, "{calls}");
    for (_, nth) in below_the_root {
        let injection = format!("newfstatat:error=EIO:when={nth}");
        Traced::start(&world, line, &[&injection]).outcome().fails(5, "io").naming(&["latest"]);
    }
}
