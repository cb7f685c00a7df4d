//! Random file operations, applied to a real tree and to a model in memory, which every
//! capture must agree with. `STILLFRAME_TEST_SEED` picks another sequence.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fastrand::Rng;

use crate::support::{World, args, chmod, symlink};

const OPERATIONS: usize = 10_000;
const NAMES: [&str; 6] = ["a", "b", "a.b", "a-b", "A", "é x"];
const MOST_ENTRIES: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Node {
    Directory { mode: u32 },
    File { mode: u32, mtime: u64, content: Vec<u8> },
    Link(PathBuf),
}

type Model = BTreeMap<PathBuf, Node>;

struct Driver {
    root: PathBuf,
    model: Model,
    random: Rng,
}

impl Driver {
    /// Tries one operation on both, and tells whether it applied.
    fn step(&mut self) -> bool {
        let has_room = self.model.len() < MOST_ENTRIES;
        match self.random.u8(..16) {
            0..6 if has_room => self.create(),
            0..8 => self.remove(),
            8..11 => self.rename(),
            11 => self.change_mode(),
            _ => self.edit(),
        }
        .is_some()
    }

    fn pick(&mut self, wanted: impl Fn(&Node) -> bool) -> Option<PathBuf> {
        let found: Vec<_> = self.model.iter().filter(|(_, node)| wanted(node)).collect();
        self.random.choice(found).map(|(path, _)| path.clone())
    }

    /// A name in some directory, which may be taken.
    fn place(&mut self) -> PathBuf {
        let parent = self.pick(|node| matches!(node, Node::Directory { .. }));
        let parent = parent.filter(|_| self.random.u8(..4) > 0).unwrap_or_default();
        parent.join(self.random.choice(NAMES).unwrap())
    }

    fn create(&mut self) -> Option<()> {
        let path = Some(self.place()).filter(|path| !self.model.contains_key(path))?;
        let real = self.root.join(&path);
        let node = match self.random.u8(..6) {
            0 | 1 => {
                fs::create_dir(&real).unwrap();
                chmod(&real, 0o755);
                Node::Directory { mode: 0o755 }
            }
            2 => {
                let text = self.place();
                symlink(&text, &real);
                Node::Link(text)
            }
            _ => {
                // Few contents and mtimes, so that the store finds files to share.
                let content = vec![self.random.u8(..3); self.random.choice([0, 1, 9, 5000])?];
                fs::write(&real, &content).unwrap();
                chmod(&real, 0o644);
                set_mtime(&real, 1);
                Node::File { mode: 0o644, mtime: 1, content }
            }
        };
        self.model.insert(path, node);
        Some(())
    }

    fn remove(&mut self) -> Option<()> {
        let path = self.pick(|_| true)?;
        match self.model[&path] {
            Node::Directory { .. } => fs::remove_dir_all(self.root.join(&path)).unwrap(),
            _ => fs::remove_file(self.root.join(&path)).unwrap(),
        }
        self.model.retain(|other, _| !other.starts_with(&path));
        Some(())
    }

    fn rename(&mut self) -> Option<()> {
        let (from, to) = (self.pick(|_| true)?, self.place());
        // The kernel knows which renames are legal.
        fs::rename(self.root.join(&from), self.root.join(&to)).ok().filter(|()| from != to)?;
        self.model.remove(&to);
        let moved = |(path, node): (PathBuf, Node)| match path.strip_prefix(&from) {
            Ok(rest) => (to.components().chain(rest.components()).collect(), node),
            Err(_) => (path, node),
        };
        self.model = std::mem::take(&mut self.model).into_iter().map(moved).collect();
        Some(())
    }

    fn change_mode(&mut self) -> Option<()> {
        let path = self.pick(|_| true)?;
        let (mode, choices) = match self.model.get_mut(&path)? {
            Node::Directory { mode } => (mode, [0o755, 0o700, 0o775]),
            Node::File { mode, .. } => (mode, [0o644, 0o600, 0o755]),
            Node::Link(_) => return None,
        };
        *mode = self.random.choice(choices)?;
        chmod(&self.root.join(path), *mode);
        Some(())
    }

    /// Often leaves size and mtime as they were, so that only ctime tells.
    fn edit(&mut self) -> Option<()> {
        let path = self.pick(|node| matches!(node, Node::File { .. }))?;
        let Node::File { mtime, content, .. } = self.model.get_mut(&path)? else { return None };
        let real = self.root.join(path);
        let file = fs::File::options().write(true).open(&real).unwrap();
        if content.is_empty() || self.random.u8(..3) == 0 {
            content.resize(self.random.usize(..10_000), 0);
            file.set_len(content.len() as u64).unwrap();
        } else {
            let at = self.random.usize(..content.len());
            content[at] = self.random.u8(..);
            file.write_all_at(&content[at..=at], at as u64).unwrap();
        }
        *mtime += self.random.u64(..2);
        set_mtime(&real, *mtime);
        Some(())
    }
}

fn set_mtime(path: &Path, seconds: u64) {
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    fs::File::open(path).unwrap().set_modified(time).unwrap();
}

/// The tree of a snapshot, with the write bits that its manifest records put back.
fn thawed(world: &World, snapshot: &Path) -> Model {
    let manifest = world.manifest(snapshot);
    let entry = |entry: &serde_json::Value| {
        let path = PathBuf::from(entry["path"].as_str().unwrap());
        let real = snapshot.join("tree").join(&path);
        let found = real.symlink_metadata().unwrap();
        if found.is_symlink() {
            return (path, Node::Link(fs::read_link(real).unwrap()));
        }
        let mode = u32::from_str_radix(entry["mode"].as_str().unwrap(), 8).unwrap();
        assert_eq!(found.mode() & 0o7777, mode & !0o222, "{real:?}");
        let file = |content| Node::File { mode, mtime: found.mtime() as u64, content };
        (path, fs::read(real).map_or(Node::Directory { mode }, file))
    };
    manifest["entries"].as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn every_capture_agrees_with_the_model() {
    let seed = std::env::var("STILLFRAME_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("seed {seed}");
    let world = World::new();
    let mut driver =
        Driver { root: world.path("src"), model: Model::new(), random: Rng::with_seed(seed) };
    let (mut done, mut taken) = (0, Vec::<(PathBuf, Model)>::new());
    while done < OPERATIONS {
        // Short runs leave most of the store's cache valid, and long ones little.
        let run = driver.random.choice([0, 1, 2, 5, 10, 30, 600]).unwrap();
        done += (0..run).filter(|_| driver.step()).count();

        let out = format!("capture src --no-sync -o snaps/{}", taken.len());
        let line = if driver.random.u8(..4) == 0 { &out } else { "capture src --no-sync" };
        let snapshot = PathBuf::from(world.run(line).ok()["path"].as_str().unwrap());
        assert!(thawed(&world, &snapshot) == driver.model, "after {done} operations: {line}");
        world.run_args(args!["verify", snapshot]).ok();
        taken.push((snapshot, driver.model.clone()));
    }
    // Later captures share files with earlier ones, and must not have changed them.
    for (snapshot, model) in &taken {
        assert!(thawed(&world, snapshot) == *model, "{snapshot:?}");
    }
}
