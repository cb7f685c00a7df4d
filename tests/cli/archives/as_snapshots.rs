//! An archive in the place of a snapshot, and as a capture's output.

use crate::support::*;

/// Packs `snap` again with tar, after `damage` has been done to a copy of it.
fn repacked(world: &World, damage: &str) {
    world.sh(&format!(
        "rm -rf bad.tar; cp -a snap bad; cd bad; chmod u+w tree; {damage}
        tar -cf ../bad.tar manifest.json manifest.json.sig tree; cd ..; chmod -R u+w bad; rm -r bad"
    ));
}

#[test]
fn a_capture_writes_the_archive_that_pack_would() {
    let world = World::new().with_sample();
    let id = world.capture()["id"].take();
    for name in ["a.tar", "a.tar.gz", "new/a.tar.zst", "a.tgz"] {
        let captured = world.run(&format!("capture src -o {name}")).ok();
        assert_eq!((&captured["id"], captured["path"].as_str()), (&id, world.path(name).to_str()));
        world.sh(&format!("$STILLFRAME pack snap -o packed/{name}; cmp {name} packed/{name}"));
        let verified = world.run(&format!("verify {name}")).ok();
        assert_eq!((&verified["id"], &verified["path"]), (&id, &captured["path"]));
        world.run(&format!("capture src -o {name}")).fails(4, "output_exists");
    }
    world.run("capture src -o a.tar.xz").fails(2, "usage");
    world.run("capture src -o src/a.tar").fails(4, "output_inside_source");
    world.run("capture src -o src/a.tar --exclude *.tar").ok();
    world.assert_no_staging();
}

#[test]
fn a_capture_that_fails_leaves_no_archive() {
    let world = World::new().with_sample();
    let _writer = std::fs::File::create(world.path("src/log")).unwrap();
    world.run("capture src -o a.tar").fails(3, "open_for_writing");
    world.assert_nothing_at("a.tar");
}

#[test]
fn verify_lists_every_difference_in_an_archive() {
    let world = World::new().with_sample();
    world.write("src/large", vec![7; 700_000]);
    world.write("src/empty", "");
    world.capture();
    repacked(&world, "true");
    world.run("verify bad.tar").ok();
    repacked(
        &world,
        "chmod u+w tree/{large,data.txt}; printf x | dd of=tree/large seek=600000 bs=1 conv=notrunc
        echo longer > tree/data.txt; ln -sfn other tree/latest; echo new > tree/added; rm -f tree/empty
        chmod 4555 tree/bin/run",
    );
    let expected = [
        "added added",
        "modified bin/run mode",
        "modified data.txt content,size",
        "removed empty",
        "modified large content,mode",
        "modified latest target",
    ];
    assert_eq!(world.run("verify bad.tar").fails(1, "differs").differences(), expected);
    world.run("verify bad.tar --only bin").fails(1, "differs").naming(&["bin/run"]);
    world.run("verify bad.tar --only bin --ignore-modes").ok();
    world.run("materialize bad.tar run").fails(2, "invalid_archive");
    world.assert_nothing_at("run");
}

#[test]
fn verify_refuses_an_archive_that_is_cut_short_or_is_a_strangers() {
    let world = World::new().with_sample();
    world.run("capture src -o a.tar.zst").ok();
    world.sh("head -c -5 a.tar.zst > cut.tar.zst; $STILLFRAME verify - < a.tar.zst");
    world.run("verify cut.tar.zst").fails(2, "invalid_archive");
    world.write("empty.tar", "");
    world.run("verify empty.tar").fails(2, "invalid_archive");
    world.sh("rm -r home/.config");
    for line in ["verify a.tar.zst", "materialize a.tar.zst run"] {
        world.run(line).fails(1, "unknown_signer");
    }
    world.assert_nothing_at("run");
    world.run("diff a.tar.zst src").ok();
}

#[test]
fn verify_writes_nothing() {
    let Some(world) = has("strace").then(|| World::new().with_sample()) else { return };
    world.run("capture src -o a.tar.zst").ok();
    let trace = world.sh("strace -fo trace -e trace=%file $STILLFRAME verify a.tar.zst; cat trace");
    assert!(!trace.contains("O_CREAT") && !trace.contains("mkdir"), "{trace}");
}

#[test]
fn an_archive_is_compared_and_delivered_as_its_snapshot_is() {
    let world = World::new().with_sample();
    world.run("capture src data.txt --mount bin -o a.tar.zst").ok();
    let made = world.run("materialize a.tar.zst deep/run").ok();
    assert_eq!(made["path"].as_str(), world.path("a.tar.zst").to_str());
    assert_eq!(world.read("deep/run/bin/run"), world.read("src/bin/run"));
    world.run("verify a.tar.zst --tree deep/run").ok();
    world.write("deep/run/data.txt", "edited\n");
    let changed = ["modified data.txt content,size"];
    assert_eq!(world.run("diff a.tar.zst deep/run").fails(1, "differs").differences(), changed);
    let patch = world.run("diff a.tar.zst deep/run --patch").ok()["patch"].take();
    assert!(patch.as_str().unwrap().contains("+edited"), "{patch}");
    world.run("capture deep/run --hash blake3 -o b.tar").ok();
    assert_eq!(world.run("diff a.tar.zst b.tar").fails(1, "differs").differences(), changed);
    assert!(world.run("materialize a.tar.zst deep/run").ok()["undo"].is_string());
    assert_eq!(world.read("deep/run/data.txt"), "hello");
    world.run("restore a.tar.zst other").fails(2, "not_a_directory").saying("unpack");
    world.assert_no_staging();
}

#[test]
fn a_delta_is_verified_with_its_base() {
    let world = World::new().with_sample();
    let base = world.run("capture src --tag old --no-share").ok()["path"].take();
    world.write("src/new", "more");
    world.sh("$STILLFRAME capture src -o snap; $STILLFRAME pack snap --base old -o delta.tar");
    world.run("verify delta.tar").ok();
    world.run("diff delta.tar src").ok();
    world.run("verify delta.tar --store other").fails(2, "not_found").saying("delta");
    let shared = std::path::Path::new(base.as_str().unwrap()).join("tree/data.txt");
    tamper(&shared, |path| write(path, "HELLO"));
    world.run("verify delta.tar").fails(1, "differs").naming(&["data.txt"]);
}
