//! Tags: naming, moving, twins, and what they keep from removal.

use std::fs::File;

use serde_json::{Value, json};

use super::STORE;
use crate::support::*;

/// Stores a snapshot whose one file holds `content`, and returns its id.
fn snapshot(world: &World, content: &str) -> String {
    world.write("src/file", content);
    world.run("capture src --no-times --no-sync").ok()["id"].as_str().unwrap().to_owned()
}

fn tagged(world: &World, tag: &str) -> String {
    let id = snapshot(world, tag);
    world.run(&format!("tag {id} {tag}")).ok();
    id
}

fn id_of(world: &World, name: &str) -> Value {
    world.run(&format!("verify {name}")).ok()["id"].take()
}

/// The tags of each listed snapshot, with the rows in order of their text.
fn listed(world: &World, flags: &str) -> Vec<String> {
    let rows = world.run(&format!("list {flags}")).ok()["snapshots"].take();
    let tags = |row: &Value| {
        let tags = row["tags"].as_array().unwrap().iter().map(|tag| tag.as_str().unwrap());
        tags.collect::<Vec<_>>().join(" ")
    };
    let mut rows: Vec<_> = rows.as_array().unwrap().iter().map(tags).collect();
    rows.sort();
    rows
}

fn folder(world: &World, id: &str) -> std::path::PathBuf {
    world.path(STORE).join("snapshots").join(&id[7..])
}

#[test]
fn a_tag_works_wherever_a_snapshot_does_and_can_move() {
    let world = World::unprivileged();
    let [one, two] = ["suite", "suite/t1"].map(|tag| tagged(&world, tag));
    assert_eq!([id_of(&world, "suite"), id_of(&world, "tag:suite/t1")], [&*one, &*two]);
    for line in ["materialize suite/t1 run", "pack suite/t1 -o a.tar"] {
        assert_eq!(world.run(line).ok()["id"], two);
    }
    assert_eq!(world.run("tag suite/t1 suite").ok()["previous"], one);
    assert_eq!(listed(&world, ""), ["", "suite suite/t1"]);
    assert_eq!(world.run("tag --delete suite").ok()["deleted"], json!(["suite"]));
    world.run("verify suite").fails(2, "not_found").saying("tags");
    world.run("verify tag:suite").fails(2, "not_found").saying("not a tag");
    world.run("tag --delete suite suite/t1").fails(2, "not_found");
    assert_eq!(listed(&world, ""), ["", ""]);
    world.assert_no_staging();
}

#[test]
fn a_name_that_is_also_a_path_or_an_id_must_say_which() {
    let world = World::new();
    let id = tagged(&world, "snap");
    let other = snapshot(&world, "other");
    world.run("capture src --no-times -o snap").ok();
    for command in ["verify", "rm"] {
        world.run(&format!("{command} snap")).fails(2, "usage").saying("tag:snap or ./snap");
    }
    assert_eq!([id_of(&world, "tag:snap"), id_of(&world, "./snap")], [&*id, &*other]);
    let digits = &other[7..15];
    world.run(&format!("tag {id} {digits}")).ok();
    world.run(&format!("verify {digits}")).fails(2, "usage").saying("start of an id");
    assert_eq!(id_of(&world, &format!("sha256:{digits}")), other);
    assert_eq!(id_of(&world, &format!("tag:{digits}")), id);
    world.run("tag ./snap outside").fails(2, "usage").saying("not in the store");
}

#[test]
fn a_short_tag_wins_over_an_id_that_starts_with_it_except_in_rm() {
    let world = World::new();
    let (id, other) = (snapshot(&world, "tagged"), snapshot(&world, "other"));
    for digits in [&other[7..8], &other[7..14]] {
        world.run(&format!("tag {id} {digits}")).ok();
        assert_eq!(id_of(&world, digits), id);
        world.run(&format!("rm {digits}")).fails(2, "usage").saying("start of an id");
    }
    assert_eq!([id_of(&world, &id), id_of(&world, &other)], [&*id, &*other]);
}

#[test]
fn only_safe_names_are_tags() {
    let world = World::new();
    let (id, longest) = (snapshot(&world, "x"), "x".repeat(200));
    let too_long = format!("{longest}x");
    for name in [
        "",
        "..",
        "../x",
        "/x",
        "x/",
        "a//b",
        "a/./b",
        ".x",
        "-x",
        "a b",
        "a\nb",
        "a%b",
        "a:b",
        "a*",
        "{task}",
        ".hidden",
        "a.hidden.hidden",
        &too_long,
    ] {
        world.run_args(["tag", "--", &id, name]).fails(2, "usage");
    }
    world.assert_nothing_at(&format!("{STORE}/tags"));
    for name in ["django__django-1.2+x=y@z", "é/试", &longest, &format!("{longest}.hidden")] {
        world.run_args(["tag", &id, name]).ok();
        assert_eq!(id_of(&world, name), id);
    }
}

