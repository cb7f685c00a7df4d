//! Random pairs of trees make the round trip as a delta.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use fastrand::Rng;

use super::path_of;
use crate::support::*;

/// Few names and few contents, so that they collide. `keep` is there for a root.
fn edit(world: &World, random: &mut Rng) {
    let mut any_path = || {
        let names = ["a", "b", "a b", "é\"\n"];
        let below: Vec<_> =
            (0..random.usize(1..3)).map(|_| random.choice(names).unwrap()).collect();
        world.path("src/keep").join(below.join("/"))
    };
    let (path, other) = (any_path(), any_path());
    if path.parent().unwrap().is_symlink() || fs::create_dir_all(path.parent().unwrap()).is_err() {
        return;
    }
    let content =
        ["", "x", "y", "other"][random.usize(..4)].repeat([1, 1, 70_000][random.usize(..3)]);
    // An edit that does not fit what is at its path fails, and is left out.
    let _ = match random.u8(..10) {
        0..4 if !path.is_symlink() => fs::write(&path, content),
        4 | 5 => fs::rename(&path, other),
        6 if path.is_file() => return chmod(&path, random.choice([0o600, 0o644, 0o755]).unwrap()),
        7 => std::os::unix::fs::symlink("nowhere", &path),
        8 => fs::create_dir(&path),
        _ => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
    };
}

/// Captures `src` in one of the ways that give different manifests. Returns the folder.
fn capture(world: &World, random: &mut Rng) -> String {
    let hash = random.choice(["sha256", "sha256", "blake3"]).unwrap();
    let ways = ["src", "src --no-times", "src . keep --workdir /w", "--tasks t.yaml --task t"];
    let way = random.choice(ways).unwrap();
    let mut done = world.run(&format!("capture {way} --hash {hash} --no-sync --store from")).ok();
    let result = if done["hidden"].is_object() { done["hidden"].take() } else { done };
    result["path"].as_str().unwrap().to_owned()
}

/// The content of each file in a snapshot.
fn contents(snapshot: &str) -> Vec<Vec<u8>> {
    let tree = Path::new(snapshot).join("tree");
    let files = listing(&tree).into_iter().filter(|(_, what)| what.starts_with("file"));
    files.map(|(path, _)| fs::read(tree.join(path)).unwrap()).collect()
}

#[test]
fn any_snapshot_is_rebuilt_from_any_other() {
    for seed in 0..3 {
        println!("seed {seed}");
        let (world, mut random) = (World::new().with_sample(), Rng::with_seed(seed));
        world.write("src/keep/kept", "kept");
        world.write(
            "t.yaml",
            "{id: t, repo: src, stillframe: {hidden: [{source: keep, target: t}]}}",
        );
        (0..20).for_each(|_| edit(&world, &mut random));
        let mut old = capture(&world, &mut random);
        world.sh(&format!("$STILLFRAME pack {old} -o - | $STILLFRAME unpack -"));
        for step in 0..8 {
            (0..random.usize(..12)).for_each(|_| edit(&world, &mut random));
            let new = capture(&world, &mut random);
            let packed = world.run(&format!("pack {new} --base {old} -o {step}.tar")).ok();
            let had: BTreeSet<_> = contents(&old).into_iter().collect();
            let sent = contents(&new).iter().filter(|content| !had.contains(*content)).count();
            assert_eq!(packed["delta"]["files"], sent, "step {step}");
            for flags in [format!("-o {step}"), String::new()] {
                let made = path_of(&world.run(&format!("unpack {step}.tar {flags}")).ok());
                assert_eq!(listing(&made.join("tree")), listing(&Path::new(&new).join("tree")));
                let manifest = |folder: &Path| fs::read(folder.join("manifest.json")).unwrap();
                assert_eq!(manifest(&made), manifest(Path::new(&new)));
            }
            old = new;
        }
    }
}
