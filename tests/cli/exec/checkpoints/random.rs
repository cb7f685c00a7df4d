//! After any attempt, a rollback and a fork show a command what it saw at the checkpoint.

use super::*;

/// Each checkpoint is laid over a second attempt, and into a workspace with the other kind of
/// mount. There the attempt goes on, so later checkpoints are of workspaces that were rolled back.
const ATTEMPTS: &str = r#"
mess() { run $1 $2 -- python3 $PWD/tools/mess.py $3; chmod u+rx $1; }
look() { $STILLFRAME exec -q "$@" --no-sync --store store --workdir /task --allow-read $PWD/tools \
    -- python3 $PWD/tools/observe.py; }
modes=(--writable-mounts --copy-mounts)
here=one there=two mode=0
for seed in $(seq $((seed + 1)) $((seed + count))); do
    echo "seed $seed" >&2
    [ $((seed % 3)) != 0 ] || run $here --reset ${modes[mode]} -- true
    mess $here ${modes[mode]} $seed
    look t $here ${modes[mode]} > seen
    saved=$($STILLFRAME checkpoint -q $here --store store --no-sync)
    mess $here ${modes[mode]} $((seed + 500))
    look $saved $here --reset ${modes[mode]} | diff seen -
    mode=$((1 - mode)) was=$here here=$there; there=$was
    look $saved $here --reset ${modes[mode]} | diff seen -
done
"#;

fn check(world: Option<World>, seed: u32) {
    let Some(world) = world.filter(|_| has("bwrap") && has("python3")) else { return };
    world.write("tools/mess.py", include_str!("../no_past/mess.py"));
    world.write("tools/observe.py", include_str!("observe.py"));
    let count = std::env::var("STILLFRAME_TEST_ROUNDS").unwrap_or_else(|_| "8".to_owned());
    let start = format!("PATH={SYSTEM_PATH}; disk=. seed={seed} count={count}");
    world.sh(&[&start, crate::exec::no_past::TASK, ATTEMPTS].concat());
}

#[test]
fn with_overlays_and_copies() {
    check(World::stamping(), 0);
}

#[test]
fn without_privilege() {
    check(World::stamping_unprivileged(), 1000);
}
