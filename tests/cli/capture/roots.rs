//! Roots that nest, and globs.

use serde_json::Value;

use crate::support::*;

fn monorepo() -> World {
    let world = World::new();
    world.sh("umask 022; cd src
        mkdir -p node_modules/dep/node_modules/inner packages/{a,.b}/node_modules .git/node_modules
        echo top > node_modules/dep/index.js; echo code > packages/a/main.js
        echo a > packages/a/node_modules/a.js; echo b > packages/.b/node_modules/b.js
        ln -s packages/a alias");
    world
}

/// Each root of the snapshot that `line` captures, as `role target`.
#[track_caller]
fn roots(world: &World, line: &str) -> Vec<String> {
    let captured = world.run(&format!("capture src {line} --no-sync")).ok();
    let manifest = world.manifest(captured["path"].as_str().unwrap());
    let word = |root: &Value, key: &str| root[key].as_str().unwrap().to_owned();
    let roots = manifest["roots"].as_array().unwrap().iter();
    roots.map(|root| format!("{} {}", word(root, "role"), word(root, "target"))).collect()
}

#[test]
fn the_inner_root_wins_and_the_outer_leaves_its_target_out() {
    let world = monorepo();
    world.sh("mkfifo src/packages/a/node_modules/never-read");
    world.run("capture src packages --mount node_modules/dep:packages/a/node_modules -o snap").ok();
    let paths = "packages packages/.b packages/.b/node_modules packages/.b/node_modules/b.js \
        packages/a packages/a/main.js packages/a/node_modules packages/a/node_modules/index.js \
        packages/a/node_modules/node_modules packages/a/node_modules/node_modules/inner";
    assert_eq!(world.manifest_paths("snap").join(" "), paths);
    world.run("verify snap").ok();

    // Each root has the digest that it would have alone.
    let digest = |line: &str| world.run(&format!("capture {line} --no-sync")).ok()["digest"].take();
    let manifest = world.manifest("snap");
    assert_eq!(manifest["format"], "stillframe-manifest/2");
    assert_eq!(manifest["roots"][0]["digest"], digest("src/packages --exclude /a/node_modules"));
    assert_eq!(manifest["roots"][1]["digest"], digest("src/node_modules/dep"));
    assert_eq!(manifest["digest"], digest("snap/tree"));
}

#[test]
fn a_stored_capture_of_nested_roots_follows_each_change() {
    let world = monorepo();
    let line = "capture src . packages/a --mount node_modules:new/deps --no-sync";
    let first = world.run(line).ok();
    assert_eq!(world.run(line).ok()["id"], first["id"]);
    for (number, change) in [
        "echo more >> packages/a/main.js",
        "echo more >> node_modules/dep/index.js",
        "cp -a packages p; rm -r packages; mv p packages",
        "mkdir -m 700 new",
    ]
    .iter()
    .enumerate()
    {
        world.sh(&format!("cd src; {change}"));
        let stored = world.run(line).ok();
        assert_eq!(stored["id"], world.run(&format!("{line} -o fresh{number}")).ok()["id"]);
        world.run(&format!("verify {}", stored["id"].as_str().unwrap())).ok();
    }
}

#[test]
fn roots_that_cannot_share_a_tree_are_refused() {
    let world = monorepo();
    let capture = |line: &str| world.run(&format!("capture src {line} -o snap"));
    capture("packages --mount packages").fails(2, "usage").naming(&["packages"]);
    capture("packages/a --mount packages").fails(2, "usage").naming(&["packages/a"]);
    capture(". --mount node_modules:alias/deps").fails(4, "symlink").naming(&["alias"]);
    capture(". --mount node_modules:packages/a/main.js/deps")
        .fails(2, "not_a_directory")
        .naming(&["packages/a/main.js"]);
    world.assert_nothing_at("snap");
    capture(". --mount node_modules:alias/deps --exclude /alias").ok();
}

#[test]
fn a_glob_enters_no_match_no_link_and_no_git_directory() {
    let world = monorepo();
    let mounts = ["node_modules", "packages/.b/node_modules", "packages/a/node_modules"]
        .map(|path| format!("mount {path}"));
    assert_eq!(roots(&world, "--mount **/node_modules"), mounts);
    assert_eq!(roots(&world, "--mount **/node_modules --exclude /packages"), mounts[..1]);
    assert_eq!(roots(&world, "packages/*/*.js"), ["copy packages/a/main.js"]);
    // A mount delivers all that is in it, and a root that is named keeps its role.
    assert_eq!(
        roots(&world, "node_modules --mount packages --mount **/node_modules"),
        ["copy node_modules", "mount packages"]
    );
    world.run("capture src */main.js").fails(2, "not_found").naming(&["*/main.js"]);
    world.run("capture src --mount ali*").fails(4, "symlink").naming(&["alias"]);
    world.run("capture src --mount node_*:deps").fails(2, "usage").saying("takes no target");
}

#[test]
fn a_glob_gives_the_id_of_its_matches_written_out() {
    let world = monorepo();
    world.sh("cd src; rm -r .git; git init -q; echo node_modules > .gitignore");
    let id = |line: &str| {
        world.run(&format!("capture src . --gitignore {line} --no-sync")).ok()["id"].take()
    };
    let by_hand = "--mount packages/a/node_modules --scratch packages/a/node_modules/.cache \
        --mount packages/.b/node_modules --scratch packages/.b/node_modules/.cache";
    assert_eq!(id("--mount packages/*/node_modules --scratch .cache"), id(by_hand));
}

#[test]
fn an_entry_with_the_literal_name_turns_the_glob_off() {
    let world = World::new();
    world.write("src/pages/i.js", "");
    assert_eq!(roots(&world, "pages/[id].js"), ["copy pages/i.js"]);
    world.write("src/pages/[id].js", "");
    assert_eq!(roots(&world, "pages/[id].js"), ["copy pages/[id].js"]);
    assert_eq!(roots(&world, "--mount pages/[id].js:page"), ["mount page"]);
}

#[test]
fn the_root_may_be_a_single_file() {
    let world = World::new().with_sample();
    world.run("capture src/data.txt -o src/snap").ok();
    assert_eq!(world.manifest_paths("src/snap"), ["data.txt"]);
    world.run("verify src/snap --tree src").ok();
    world.run("capture src/latest -o linked").ok();
    assert_eq!(world.read("linked/tree/latest"), world.read("src/bin/run"));
    for job in ["ls", "quiesce --gap 1ms", "scan -o manifest.json"] {
        assert_eq!(world.run(&format!("{job} src/data.txt")).ok()["bytes"], 5);
    }
    world.run("capture src/data.txt more").fails(2, "not_a_directory");
}
