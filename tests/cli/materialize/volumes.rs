//! Destinations on file systems that fill up, refuse renames or share blocks.

use super::with_roots;
use crate::support::*;

#[test]
fn a_mount_at_a_target_is_refused_before_anything_changes() {
    let world = with_roots(World::new());
    world.write("run/file/mine", "mine");
    let Some(_mount) = Mounted::tmpfs(&world, "run/z", "1m") else { return };
    let before = listing(&world.path("run"));
    world.run("materialize snap run").fails(3, "in_use").saying("unmount");
    assert_eq!(listing(&world.path("run")), before);
}

#[test]
fn a_mount_below_a_target_keeps_its_files() {
    let world = with_roots(World::new());
    world.write("precious/file", "stays");
    let Some(_mount) = Mounted::bind(&world, "precious", "run/z/bound") else { return };
    let warnings = world.run("materialize snap run").ok()["warnings"].take();
    assert!(warnings[0].as_str().unwrap().contains("another file system"), "{warnings}");
    assert_eq!(world.read("precious/file"), "stays");
}

#[test]
fn a_full_disk_leaves_the_destination_as_it_was() {
    let world = World::new().with_sample();
    world.write("src/large", vec![1; 2 << 20]);
    world.run("capture src bin large -o snap --no-sync").ok();
    let Some(_mount) = Mounted::tmpfs(&world, "run", "1m") else { return };
    world.write("run/bin/mine", "mine");
    let before = listing(&world.path("run"));
    world.run("materialize snap run").fails(5, "no_space");
    assert_eq!(listing(&world.path("run")), before);
}

#[test]
fn directories_in_an_overlays_lower_layer_are_replaced() {
    let Some(world) = World::stamping().map(with_roots) else { return };
    world.sh("mkdir -p lower/{a/deep/stale,file,z}; touch lower/{kept,a/kept,z/stale}");
    let Some(_mount) = Mounted::overlay(&world, "lower", "run") else { return };
    assert_eq!(world.run("materialize snap run").ok()["warnings"], serde_json::json!([]));
    world.run("verify snap --tree run").ok();
    assert_eq!(names(&world.path("run")), ["a", "file", "kept", "z"]);
    assert_eq!(names(&world.path("run/a")), ["deep", "kept"]);
}

#[test]
fn reflinks_take_no_space_and_share_no_write() {
    check_reflinks(|world| Mounted::image(world, "disk", 320, "mkfs.xfs -q"));
}

#[test]
fn reflinks_work_on_btrfs_too() {
    check_reflinks(|world| Mounted::btrfs(world, "disk"));
}

fn check_reflinks(mount: impl FnOnce(&World) -> Option<Mounted>) {
    let world = World::new();
    let Some(_mount) = mount(&world) else { return };
    world.write("src/large", vec![7; 16 << 20]);
    world.run("capture src -o disk/snap").ok();
    let free = || {
        world.sh("sync -f disk");
        let volume = rustix::fs::statvfs(world.path("disk")).unwrap();
        volume.f_bfree * volume.f_frsize
    };
    let before = free();
    world.run("materialize disk/snap disk/run").ok();
    assert!(before.saturating_sub(free()) < 1 << 20);
    world.run("verify disk/snap --tree disk/run").ok();
    world.sh("echo x | dd of=disk/run/large conv=notrunc");
    world.run("verify disk/snap").ok();
    tamper(&world.path("disk/snap/tree/large"), |path| write(path, vec![8; 16 << 20]));
    world.run("materialize disk/snap disk/other").fails(1, "differs");
}

#[test]
fn a_target_may_lie_on_another_file_system_than_the_destination() {
    let world = with_roots(World::new());
    let Some(_mount) = Mounted::tmpfs(&world, "run/a", "1m") else { return };
    world.write("run/a/deep/sub/stale", "");
    world.run("materialize snap run").ok();
    world.run("verify snap --tree run").ok();
    world.assert_no_staging();
}
