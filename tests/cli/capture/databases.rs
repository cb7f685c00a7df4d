//! A database keeps its log, and is never shared in the store.

use std::os::unix::fs::MetadataExt;

use crate::support::*;

/// Commits a row that stays in `g.db-wal`, as after a crash.
fn with_database() -> World {
    let world = World::new();
    world.sh(r#"python3 -c 'import os, sqlite3
db = sqlite3.connect("src/g.db")
db.executescript("pragma journal_mode=wal; create table t(x); insert into t values(42)")
os._exit(0)'"#);
    world
}

fn links(world: &World, line: &str, file: &str) -> u64 {
    let captured = world.run(line).ok();
    let path = std::path::Path::new(captured["path"].as_str().unwrap());
    path.join("tree").join(file).metadata().unwrap().nlink()
}

#[test]
fn a_database_is_refused_without_its_log() {
    let world = with_database();
    world.sh("echo '*-wal' > src/.gitignore; mkdir src/view; ln -s ../g.db src/view/g.db");
    for (what, log) in [
        ("src g.db", "g.db-wal"),
        ("src *.db", "g.db-wal"),
        ("src/g.db", "g.db-wal"),
        ("src --gitignore", "g.db-wal"),
        ("src view --symlinks follow", "view/g.db-wal"),
    ] {
        for job in ["capture", "scan -o manifest.json", "quiesce --gap 1ms", "ls"] {
            world.run(&format!("{job} {what}")).fails(4, "missing_content").naming(&[log]);
        }
        world.run(&format!("capture {what} --exclude *-wal")).ok();
    }
    world.sh("ln -s ../g.db-wal src/view/g.db-wal");
    world.run("capture src view --symlinks follow").ok();
    world.run("capture src . g.db-wal --gitignore").ok();
    world.run("capture src g.db g.db-wal -o snap").ok();
    world.run("materialize snap run").ok();
    let query = r#"import sqlite3; print(*sqlite3.connect("run/g.db").execute("select x from t"))"#;
    assert_eq!(world.command("python3").args(["-c", query]).succeeds(), "(42,)\n");
}

#[test]
fn every_kind_of_log_counts_once_it_is_not_empty() {
    for log in ["db-wal", "db.wal", "db-journal"] {
        let world = World::new();
        world.sh(&format!("cd src; echo rows > db; touch {log}; echo {log} > .gitignore"));
        world.run("capture src --gitignore").ok();
        world.write(format!("src/{log}"), "more");
        world.run("capture src --gitignore").fails(4, "missing_content").naming(&[log]);
    }
}

#[test]
fn a_database_with_a_log_is_never_shared() {
    let world = with_database();
    world.write("src/plain", "shared");
    world.run("capture src --tag first").ok();
    world.write("src/new", "");
    assert_eq!(links(&world, "capture src", "plain"), 2);
    for file in ["g.db", "g.db-wal", "g.db-shm"] {
        assert_eq!(links(&world, "capture src", file), 1, "{file}");
    }
    world.sh("rm src/g.db-*");
    assert_eq!(links(&world, "capture src", "g.db"), 1);
}

#[test]
fn a_file_that_was_open_for_writing_is_never_shared() {
    let world = World::new();
    world.write("src/db", "rows");
    world.run("capture src --tag before").ok();
    let writer = std::fs::File::options().append(true).open(world.path("src/db")).unwrap();
    world.write("src/during", "");
    assert_eq!(links(&world, "capture src --allow-writers --reread", "db"), 1);
    drop(writer);
    world.run("rm before").ok();
    world.write("src/after", "");
    assert_eq!(links(&world, "capture src", "db"), 1);
}

#[test]
fn the_hint_for_an_open_file_offers_exclusion_last() {
    let world = World::new();
    let _writer = std::fs::File::create(world.path("src/db")).unwrap();
    let refused = world.run("capture src").fails(3, "open_for_writing").saying("--allow-writers");
    assert!(refused.json["error"]["hint"].as_str().unwrap().ends_with("--exclude /db"));
}
