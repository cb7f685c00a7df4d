//! Seeded random histories, forced at the seams. Whatever is published must equal some
//! state that the tree had.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::*;
use crate::base::{RelPath, Timestamp};
use crate::model::{Algorithm, FileNode, Node};

const SEEDS: u64 = 200;
const DIRECTORIES: [&str; 5] = [".", "d", "e", "d/f", "g"];
const NAMES: [&str; 4] = ["a", "x", "y", "z"];

type State = BTreeMap<RelPath, Node>;

/// The links of a history in which they are followed, each with the texts that it switches between.
const LINKS: [(&str, [&str; 2]); 4] = [
    ("view/file", ["../d/x", "../d/f/y"]),
    ("view/folder", ["../e", "../d/f"]),
    ("view/chain", ["../current/a", "../current/../z"]),
    ("current", ["d", "e"]),
];

/// What a capture takes.
#[derive(Clone, Copy, PartialEq)]
enum Taken {
    AsItIs,
    Followed,
    /// Only `view`, so that nothing but its links confirms their ways.
    FollowedView,
}

/// What the tree holds now, found without any of the code under test. Gives `None` if a link
/// that is to be followed dangles or leads outside.
fn state_of(tree: &Tree, taken: Taken) -> Option<State> {
    let mut state = State::new();
    let mut directories = vec![tree.0.clone()];
    let is_taken = |path: &PathBuf| {
        path.extension().is_none()
            && (taken != Taken::FollowedView || path.starts_with(tree.path("view")))
    };
    while let Some(directory) = directories.pop() {
        let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
        for path in paths.filter(is_taken) {
            let real = match taken {
                Taken::AsItIs => path.clone(),
                _ => path.canonicalize().ok().filter(|real| real.starts_with(&tree.0))?,
            };
            let found = real.symlink_metadata().unwrap();
            let mode = found.mode() & 0o777;
            let node = if found.is_dir() {
                directories.push(path.clone());
                Node::Directory { mode }
            } else if let Ok(text) = fs::read_link(&real) {
                Node::Symlink { link: text.as_os_str().as_encoded_bytes().into() }
            } else {
                let mtime = Timestamp { seconds: found.mtime(), nanos: found.mtime_nsec() as u32 };
                let hash = Algorithm::Sha256.hash(&fs::read(&path).unwrap());
                Node::File(FileNode { mode, size: found.len(), mtime: Some(mtime), hash })
            };
            state.insert(RelPath::parse(path.strip_prefix(&tree.0).unwrap()).unwrap(), node);
        }
    }
    Some(state)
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
    /// Gives one of [`LINKS`] its other text, in one step.
    Retarget(usize),
    /// Exchanges a directory with a link that leads outside, in one step.
    SwapForLink(String),
}

impl Change {
    fn any(random: &mut Rng, has_logs: bool, taken: Taken) -> Self {
        let directory = |random: &mut Rng| random.choice(DIRECTORIES).unwrap().to_owned();
        let below = |random: &mut Rng| random.choice(&DIRECTORIES[1..]).unwrap().to_string();
        let file =
            |random: &mut Rng| format!("{}/{}", directory(random), random.choice(NAMES).unwrap());
        match random.u8(..if taken == Taken::AsItIs { 15 } else { 26 }) {
            // These would leave a link dangling for good.
            11 | 12 if taken != Taken::AsItIs => Self::Write(file(random)),
            15..22 => Self::Retarget(random.usize(..LINKS.len())),
            22..26 => Self::SwapForLink(random.choice(["d", "e"]).unwrap().to_owned()),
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
            Self::Retarget(index) => {
                let (link, texts) = LINKS[*index];
                let is_first = fs::read_link(tree.path(link))? == Path::new(texts[0]);
                symlink(texts[usize::from(is_first)], tree.path("../new"))?;
                fs::rename(tree.path("../new"), tree.path(link))
            }
            Self::SwapForLink(path) => {
                let spare = tree.path(&format!("../spare-{path}"));
                let _ = symlink("../outside", &spare);
                Ok(renameat_with(CWD, &spare, CWD, tree.path(path), RenameFlags::EXCHANGE)?)
            }
            Self::Log(path) => {
                fs::remove_file(tree.path(path)).or_else(|_| fs::write(tree.path(path), ""))
            }
        }
    }
}

/// Returns the index of the state that was published, if any, and how many there were.
fn run(seed: u64, taken: Taken) -> (Option<usize>, usize) {
    let mut random = Rng::with_seed(seed);
    let mut race = Race::under(if random.u8(..4) == 0 { "/dev/shm" } else { "/var/tmp" });
    for directory in &DIRECTORIES[..4] {
        NAMES.iter().for_each(|name| race.tree().write(&format!("{directory}/{name}"), "old"));
    }
    if taken != Taken::AsItIs {
        NAMES.iter().for_each(|name| race.tree().write(&format!("../outside/{name}"), "canary"));
        race.tree().write("view/plain", "old");
        LINKS.iter().for_each(|(link, texts)| symlink(texts[0], race.tree().path(link)).unwrap());
        race.selection.symlinks = Some(Symlinks::Follow);
        race.paths.extend((taken == Taken::FollowedView).then_some("view"));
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
        (0..random.usize(2..6)).map(|_| Change::any(&mut random, has_logs, taken)).collect();
    let tree = race.tree();
    let odds = random.usize(2..25);
    let history = Arc::new(Mutex::new(vec![state_of(&tree, taken)]));
    let states = Arc::clone(&history);
    let mut counts = 0..random.usize(5..120);
    race.control.seam().skip_sleep();
    race.control.seam().always(move || {
        let mut note = || states.lock().unwrap().push(state_of(&tree, taken));
        let burst = if random.usize(..odds) == 0 { random.usize(1..4) } else { 0 };
        for count in counts.by_ref().take(burst) {
            let change = match random.u8(..10) {
                0 => Change::any(&mut random, has_logs, taken),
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
        Err(error) if error.code() == Code::Symlink && history.contains(&None) => return (None, 0),
        result => result.unwrap_or_else(|error| panic!("seed {seed}: {error}")),
    };
    let snapshot = Snapshot::open(&captured.summary.path).unwrap();
    let verify = Verify::new().trust(Trust { allow_unsigned: true, ..Trust::default() });
    verify.run(&snapshot, &Control::new()).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    let entries = snapshot.manifest().unwrap().entries.into_iter();
    let published: State = entries.map(|entry| (entry.path, entry.node)).collect();
    let found = history.iter().rposition(|state| state.as_ref() == Some(&published));
    assert!(found.is_some(), "seed {seed}: the tree was never {published:#?}");
    (found, history.len())
}

/// At least one history in `one_in` must go on past the instant, which is the case that matters.
fn run_all(taken: Taken, one_in: u64) {
    let seeds =
        std::env::var("STILLFRAME_TEST_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let is_overtaken =
        |(found, states): &(Option<usize>, usize)| found.is_some_and(|at| at + 1 < *states);
    let overtaken = (0..seeds).map(|seed| run(seed, taken)).filter(is_overtaken).count() as u64;
    assert!(overtaken > seeds / one_in, "only {overtaken}");
}

#[test]
fn every_snapshot_is_a_state_of_the_history() {
    run_all(Taken::AsItIs, 10);
}

#[test]
fn every_snapshot_with_followed_links_is_a_state_of_the_history() {
    run_all(Taken::Followed, 100);
}

#[test]
fn every_snapshot_of_links_into_other_folders_is_a_state_of_the_history() {
    run_all(Taken::FollowedView, 20);
}
