//! Seeded random histories, forced at the seams. Whatever is published must equal some
//! state that the tree had.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use super::*;
use crate::base::{RelPath, Timestamp};
use crate::model::{Algorithm, FileNode, Node};

const SEEDS: u64 = 200;
const DIRECTORIES: [&str; 5] = [".", "d", "e", "d/f", "g"];
const NAMES: [&str; 4] = ["a", "x", "y", "z"];

type State = BTreeMap<RelPath, Node>;

/// What the tree holds now, found without any of the code under test.
fn state_of(tree: &Tree) -> State {
    let mut state = State::new();
    let mut directories = vec![tree.0.clone()];
    while let Some(directory) = directories.pop() {
        let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
        for path in paths.filter(|path| path.extension().is_none()) {
            let found = path.symlink_metadata().unwrap();
            let mode = found.mode() & 0o777;
            let node = if found.is_dir() {
                directories.push(path.clone());
                Node::Directory { mode }
            } else if let Ok(text) = fs::read_link(&path) {
                Node::Symlink { link: text.as_os_str().as_encoded_bytes().into() }
            } else {
                let mtime = Timestamp { seconds: found.mtime(), nanos: found.mtime_nsec() as u32 };
                let hash = Algorithm::Sha256.hash(&fs::read(&path).unwrap());
                Node::File(FileNode { mode, size: found.len(), mtime: Some(mtime), hash })
            };
            state.insert(RelPath::parse(path.strip_prefix(&tree.0).unwrap()).unwrap(), node);
        }
    }
    state
}

/// One change. Most undo themselves when repeated, which is what can hide a change.
#[derive(Clone, Debug)]
enum Change {
    Write(String),
    Chmod(String),
    /// Moves whichever of the two exists to the other's place.
    Move(String, String),
    ReplaceByRename(String),
    ToggleLink(String),
    RemoveTree(String),
    HardLink(String),
    /// Makes or removes a name that is left out.
    Log(String),
}

impl Change {
    fn any(random: &mut Rng, has_logs: bool) -> Self {
        let directory = |random: &mut Rng| random.choice(DIRECTORIES).unwrap().to_owned();
        let below = |random: &mut Rng| random.choice(&DIRECTORIES[1..]).unwrap().to_string();
        let file =
            |random: &mut Rng| format!("{}/{}", directory(random), random.choice(NAMES).unwrap());
        match random.u8(..15) {
            0..3 => Self::Write(file(random)),
            3..6 => Self::Chmod(file(random)),
            6 => Self::Chmod(below(random)),
            7 => Self::Move(file(random), file(random)),
            8 => Self::Move(file(random), "../away".to_owned()),
            9 => Self::Move(below(random), below(random)),
            10 => Self::ReplaceByRename(file(random)),
            11 => Self::ToggleLink(format!("{}/link", directory(random))),
            12 => Self::RemoveTree(below(random)),
            13 if has_logs => Self::Log(format!("{}/it.log", directory(random))),
            _ => Self::HardLink(file(random)),
        }
    }

    /// Calls `changed` after each step. It fails if what it needs is not there.
    fn apply(&self, tree: &Tree, count: usize, changed: &mut dyn FnMut()) -> std::io::Result<()> {
        match self {
            Self::Write(path) => fs::write(tree.path(path), count.to_string()),
            Self::Chmod(path) => {
                let mode = tree.path(path).metadata()?.mode() ^ 0o011;
                fs::set_permissions(tree.path(path), fs::Permissions::from_mode(mode))
            }
            Self::Move(one, other) => fs::rename(tree.path(one), tree.path(other))
                .or_else(|_| fs::rename(tree.path(other), tree.path(one))),
            Self::ReplaceByRename(path) => {
                let temporary = tree.path(&format!("{path}-{count}"));
                fs::write(&temporary, count.to_string())?;
                changed();
                fs::rename(temporary, tree.path(path))
            }
            Self::ToggleLink(path) => fs::remove_file(tree.path(path))
                .or_else(|_| symlink(count.to_string(), tree.path(path))),
            Self::RemoveTree(path) => {
                fs::remove_dir_all(tree.path(path)).or_else(|_| fs::create_dir(tree.path(path)))
            }
            Self::HardLink(path) => fs::hard_link(tree.path(path), tree.path("../linked"))
                .and_then(|()| fs::remove_file(tree.path("../linked"))),
            Self::Log(path) => {
                fs::remove_file(tree.path(path)).or_else(|_| fs::write(tree.path(path), ""))
            }
        }
    }
}

/// Returns the index of the state that was published, if any, and how many there were.
fn run(seed: u64) -> (Option<usize>, usize) {
    let mut random = Rng::with_seed(seed);
    let mut race = Race::under(if random.u8(..4) == 0 { "/dev/shm" } else { "/var/tmp" });
    for directory in &DIRECTORIES[..4] {
        NAMES.iter().for_each(|name| race.tree().write(&format!("{directory}/{name}"), "old"));
    }
    let has_logs = random.bool();
    race.selection.exclude.extend(has_logs.then(|| "*.log".into()));
    if random.u8(..4) == 0 {
        race.destination = Destination::Store(Store::new(race.tree().path("../store")).unwrap());
        race.run().unwrap();
    }
    if random.u8(..8) > 0 {
        race = race.waiting();
    }

    // A few changes keep coming back, as a busy writer's do. Any other may come by chance.
    let habits: Vec<_> =
        (0..random.usize(2..6)).map(|_| Change::any(&mut random, has_logs)).collect();
    let tree = race.tree();
    let odds = random.usize(2..25);
    let history = Arc::new(Mutex::new(vec![state_of(&tree)]));
    let states = Arc::clone(&history);
    let mut counts = 0..random.usize(5..120);
    race.control.seam().skip_sleep();
    race.control.seam().always(move || {
        let mut note = || states.lock().unwrap().push(state_of(&tree));
        let burst = if random.usize(..odds) == 0 { random.usize(1..4) } else { 0 };
        for count in counts.by_ref().take(burst) {
            let change = match random.u8(..10) {
                0 => Change::any(&mut random, has_logs),
                _ => random.choice(&habits).unwrap().clone(),
            };
            let _ = change.apply(&tree, count, &mut note);
            note();
        }
    });

    let result = race.run();
    let history = history.lock().unwrap();
    let captured = match result {
        Err(error) if error.code().is_busy() && race.stillness.wait.is_zero() => return (None, 0),
        result => result.unwrap_or_else(|error| panic!("seed {seed}: {error}")),
    };
    let snapshot = Snapshot::open(&captured.summary.path).unwrap();
    let verify = Verify::new().trust(Trust { allow_unsigned: true, ..Trust::default() });
    verify.run(&snapshot, &Control::new()).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    let entries = snapshot.manifest().unwrap().entries.into_iter();
    let published: State = entries.map(|entry| (entry.path, entry.node)).collect();
    let found = history.iter().rposition(|state| *state == published);
    assert!(found.is_some(), "seed {seed}: the tree was never {published:#?}");
    (found, history.len())
}

#[test]
fn every_snapshot_is_a_state_of_the_history() {
    let seeds =
        std::env::var("STILLFRAME_TEST_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let is_overtaken =
        |(found, states): &(Option<usize>, usize)| found.is_some_and(|at| at + 1 < *states);
    // The histories must reach the case that matters: changes that go on past the instant.
    let overtaken = (0..seeds).map(run).filter(is_overtaken).count() as u64;
    assert!(overtaken > seeds / 10, "only {overtaken}");
}
