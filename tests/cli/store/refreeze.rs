//! `chmod -R u+w` of one snapshot, which reaches all that share its files.

use crate::support::*;

/// A store whose snapshot `kept` shared a file with one that was removed by hand.
fn thawed() -> World {
    let world = World::new();
    world.sh("mkdir src/deps; echo shared > src/deps/lib
        gone=$($STILLFRAME capture src --mount deps); echo more > src/deps/more
        $STILLFRAME capture src --mount deps --tag kept; chmod -R u+w $gone; rm -r $gone");
    world.run("verify kept").fails(1, "differs").naming(&["deps/lib"]).saying("stillframe gc");
    world
}

#[test]
fn a_file_whose_bytes_are_right_is_delivered() {
    thawed().run("materialize kept run").ok();
    if has("bwrap") {
        assert_eq!(thawed().sh("$STILLFRAME exec kept work -- stat -c %a deps/lib"), "444\n");
    }
}

#[test]
fn gc_freezes_it_again() {
    let world = thawed();
    world.run("gc --dry-run").ok();
    world.run("verify kept").fails(1, "differs");
    world.run("gc").ok();
    world.run("verify kept").ok();
}

#[test]
fn a_file_whose_bytes_are_wrong_is_still_refused() {
    let world = thawed();
    world.sh("echo SHARED | tee home/.local/share/stillframe/snapshots/*/tree/deps/lib");
    world.run("materialize kept run").fails(1, "differs").naming(&["deps/lib"]);
}
