//! No command writes into a frozen snapshot, although root could.

use crate::support::*;

#[test]
fn every_output_is_refused_inside_another_snapshot() {
    let world = World::new().with_sample();
    world.capture();
    world.sh("$STILLFRAME capture src -o other --no-sync; $STILLFRAME pack snap -o snap.tar
        ln -s other/tree/bin alias; mkdir box");
    let before = listing(&world.path(""));
    for line in [
        "pack snap -o OUT",
        "pack snap --oci OUT",
        "export snap --format checksums -o OUT",
        "materialize snap OUT",
        "materialize snap --tar OUT",
        "scan src -o OUT",
        "capture src -o OUT",
        "capture src --store OUT",
        "unpack snap.tar -o OUT",
        "unpack snap.tar --store OUT",
        "run box --contract OUT --update -- touch ran",
    ] {
        for out in ["other/new", "other/tree/new/deep", "alias/new"] {
            world.run(&line.replace("OUT", out)).fails(4, "output_inside_source");
        }
    }
    world.run("scan src -o other/tree/data.txt").fails(4, "output_inside_source");
    assert_eq!(listing(&world.path("")), before);
}

#[test]
fn a_root_is_not_delivered_into_a_snapshot_in_the_destination() {
    let world = World::new().with_sample();
    world.run("capture src -o run/other --no-sync").ok();
    world.write("src/other/tree/new", "");
    world.run("capture src other/tree/new -o snap --no-sync").ok();
    world.run("materialize snap run").fails(4, "output_inside_source");
    world.run("verify run/other").ok();
}

#[test]
fn a_snapshot_within_a_snapshot_is_not_removed() {
    let world = World::new().with_sample();
    world.run("capture src -o holder/inner --no-sync").ok();
    world.run("capture holder -o snap --no-sync").ok();
    world.run("rm snap/tree/inner").fails(4, "output_inside_source");
    world.run("verify snap").ok();
}

#[test]
fn a_folder_that_only_looks_like_a_snapshot_takes_outputs() {
    let world = World::new().with_sample();
    world.sh("mkdir -p app/{tree,out}; echo {} > app/manifest.json; chmod 555 app");
    world.run("capture src -o app/out/snap --no-sync").ok();
}

#[test]
fn an_output_is_private_if_any_entry_in_it_is() {
    for (make_private, expected) in
        [("true", "644\n"), ("chmod 600 src/bin/run", "600\n"), ("chmod 750 src/bin", "600\n")]
    {
        let world = World::new().with_sample();
        let modes = world.sh(&format!(
            "umask 022; chmod 755 src; {make_private}; sf() {{ $STILLFRAME -q \"$@\" > /dev/null; }}
            sf capture src -o snap; sf pack snap -o packed.tar; sf pack snap --oci image
            sf materialize snap --tar made.tar; mkdir empty; sf diff empty snap --patch -o patch
            stat -c %a packed.tar made.tar patch image/blobs/sha256/* | sort -u"
        ));
        assert_eq!(modes, expected, "{make_private}");
    }
}
