//! `--checkout`, `--ref` and `--git`, with git as the judge.

mod git_dir;
mod lfs;
mod random;
mod refusals;
mod reuse;
mod sources;
mod submodules;
mod tasks;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use stillframe::{Capture, Control, Destination, GitDir, Signing, Snapshot, Source};

use crate::support::{World, listing};

/// A repository in `src` with the tags `v1` and `v2`, and a third commit at HEAD.
fn repository() -> World {
    let world = World::new();
    world.sh("git config --global protocol.file.allow always
        git config --global init.defaultBranch main
        cd src; git init -q; mkdir lib; echo deps > .gitignore; echo same > lib/same
        for n in 1 2; do echo $n > version; git add -A; git commit -qm $n; git tag -am $n v$n; done
        echo 3 > version; git commit -qam 3");
    world
}

/// Runs `capture` with `arguments` to `snap`, and checks that the snapshot verifies.
#[track_caller]
fn capture(world: &World, arguments: &str) -> Value {
    world.sh(r#"[ ! -e snap ] || "$STILLFRAME" rm -q snap"#);
    let captured = world.run(&format!("capture {arguments} -o snap --no-sync")).ok();
    world.run("verify snap").ok();
    world.assert_no_staging();
    captured
}

#[track_caller]
fn refused(world: &World, arguments: &str, status: i32, code: &str) -> crate::support::Outcome {
    let outcome = world.run(&format!("capture {arguments} -o refused --no-sync"));
    world.assert_nothing_at("refused");
    outcome.fails(status, code)
}

/// Delivers `snap` to a new `work`, and runs `script` there.
#[track_caller]
fn in_workspace(world: &World, script: &str) -> String {
    world.sh(&format!(
        "rm -rf work; \"$STILLFRAME\" materialize -q snap work >&2; cd work; {script}"
    ))
}

fn commit_of(world: &World, revision: &str) -> String {
    world.sh(&format!("git -C src rev-parse '{revision}^{{commit}}'")).trim().to_owned()
}

fn warns(captured: &Value, words: &str) -> bool {
    captured["warnings"].as_array().unwrap().iter().any(|w| w.as_str().unwrap().contains(words))
}

/// Kinds, modes and contents, without mtimes or anything in a `.git`.
fn files(top: &Path) -> BTreeMap<PathBuf, String> {
    let mut all = listing(top);
    all.retain(|path, _| !path.iter().any(|name| name == ".git"));
    for what in all.values_mut() {
        if let ["file", mode, _mtime, content] = what.split(' ').collect::<Vec<_>>()[..] {
            *what = format!("file {mode} {content}");
        }
    }
    all
}

/// Asserts that `snap` delivers what a fresh clone of `src` has at `revision`.
#[track_caller]
fn assert_equals_clone(world: &World, revision: &str) {
    let commit = commit_of(world, revision);
    world.sh(&format!(
        "umask 022; rm -rf clone; git clone -qn src clone; cd clone; git checkout -q {commit}
        git submodule -q update --init --recursive"
    ));
    in_workspace(world, "");
    assert_eq!(files(&world.path("work")), files(&world.path("clone")));
}

#[test]
fn a_ref_gives_that_commit_whatever_the_worktree_holds() {
    let world = repository();
    world.sh("cd src; echo edited > version; echo new > untracked; git add untracked");
    for (flags, revision, version) in
        [("--ref v1", "v1", "1\n"), ("--ref :/2", "v2", "2\n"), ("--checkout", "HEAD", "3\n")]
    {
        capture(&world, &format!("src {flags} --git none"));
        assert_eq!(world.read("snap/tree/version"), version);
        assert_eq!(world.manifest_paths("snap"), [".gitignore", "lib", "lib/same", "version"]);
        let manifest = world.manifest("snap");
        assert_eq!(manifest["git"], json!({"commit": commit_of(&world, revision)}));
        assert!(manifest["entries"].as_array().unwrap().iter().all(|e| e.get("mtime").is_none()));
    }
}

#[test]
fn the_users_umask_and_settings_change_nothing() {
    let world = repository();
    world.sh("cd src; echo 'version text' > .gitattributes; echo '$Id$' > id; git add -A
        git commit -qm 4");
    let plain = capture(&world, "src --checkout --git history");
    world.sh(r#"for scope in --global --local; do
            for setting in core.autocrlf=true core.eol=crlf core.symlinks=false index.version=4 \
                core.compression=9 pack.compression=0 pack.indexVersion=1 core.splitIndex=true; do
                git -C src config $scope "${setting%=*}" "${setting#*=}"
            done
        done
        mkdir -p home/.config/git src/.git/info
        echo '* eol=crlf ident' | tee home/.config/git/attributes > src/.git/info/attributes"#);
    let printed = world
        .sh("umask 077; GIT_INDEX_VERSION=4 GIT_CONFIG_GLOBAL=$PWD/home/.gitconfig \
        \"$STILLFRAME\" --json capture src --checkout --git history -o other --no-sync");
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap()["id"], plain["id"]);
}

#[test]
fn live_roots_lie_over_the_checkout() {
    let world = repository();
    world.sh("cd src; mkdir deps; echo dep > deps/a; echo live > lib/new; rm lib/same");
    capture(&world, "src lib --mount deps --ref v1 --git none");
    let paths = [".gitignore", "deps", "deps/a", "lib", "lib/new", "version"];
    assert_eq!(world.manifest_paths("snap"), paths);
    assert_eq!(world.read("snap/tree/version"), "1\n");

    capture(&world, "src version --ref v1");
    assert_eq!(in_workspace(&world, "cat version; git status -s"), "3\n M version\n");
    refused(&world, "src . --ref v1", 2, "usage").saying("whole checkout");
    refused(&world, "src --mount deps:version/deps --ref v1", 2, "not_a_directory");
}

#[test]
fn a_root_below_the_top_is_that_directory_of_the_commit() {
    let world = repository();
    world.sh("cd src; echo 'lib/* eol=crlf' > .gitattributes; git add -A; git commit -qm 4
        mkdir untracked");
    let captured = capture(&world, "src/lib --checkout");
    assert_eq!(world.manifest_paths("snap"), ["same"]);
    assert_eq!(world.read("snap/tree/same"), "same\r\n");
    assert!(warns(&captured, "no .git was made"));
    refused(&world, "src/lib --checkout --git head", 2, "usage").saying("below the top");
    refused(&world, "src/lib --git head", 2, "usage").saying("below the top");
    refused(&world, "src/untracked --checkout", 2, "not_found").naming(&["untracked"]);
}

#[test]
fn clean_is_recorded_only_for_the_commit_that_it_is_true_of() {
    let world = repository();
    capture(&world, "src lib --checkout --clean");
    assert_eq!(world.manifest("snap")["git"]["clean"], true);
    capture(&world, "src lib --ref v1 --clean");
    assert_eq!(world.manifest("snap")["git"], json!({"commit": commit_of(&world, "v1")}));
}

#[test]
fn refs_share_their_equal_files_in_the_store() {
    let world = repository();
    let stored = |revision| world.run(&format!("capture src --ref {revision} --no-sync")).ok();
    let inode = |captured: &Value, path: &str| {
        let file = Path::new(captured["path"].as_str().unwrap()).join("tree").join(path);
        std::os::unix::fs::MetadataExt::ino(&file.metadata().unwrap())
    };
    let (first, second) = (stored("v1"), stored("v2"));
    assert_eq!(inode(&first, "lib/same"), inode(&second, "lib/same"));
    assert_ne!(inode(&first, "version"), inode(&second, "version"));
    let again = stored("v2");
    assert_eq!((&again["id"], &again["reused"]), (&second["id"], &json!(true)));
}

#[test]
fn a_damaged_stored_checkout_is_not_reused() {
    let world = repository();
    let first = world.run("capture src --ref v1 --no-sync").ok();
    let path = Path::new(first["path"].as_str().unwrap());
    crate::support::tamper(&path.join("tree/version"), |file| std::fs::remove_file(file).unwrap());
    world.run("capture src --ref v1 --no-sync").ok();
    world.run(&format!("verify {}", path.display())).ok();
}

#[test]
fn the_library_does_as_the_command_does() {
    let world = repository();
    let expected = capture(&world, "src --ref v1 --git history");
    let captured = Capture::new(Source::new(world.path("src")))
        .revision("v1")
        .git(GitDir::History)
        .signing(Signing::Unsigned)
        .destination(Destination::Path(world.path("other")))
        .sync(false)
        .run(&Control::new())
        .unwrap();
    assert_eq!(json!(captured.summary.id), expected["id"]);
    let manifest = Snapshot::open(world.path("other")).unwrap().manifest().unwrap();
    assert_eq!(manifest.commit(), Some(&*commit_of(&world, "v1")));
}
