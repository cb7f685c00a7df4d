//! `rm` removes snapshots, and nothing else.

use crate::support::*;

#[test]
fn a_frozen_snapshot_goes_without_root_and_no_link_is_followed() {
    let world = World::unprivileged().with_sample();
    world.write("outside/file", "stays");
    symlink(world.path("outside"), &world.path("src/link"));
    world.capture();
    world.sh("chmod 0 snap/tree/bin; chmod 555 outside");
    let before = listing(&world.path("outside"));
    world.run("rm snap/").ok();
    world.assert_nothing_at("snap");
    assert_eq!((listing(&world.path("outside")), mode(&world.path("outside"))), (before, 0o555));
}

#[test]
fn anything_else_is_refused_untouched() {
    let world = World::new().with_sample();
    world.capture();
    world.sh("ln -s snap link; mkdir -p webapp/tree; echo {} > webapp/manifest.json
        cp -a snap annotated; chmod u+w annotated; touch annotated/notes");
    let before = listing(&world.path(""));
    for path in ["src", "src/data.txt", "link", "link/", "webapp", "annotated", "snap/tree", "."] {
        world.run(&format!("rm {path}")).fails(4, "not_a_snapshot");
    }
    world.run("rm missing").fails(2, "not_found");
    assert_eq!(listing(&world.path("")), before);
}

#[test]
fn one_refusal_does_not_spare_the_others() {
    let world = World::new().with_sample();
    world.capture();
    let outcome = world.run("rm src snap").fails(4, "not_a_snapshot");
    assert_eq!(outcome.json["removed"], serde_json::json!([{"path": world.path("snap")}]));
    world.assert_nothing_at("snap");
}

#[test]
fn a_snapshot_under_a_shared_lock_stays() {
    let world = World::new().with_sample();
    world.capture();
    let user = std::fs::File::open(world.path("snap")).unwrap();
    user.lock_shared().unwrap();
    world.run("rm snap").fails(3, "in_use");
    world.run("verify snap").ok();
    user.unlock().unwrap();
    world.run("rm snap").ok();
}

#[test]
fn another_users_snapshot_keeps_its_name() {
    if !is_root() {
        return skip("two users need root");
    }
    let world = World::unprivileged().with_sample();
    world.capture();
    let mut rm = world.stillframe(["--json", "rm", "snap"]);
    std::process::Command::new("chown").args(["-R", "0"]).arg(world.path("snap")).succeeds();
    rm.outcome().fails(5, "permission_denied");
    world.assert_no_staging();
    world.run("verify snap").ok();
}

#[test]
fn removal_stops_at_a_mount_point() {
    let world = World::new().with_sample();
    world.capture();
    world.write("precious/file", "stays");
    let Some(mut mount) = Mounted::bind(&world, "precious", "snap/tree/bin") else { return };
    let outcome = world.run("rm snap");
    mount.0 = world.path(world.sh("ls -d .stillframe-*/tree/bin").trim());
    outcome.fails(5, "io").saying("tree/bin");
    assert_eq!(world.read("precious/file"), "stays");
}

#[test]
fn a_kernel_that_cannot_name_mount_points_loses_nothing_in_them() {
    let world = World::new().with_sample();
    world.capture();
    world.write("precious/file", "stays");
    world.run("materialize snap work").ok();
    let Some(_added) = Mounted::bind(&world, "precious", "work/added") else { return };
    let Some(mut mount) = Mounted::bind(&world, "precious", "snap/tree/bin") else { return };
    let old = "strace -f -o trace --inject=statx:error=ENOSYS $STILLFRAME";
    let said =
        world.sh(&format!("{old} restore snap work --discard 2>&1; {old} rm snap 2>&1 || :"));
    mount.0 = world.path(world.sh("ls -d .stillframe-*/tree/bin").trim());
    assert!(said.contains("\"added\" is another") && said.contains("tree/bin"), "{said}");
    assert_eq!(world.read("precious/file"), "stays");
}
