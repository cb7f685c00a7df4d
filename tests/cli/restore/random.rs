//! Seeded random changes to a workspace. After any of them a restore gives the snapshot
//! and touches nothing outside, and its undo gives back what was there.

use std::collections::BTreeMap;
use std::os::unix::fs::{FileTypeExt, lchown};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::*;

const NAMES: [&str; 6] = ["a", "b", "c", "a b", "x.log", ".stillframe-0123456789abcdef"];
const MODES: [u32; 9] = [0, 0o100, 0o200, 0o400, 0o500, 0o555, 0o644, 0o700, 0o777];

struct Changer<'a> {
    random: Rng,
    world: &'a World,
}

impl Changer<'_> {
    fn change(&mut self, top: &str, kinds: usize) {
        let top = self.world.path(top);
        let all: Vec<_> = listing(&top).into_keys().map(|path| top.join(path)).collect();
        let is_dir = |path: &&PathBuf| path.symlink_metadata().unwrap().is_dir();
        let directories: Vec<_> = all.iter().filter(is_dir).chain([&top]).collect();
        let parent = self.random.choice(directories).unwrap();
        let path = parent.join(self.random.choice(NAMES).unwrap());
        let old = self.random.choice(&all).filter(|path| !path.is_symlink());
        let file = old.filter(|path| path.symlink_metadata().unwrap().is_file());
        // A change to a file that is linked from outside would be ours, not the restore's.
        let file = file.filter(|path| path.metadata().unwrap().nlink() == 1);
        let bytes = vec![self.random.u8(..); self.random.usize(..9)];
        let outside = self.world.path("outside");
        let make = |create: &dyn Fn() -> std::io::Result<()>| {
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            let owner = outside.metadata().unwrap();
            let _ = create().and_then(|()| lchown(&path, Some(owner.uid()), Some(owner.gid())));
        };
        match (self.random.usize(..kinds), old, file) {
            (0 | 1, ..) => make(&|| fs::write(&path, &bytes)),
            (2 | 3, ..) => make(&|| fs::create_dir(&path)),
            (4, ..) => make(&|| std::os::unix::fs::symlink("a", &path)),
            (5, Some(old), _) if old.is_dir() || file.is_some() => {
                // Only root could list the tree under the other modes.
                let floor = if is_root() && kinds > 6 { 0 } else { 0o500 };
                chmod(old, self.random.choice(MODES).unwrap() | floor);
            }
            (6, ..) => make(&|| Ok(())),
            (7, ..) => make(&|| std::os::unix::fs::symlink(&outside, &path)),
            (8, ..) => make(&|| fs::hard_link(outside.join("a"), &path)),
            (9, ..) => make(&|| Ok(mknodat(CWD, &path, FileType::Fifo, Mode::RWXU, 0)?)),
            (10, _, Some(file)) => set_mtime(file, "2001-01-01"),
            (11, _, Some(file)) => make(&|| fs::hard_link(file, &path)),
            (12, _, Some(file)) => {
                let size = file.metadata().unwrap().len() as usize;
                tamper(file, |path| write(path, vec![self.random.u8(..); size]));
            }
            (13, Some(old), _) => _ = fs::rename(old, &path),
            _ => {}
        }
    }
}

/// A listing without the special files, which no undo holds.
fn savable(top: &Path) -> BTreeMap<PathBuf, String> {
    let mut all = listing(top);
    all.retain(|path, _| !top.join(path).symlink_metadata().unwrap().file_type().is_fifo());
    all
}

fn without_times(listing: BTreeMap<PathBuf, String>) -> BTreeMap<PathBuf, String> {
    let keep = |word: &&str| !word.contains('.');
    let strip = |what: &str| what.split(' ').filter(keep).collect::<Vec<_>>().join(" ");
    listing.into_iter().map(|(path, what)| (path, strip(&what))).collect()
}

fn holds_for(world: World, seed: u64) {
    println!("seed {seed}");
    world.write("outside/a", "outside");
    world.write("src/c", "c");
    let mut changer = Changer { random: Rng::with_seed(seed), world: &world };
    (0..40).for_each(|_| changer.change("src", 6));
    world.capture();
    let (work, outside) = (world.path("work"), listing(&world.path("outside")));
    let run = |line: &str| run_as_is(&world, line).ok();
    run("restore snap work");
    for round in 0..6 {
        (0..[1, 4, 25][round % 3]).for_each(|_| changer.change("work", 14));
        if changer.random.u8(..4) == 0 {
            let _ = fs::remove_dir_all(world.path("home/.local/share/stillframe/cache"));
        }
        let (before, source) = (savable(&work), listing(&world.path("src")));
        let flags =
            ["", "--only c", "--exclude *.log"][changer.random.usize(..5).saturating_sub(2)];
        let done = run(&format!("restore snap work {flags}"));
        let in_scope = |listing: BTreeMap<PathBuf, String>, is_in: &dyn Fn(&Path) -> bool| {
            without_times(listing.into_iter().filter(|(path, _)| is_in(path)).collect())
        };
        let is_in = |path: &Path| match flags {
            "--only c" => path.starts_with("c"),
            _ => source.contains_key(path),
        };
        match flags {
            "" => assert_eq!(listing(&work), source),
            _ => assert_eq!(in_scope(listing(&work), &is_in), in_scope(source.clone(), &is_in)),
        }
        if let Some(undo) = done["undo"].as_str() {
            let after = savable(&work);
            let undone = run(&format!("restore {undo} work"));
            assert_eq!(savable(&work), before, "the undo in round {round}");
            if let Some(redo) = undone["undo"].as_str() {
                run(&format!("restore {redo} work --discard"));
                assert_eq!(savable(&work), after, "the redo in round {round}");
            }
        } else {
            assert_eq!(savable(&work), before);
        }
        run("restore snap work --discard");
        assert_eq!(listing(&work), source);
        assert_eq!(listing(&world.path("outside")), outside);
    }
}

/// `STILLFRAME_TEST_SEEDS` asks for a longer run.
fn seeds(first: u64) -> std::ops::Range<u64> {
    first..first + std::env::var("STILLFRAME_TEST_SEEDS").map_or(4, |n| n.parse().unwrap())
}

#[test]
fn as_the_user_who_runs_the_tests() {
    seeds(0).for_each(|seed| holds_for(World::new(), seed));
}

#[test]
fn as_a_user_who_is_not_root() {
    seeds(1000).for_each(|seed| holds_for(World::unprivileged(), seed));
}
