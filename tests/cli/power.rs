//! Power cuts and changes of disk. The tree and the store lie on one loop image.

use crate::support::*;

/// Runs a script that mounts `image` at `disk`, in a mount namespace of its own. Otherwise
/// another test's sandbox could copy the mount, and keep it alive while we unmount it.
fn with_own_mounts(world: &World, script: &str) -> Option<String> {
    if !is_root() {
        skip("mounting needs root");
        return None;
    }
    (has("mkfs.ext4") && has("mkfs.xfs")).then_some(())?;
    let script = format!("mkdir disk; truncate -s 300M image\n{script}");
    let shell = ["--mount", "bash", "-euo", "pipefail", "-c", &script];
    Some(world.command("unshare").args(shell).succeeds())
}

/// Runs `script` on a new ext4 image and on a new XFS one. In it, `cut` loses all that has not
/// reached the disk, and `other` is another program's `fsync`, which commits the journal.
fn on_each_disk(script: &str) {
    const PRELUDE: &str = r#"
        export STILLFRAME_STORE=$PWD/disk/store
        sf() { $STILLFRAME -q "$@"; }
        cut() { cd ..; xfs_io -xc shutdown disk; umount disk; mount -o loop image disk; cd disk; }
        other() { echo . | dd of=other conv=fsync status=none; }
        overwrite() { echo $2 | dd of=$1 conv=notrunc,fdatasync status=none; }
        trap 'echo "failed: $BASH_COMMAND" >&2' ERR
        mount -o loop image disk; cd disk; mkdir app
    "#;
    for mkfs in ["mkfs.ext4 -q -I 256", "mkfs.xfs -q"] {
        with_own_mounts(&World::new(), &format!("{mkfs} image{PRELUDE}{script}"));
    }
}

#[test]
fn a_cut_that_keeps_the_data_and_loses_the_stamps_fools_no_cache() {
    has("bwrap").then(|| {
        on_each_disk(
            "echo AAAA > app/db; sf capture app --tag t
            sf restore t copy; sf exec t work -- true
            sf diff t copy; sf diff t work; sf capture app; sync -f .
            for tree in app copy work; do overwrite $tree/db BBBB; done
            cut
            grep -q BBBB app/db
            grep -q BBBB $(sf capture app)/tree/db
            sf diff t copy && exit 1
            sf restore t copy --discard; grep -q AAAA copy/db
            sf exec t work --reset -- grep -q AAAA db",
        );
    });
}

#[test]
fn a_cut_that_keeps_the_stamps_and_loses_the_data_fools_no_cache() {
    on_each_disk(
        "echo AAAA > app/db; sync -f .
        echo BBBB | dd of=app/db conv=notrunc status=none
        sf capture app; sync store/cache/*; other; cut
        cmp app/db $(sf capture app)/tree/db",
    );
}

#[test]
fn a_snapshot_that_was_not_synced_is_not_vouched_for_after_a_cut() {
    on_each_disk(
        "truncate -s 1M app/sparse; echo data | dd of=app/sparse conv=notrunc status=none
        sync -f .; sf capture app --no-sync
        sync store/cache/*
        other; cut
        sf verify $(sf capture app)",
    );
}

#[test]
fn what_a_job_has_reported_outlasts_a_cut() {
    has("bwrap").then(|| {
        on_each_disk(
            "for n in {1..100}; do echo $n > app/$n; done; sync -f .
            sf capture app --tag t; cut; sf verify t
            sf exec t work -- true; cut; sf diff t work
            sf exec t work --allow-read . -- test ! -e $PWD/app/1
            sf restore t restored; cut; sf diff t restored
            sf materialize t made; cut; sf diff t made
            sf pack t -o t.tar; cut; sf unpack t.tar -o unpacked; cut; sf verify unpacked
            echo more > app/more; sync -f .
            quick=$(sf capture app --no-sync); sf tag $quick u; cut; sf verify u
            sf rm u; cut; test ! -e $quick -a ! -e store/tags/u",
        );
    });
}

#[test]
fn a_workspace_whose_record_was_lost_in_a_cut_can_be_reset() {
    has("bwrap").then(|| {
        on_each_disk(
            "echo one > app/file; sf capture app --tag t
            sf exec t work --no-sync -- true; other; cut
            for record in store/workspaces/*; do [ -L $record ] || : > $record; done
            sf exec t work -- true && exit 1
            sf exec t work --reset -- grep -q one file",
        );
    });
}

#[test]
fn an_emptied_list_of_masks_is_not_read_as_nothing_to_mask() {
    let Some(world) = has("bwrap").then(|| World::new().with_sample()) else { return };
    world.run("capture src --tag t").ok();
    world.sh("find home/.local/share/stillframe/{masks,sources} -type f \
        -exec chmod u+w {} + -exec truncate -s 0 {} +");
    assert_eq!(world.run("exec t work -- true").status, Some(125));
    world.run("capture src --tag t").ok();
    world.run("exec t work --reset -- true").ok();
}

#[test]
fn another_disk_with_the_same_stamps_gets_its_own_snapshot() {
    let script = r#"
        for text in AAAA BBBB; do
            echo $text > src/db; touch -d 2020-01-01 src/db src
            E2FSPROGS_FAKE_TIME=1600000000 mkfs.ext4 -qF -I 256 -d src image
            debugfs -w -R 'sif db ctime @1600000000' image 2> /dev/null
            mount -o loop image disk
            stat -c '%i %s %y %z' disk/db
            cat $($STILLFRAME -q capture disk db)/tree/db
            umount disk
        done
    "#;
    let Some(found) = with_own_mounts(&World::new(), script) else { return };
    let lines: Vec<_> = found.lines().collect();
    assert_eq!(lines, [lines[0], "AAAA", lines[0], "BBBB"]);
}