#[test]
fn twins_move_and_are_deleted_together() {
    let world = World::new();
    let [hidden, visible] = ["t.hidden", "t"].map(|tag| tagged(&world, tag));
    world.run("tag t copy").ok();
    world.run(&format!("tag {visible} t")).ok();
    assert_eq!(listed(&world, ""), ["copy t", "copy.hidden t.hidden"]);
    assert_eq!(id_of(&world, "copy.hidden"), hidden);
    // The old hidden files must not be delivered with another workspace.
    let moved = world.run(&format!("tag {} t", snapshot(&world, "new"))).ok();
    assert!(moved["warnings"][0].as_str().unwrap().contains("t.hidden"));
    world.run("verify tag:t.hidden").fails(2, "not_found");
    world.run("tag copy t").ok();
    assert_eq!(world.run("tag --delete copy.hidden").ok()["deleted"], json!(["copy.hidden"]));
    assert_eq!(world.run("tag --delete t t.hidden").ok()["deleted"], json!(["t", "t.hidden"]));
    assert_eq!(listed(&world, "--tag *"), ["copy"]);
}

#[test]
fn gc_keeps_tagged_snapshots_unless_it_is_given_their_tags() {
    let world = World::new();
    let tags = ["n/1", "n/1.hidden", "n/2", "n/2.hidden", "n/3", "other"];
    let ids = tags.map(|tag| tagged(&world, tag));
    set_mtime(&folder(&world, &ids[0]), "3 days ago");
    set_mtime(&folder(&world, &ids[2]), "2 days ago");
    world.run(&format!("tag {} best", ids[2])).ok();
    snapshot(&world, "untagged");
    assert_eq!(listed(&world, "--tag n/[13]"), ["n/1", "n/3"]);

    for (limits, deleted) in [
        ("", &tags[..0]),
        ("--keep 2", &tags[..2]),
        ("--older-than 60h", &tags[..2]),
        ("--keep-bytes 16", &tags[..2]),
        ("--keep-bytes 15", &["n/2", "n/2.hidden", "n/1", "n/1.hidden"]),
    ] {
        let told = world.run(&format!("gc --dry-run --tag n/* {limits}")).ok();
        assert_eq!(told["deleted_tags"], json!(deleted), "{limits}");
    }
    let user = File::open(folder(&world, &ids[0])).unwrap();
    user.lock_shared().unwrap();
    assert_eq!(world.run("gc --tag n/* --keep 1").ok()["in_use"][0]["id"], ids[0]);
    assert_eq!(listed(&world, ""), ["", "best", "n/1", "n/1.hidden", "n/3", "other"]);
    drop(user);
    assert_eq!(world.run("gc --tag n/? --keep 1").ok()["kept"], 4);
    assert_eq!(world.run("gc --keep 0 --dry-run").ok()["kept"], 3);
    world.run("gc --keep 0").ok();
    assert_eq!(listed(&world, ""), ["best", "n/3", "other"]);
}

#[test]
fn rm_leaves_no_tag_without_its_snapshot() {
    let world = World::new();
    let id = tagged(&world, "one");
    tagged(&world, "one.hidden");
    world.run(&format!("tag {id} two")).ok();
    for name in [&id, folder(&world, &id).to_str().unwrap(), "one"] {
        world.run_args(["rm", name]).fails(4, "tagged").saying("two");
    }
    world.run("tag --delete two").ok();
    world.run("rm one").ok();
    assert_eq!(listed(&world, ""), [""]);
    assert!(names(&world.path(STORE).join("tags")).is_empty());
}

#[test]
fn a_damaged_tag_stops_gc_until_it_is_set_or_deleted() {
    let world = World::new();
    let id = tagged(&world, "t");
    for (damage, remedy) in [
        ("echo garbled > t", format!("tag {id} t")),
        ("touch t", format!("tag {id} t")),
        ("truncate -s 1T t", format!("tag {id} t")),
        ("mkfifo t", format!("tag {id} t")),
        ("ln -s /dev/zero t", "tag --delete t".to_owned()),
    ] {
        world.sh(&format!("cd {STORE}/tags; rm -f t; {damage}"));
        for line in ["gc --keep 0", "verify t"] {
            world.run(line).fails(2, "invalid_tag").saying("tag --delete t");
        }
        assert_eq!(listed(&world, ""), [""]);
        world.run(&remedy).ok();
        world.run("gc").ok();
    }
}

#[test]
fn unpack_tags_what_it_stores() {
    let world = World::new().with_sample();
    let id = world.capture()["id"].take();
    world.run("pack snap -o a.tar").ok();
    world.run("unpack a.tar --tag a -o out").fails(2, "usage");
    world.run("unpack a.tar --tag a --tag ../b").fails(2, "usage");
    world.assert_nothing_at(&format!("{STORE}/snapshots"));
    world.run("unpack a.tar --tag a --tag b/c").ok();
    assert_eq!([id_of(&world, "a"), id_of(&world, "b/c")], [id.clone(), id]);
}

#[test]
fn a_tag_that_is_also_a_path_gets_a_warning() {
    let world = World::new().with_sample();
    let warnings = world.run("capture src --tag src --tag other").ok()["warnings"].take();
    assert_eq!(warnings.as_array().unwrap().len(), 1);
    assert!(warnings[0].as_str().unwrap().contains("tag:src or ./src"), "{warnings}");
}

#[test]
fn rm_of_many_tags_reads_each_other_tag_once() {
    let Some(world) = has("strace").then(World::new) else { return };
    let reads = world.sh("for n in {1..8}; do
            echo $n > src/n; $STILLFRAME capture src --tag t$n --no-sync > /dev/null
        done
        strace -fo trace -e trace=openat $STILLFRAME rm t{1..7}; grep -c '\"t8\"' trace");
    assert_eq!(reads, "1\n");
    assert_eq!(world.run("list").ok()["snapshots"].as_array().unwrap().len(), 1);
}
