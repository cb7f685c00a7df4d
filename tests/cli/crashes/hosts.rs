//! Two FUSE mounts of one folder stand for two hosts: neither sees the other's locks.

use super::traced::Traced;
use crate::support::*;

fn mount_twice(world: &World) -> Option<[Mounted; 2]> {
    has("strace").then_some(())?;
    world.run("key").ok();
    Some([Mounted::fuse(world, "server", "here")?, Mounted::fuse(world, "server", "there")?])
}

#[test]
fn only_the_host_that_made_a_staging_folder_sweeps_it() {
    let world = World::new().with_sample();
    let Some(_mounts) = mount_twice(&world) else { return };
    let mut rival = Traced::stopped_at(&world, "capture src -o there/snap", "utimensat:when=1");
    world.run("capture src -o here/one --no-sync").ok();
    world.run("capture src -o server/two --no-sync").ok();
    rival.outcome().ok();
    world.run("verify there/snap").ok();

    Traced::start(&world, "capture src -o there/killed", &["utimensat:signal=KILL"]).output();
    assert!(names(&world.path("server"))[0].starts_with(".stillframe-"));
    world.run("capture src -o there/three --no-sync").ok();
    world.assert_no_staging();
}

#[test]
fn a_snapshot_that_another_host_may_be_using_stays() {
    let world = World::new().with_sample();
    let Some(_mounts) = mount_twice(&world) else { return };
    world.run("capture src -o here/snap --no-sync").ok();
    world.run("capture src --store here/store --no-sync").ok();
    world.run("rm here/snap").fails(3, "in_use").saying("STILLFRAME_SINGLE_HOST=1");
    let gc = ["--json", "gc", "--store", "here/store", "--keep", "0"];
    assert_eq!(world.stillframe(gc).outcome().ok()["kept"], 1);

    let alone = |line: &[&str]| world.stillframe(line).env("STILLFRAME_SINGLE_HOST", "1").outcome();
    assert_eq!(alone(&gc).ok()["kept"], 0);
    alone(&["--json", "rm", "here/snap"]).ok();
    world.assert_nothing_at("server/snap");
}
