//! After any attempt and a reset, a command cannot tell its workspace from a first fill.

use super::*;

/// A task with sources, a link, a closed directory, a made `.git`, and two kinds of mount.
pub(super) const TASK: &str = r#"
umask 022; cd src; git init -q; mkdir -p app/deep lib/deps/{pkg/sub,.cache} data/shut
echo grammar > p.y; echo parser > p.c; echo 1 | tee app/{a,deep/b} lib/own lib/deps/pkg/{a,sub/b}
echo rows | tee data/shut/rows > index.db; ln -s p.y link; ln -s pkg/a lib/deps/link
printf '/lib/deps\n/data\n/index.db\n' > .gitignore; git add -A; git commit -qm one; chmod 555 data/shut
$STILLFRAME capture -q . data --checkout --mount lib/deps --mount index.db --scratch lib/deps/.cache \
    --tag t --store ../$disk/store --no-sync > /dev/null
cd ..
run() {
    $STILLFRAME exec -q t $disk/$1 --store $disk/store --workdir /task --allow-read $PWD/tools "${@:2}"
}
observe() { run "$@" --reset -- python3 $PWD/tools/observe.py; }
"#;

/// One script makes all the attempts, because an unprivileged world moves every file's
/// ctime as it starts a command, and a reset would then keep no file.
const ATTEMPTS: &str = r#"
for flags in "" --writable-mounts --copy-mounts; do
    observe work $flags > first
    observe new$flags $flags | diff first -
    for seed in $(seq $((seed + 1)) $((seed + count))); do
        echo "seed $seed $flags"
        modes=("" --writable-mounts --writable-mounts --copy-mounts)
        run work --reset ${modes[seed % 4]} -- python3 $PWD/tools/mess.py $seed $fill
        observe work $flags | diff first -
    done
done
"#;

fn check(world: &World, overlays: Overlays, settings: &str) {
    if !(has("bwrap") && has("python3")) {
        return;
    }
    world.write("tools/mess.py", include_str!("no_past/mess.py"));
    world.write("tools/observe.py", include_str!("no_past/observe.py"));
    overlays.install(world, "tools");
    let count = std::env::var("STILLFRAME_TEST_ROUNDS").unwrap_or_else(|_| "4".to_owned());
    let start = format!("PATH=$PWD/tools:{SYSTEM_PATH}; disk=. fill= count={count}; {settings}");
    world.sh(&[&start, TASK, ATTEMPTS].concat());
}

#[test]
fn with_overlays() {
    World::stamping().inspect(|world| check(world, Overlays::Real, "seed=0"));
}

#[test]
fn with_overlays_and_without_privilege() {
    World::stamping_unprivileged().inspect(|world| check(world, Overlays::Real, "seed=1000"));
}

#[test]
fn without_overlays() {
    World::stamping().inspect(|world| check(world, Overlays::Missing, "seed=2000"));
}

#[test]
fn without_overlays_or_privilege() {
    World::stamping_unprivileged().inspect(|world| check(world, Overlays::Missing, "seed=3000"));
}

/// The disk holds the store too, so not even the workspace's record can be written.
#[test]
fn after_the_attempt_has_filled_the_disk() {
    let settings = "seed=4000 disk=disk fill=--fill count=$((count / 2))";
    for world in [World::new(), World::unprivileged()] {
        let Some(_disk) = Mounted::image(&world, "disk", 12, "mkfs.ext4 -q -m 0 -b 4096") else {
            return;
        };
        check(&world, Overlays::Real, settings);
    }
    let world = World::new();
    let Some(_disk) = Mounted::tmpfs(&world, "disk", "4m") else { return };
    check(&world, Overlays::Missing, settings);
}

#[test]
fn checked_out_files_share_one_time_which_is_later_than_any_build() {
    let Some(world) = prepared(World::stamping()) else { return };
    world.sh("cd src; git init -q; mkdir out; echo 1 | tee p.y p.c > out/p.o; git add p.?; git commit -qm 1");
    let capture = || world.run("capture src --checkout --mount out --tag t --no-sync").ok();
    let times = || {
        sh(&world, "t work --reset", "test p.y -nt out/p.o; stat -c %y p.y p.c .git/HEAD | uniq")
    };
    capture();
    let first = times();
    assert_eq!(first.lines().count(), 1);
    sh(&world, "t work", "echo 2 > p.y");
    assert_eq!(times(), first);

    // The same commit, with a build that is newer than the workspace's files.
    for when in ["now", "1 hour"] {
        set_mtime(&world.path("src/out/p.o"), when);
        capture();
        let later = times();
        assert!(later.lines().count() == 1 && later > first, "{later}");
    }
}

#[test]
fn a_default_acl_on_the_git_directory_does_not_reach_the_new_index() {
    let Some(world) = has("bwrap").then(World::stamping).flatten() else { return };
    let left = world.sh(r#"(cd src; git init -q; touch a; git add a; git commit -qm 1)
        $STILLFRAME capture src --checkout --tag t > /dev/null; $STILLFRAME exec t work -- true
        python3 -c 'import os, struct
rules = [(1, 7), (4, 7), (16, 7), (32, 5)]
acl = struct.pack("I", 2) + b"".join(struct.pack("HHi", *rule, -1) for rule in rules)
os.setxattr("work/.git", "system.posix_acl_default", acl)'
        $STILLFRAME exec t work --reset -- true
        python3 -c 'import os; print(*(name for name in os.listxattr("work/.git/index") if "acl" in name))'"#);
    assert_eq!(left, "\n");
}
