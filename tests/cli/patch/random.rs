//! Seeded random changes to a workspace, which `git apply` must reproduce.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use fastrand::Rng;

use super::*;

const NAMES: [&[u8]; 9] =
    [b"a", b"b", b"c d", b" ", b"\"\\", b"\n\t", b"\xff", "é".as_bytes(), b"b b"];
const LINES: [&[u8]; 10] = [
    b"one\n",
    b"two\n",
    b"\n",
    b"crlf\r\n",
    b"no break",
    b"\xe9\n",
    b"--- a/a\n",
    b"\\ No newline at end of file\n",
    b"@@ -1 +1 @@\n",
    b"\r",
];

fn content(random: &mut Rng) -> Vec<u8> {
    match random.u8(..6) {
        0 => Vec::new(),
        1 => (0..random.usize(..300)).map(|_| random.u8(..)).chain([0]).collect(),
        _ => (0..random.usize(..60)).flat_map(|_| random.choice(LINES).unwrap().to_vec()).collect(),
    }
}

fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

/// A path below `root` at which there is nothing, and above which there are only directories.
fn vacant(random: &mut Rng, root: &Path) -> PathBuf {
    let mut path = root.to_owned();
    for _ in 0..random.usize(1..4) {
        if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            remove(&path);
            fs::create_dir(&path).unwrap();
        }
        path.push(OsStr::from_bytes(random.choice(NAMES).unwrap()));
    }
    remove(&path);
    path
}

fn add(random: &mut Rng, root: &Path) {
    let path = vacant(random, root);
    match random.u8(..6) {
        0 => symlink(random.choice(["a", "../../../outside", "/etc", "x\ny"]).unwrap(), &path),
        _ => {
            write(&path, content(random));
            chmod(&path, random.choice([0o644, 0o755]).unwrap());
        }
    }
}

/// Changes a few bytes, and puts the file's time back.
fn edit(random: &mut Rng, path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let time = path.metadata().unwrap().modified().unwrap();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=bytes.len());
        let end = random.usize(start..=bytes.len().min(start + 9));
        match random.bool() {
            true => bytes[start..end].fill(b'x'),
            false => drop(bytes.splice(start..end, random.choice(LINES).unwrap().to_vec())),
        }
    }
    fs::write(path, bytes).unwrap();
    fs::File::open(path).unwrap().set_modified(time).unwrap();
}

fn change(random: &mut Rng, world: &World) {
    let work = world.path("work");
    let files = as_git_sees(&work).into_keys().map(|path| work.join(path));
    let file = random.choice(files.filter(|path| !path.is_symlink()).collect::<Vec<_>>());
    match (random.u8(..12), file) {
        (0..5, Some(file)) => edit(random, &file),
        (5, Some(file)) => chmod(&file, mode(&file) ^ 0o111),
        (6, _) => drop(vacant(random, &work)),
        (7, _) => fs::hard_link(world.path("outside"), vacant(random, &work)).unwrap(),
        (8, _) => drop(world.command("mkfifo").arg(vacant(random, &work)).succeeds()),
        _ => add(random, &work),
    }
}

#[test]
fn git_apply_reproduces_random_changes() {
    for seed in 0..12 {
        println!("seed {seed}");
        let (random, world) = (&mut Rng::with_seed(seed), World::new());
        world.sh("git init -q src; echo outside > outside; mkdir -p home/.local/share/stillframe");
        (0..30).for_each(|_| add(random, &world.path("src")));
        commit_and_materialize(&world);
        // The later rounds meet the cache that the first one leaves.
        for _ in 0..3 {
            (0..8).for_each(|_| change(random, &world));
            assert_reproduced(&world);
        }
    }
}
