//! A checkout into the store takes what it can from the last one.

use super::*;

/// Enough files for five packs.
const MANY: usize = 2100;
const FEW: usize = 20;

/// A repository with two files more than `files`, whose `git` notes what it is asked for.
fn watched_repository(files: usize) -> Option<World> {
    let world = World::stamping()?;
    world.sh(&format!("mkdir src/many; cd src/many; seq {files} | split -l 1 -a 3"));
    world.sh(r#"cd src; git init -q
        echo one > version; echo same > same; git add -A; git commit -qm 1; git tag v1
        echo two > version; git commit -qam 2; git tag v2
        mkdir ../bin; cat > ../bin/git <<END; chmod +x ../bin/git
#!/bin/sh
case "\$*" in
*pack-objects*) echo >> "$PWD/../packs" ;;
*cat-file\ --batch\ *) tee -a "$PWD/../blobs" | $(command -v git) "\$@"; exit ;;
esac
exec $(command -v git) "\$@"
END"#);
    Some(world)
}

struct Stored {
    path: PathBuf,
    blobs_read: usize,
    packs_made: usize,
}

/// Captures into the store, and checks the result against a capture that has no cache.
#[track_caller]
fn store(world: &World, flags: &str) -> Stored {
    let printed = world.sh(&format!(
        ": > blobs; : > packs; PATH=$PWD/bin:$PATH \"$STILLFRAME\" capture src {flags} --no-sync --json"
    ));
    let captured: Value = serde_json::from_str(&printed).unwrap();
    let path = PathBuf::from(captured["path"].as_str().unwrap());
    world.run(&format!("verify {}", path.display())).ok();
    let lines = |name| std::fs::read_to_string(world.path(name)).unwrap().lines().count();
    let stored = Stored { path, blobs_read: lines("blobs"), packs_made: lines("packs") };
    assert_eq!(captured["id"], capture(world, &format!("src {flags}"))["id"]);
    stored
}

#[test]
fn a_further_commit_costs_only_what_differs() {
    let Some(world) = watched_repository(MANY) else { return };
    let cost = |flags| {
        let stored = store(&world, flags);
        (stored.blobs_read, stored.packs_made)
    };
    assert_eq!(cost("--ref v1"), (2102, 5));
    // One pack has the changed file, and one the commit and its trees.
    assert_eq!(cost("--ref v2"), (1, 2));
    assert_eq!(cost("--ref v2"), (0, 0));
    assert_eq!(cost("--ref v2 --reread"), (2102, 5));
    // These packs are made with deltas, so none of the others will do.
    assert_eq!(cost("--ref v2 --git history"), (0, 5));
    assert_holds_version(&world, "two");
}

fn assert_holds_version(world: &World, version: &str) {
    let said = in_workspace(world, "git fsck --full --strict 2>&1; git status -s; cat version");
    assert_eq!(said.trim(), version);
}

#[test]
fn a_stored_file_that_was_touched_is_written_afresh() {
    let Some(world) = watched_repository(MANY) else { return };
    let first = store(&world, "--ref v1").path;
    world.sh(&format!(
        "cd {}/tree; for file in same .git/objects/pack/*.idx; do
            chmod u+w $file; echo evil 1<> $file; chmod u-w $file
        done",
        first.display()
    ));
    let second = store(&world, "--ref v2");
    assert_eq!((second.blobs_read, second.packs_made), (2, 5));
}

#[test]
fn the_same_blob_may_get_another_mode_path_or_line_ending() {
    let Some(world) = watched_repository(FEW) else { return };
    store(&world, "--ref v2");
    for change in [
        "chmod +x same",
        "git mv same moved",
        "echo 'moved eol=crlf' > .gitattributes",
        "rm .gitattributes",
        "rm moved; mkdir moved; echo same > moved/inside",
    ] {
        world.sh(&format!("cd src; {change}; git add -A 2> /dev/null; git commit -qm changed"));
        store(&world, "--checkout");
    }
    assert!(store(&world, "--ref v1 --no-share").blobs_read < 5);
}

#[test]
fn a_reused_file_still_gives_the_workdir() {
    let Some(world) = watched_repository(FEW) else { return };
    world.sh(r#"cd src; echo "$PWD" > code.pth; git add -A; git commit -qm 3; git tag v3
        git commit -qm 4 --allow-empty; git tag v4; git checkout -q v1"#);
    store(&world, "--ref v3");
    let manifest = Snapshot::open(store(&world, "--ref v4").path).unwrap().manifest().unwrap();
    assert_eq!(manifest.workdir(), Some(&*world.path("src")));
}
