//! The three limits, and trees that are deep or wide.

use std::fs;

use crate::support::*;

#[test]
fn each_limit_admits_exactly_itself() {
    let world = World::new().with_sample();
    for (flag, exact, code) in [
        ("bytes", 23, "byte_limit"),
        ("entries", 4, "entry_limit"),
        ("path-bytes", 8, "path_limit"),
    ] {
        world
            .run(&format!("capture src -o out --max-{flag} {}", exact - 1))
            .fails(4, code)
            .saying(flag);
        world.assert_nothing_at("out");
        world.run(&format!("capture src -o {flag} --max-{flag} {exact}")).ok();
    }
}

#[test]
fn hard_links_are_separate_entries_and_count_twice() {
    let world = World::new();
    fs::hard_link(world.write("src/a", "12345"), world.path("src/b")).unwrap();
    world.run("capture src -o out --max-bytes 9").fails(4, "byte_limit");
    assert_eq!(world.capture()["bytes"], 10);
    assert_eq!(world.sh("stat -c %h snap/tree/*"), "1\n1\n");
}

#[test]
fn the_budget_is_shared_by_all_threads() {
    let world = World::new();
    (0..400).for_each(|n| drop(world.write(format!("src/{}/{n}", n % 20), "0123456789")));
    world.run("capture src -o out --threads 8 --max-bytes 3999").fails(4, "byte_limit");
    world.run("capture src -o out --threads 8 --max-bytes 4000 --no-sync").ok();
}

#[test]
fn a_terabyte_of_holes_is_refused_without_being_read() {
    let world = World::new();
    world.sh("truncate -s 1T src/huge");
    world.run("capture src -o out --wait 1h").fails(4, "byte_limit").naming(&["huge"]);
}

/// On tmpfs, where making and removing so many directories is quick.
fn survives_few_descriptors(world: &World, directories: usize) {
    let script = "ulimit -n 256; s=\"$STILLFRAME --threads 64 --json\"
        $s capture src -o snap; $s verify snap; $s materialize snap run; $s rm snap";
    let first: serde_json::Value =
        serde_json::from_str(world.sh(script).lines().next().unwrap()).unwrap();
    assert_eq!(first["directories"], directories);
    assert_eq!(world.sh("find run -mindepth 1 -type d | wc -l").trim(), directories.to_string());
    world.assert_nothing_at("snap");
}

#[test]
fn a_deep_tree_needs_few_descriptors() {
    let world = World::under("/dev/shm".as_ref());
    let mut path = world.path("src");
    for _ in 0..1100 {
        fs::create_dir(path.join("z")).unwrap();
        write(&path.join("z/f"), "x");
        path.push("d");
        fs::create_dir(&path).unwrap();
    }
    survives_few_descriptors(&world, 2200);
}

#[test]
fn a_wide_tree_needs_few_descriptors() {
    let world = World::under("/dev/shm".as_ref());
    (0..50_000).for_each(|n| fs::create_dir(world.path(format!("src/{n}"))).unwrap());
    survives_few_descriptors(&world, 50_000);
}

#[test]
fn paths_longer_than_the_kernel_takes_are_a_matter_of_the_limit_alone() {
    let world = World::new();
    world.sh(
        "cd src; n=$(printf %0200d 0); for i in $(seq 45); do mkdir $n; cd $n; done; echo x > f",
    );
    world.run("capture src -o out").fails(4, "path_limit");
    world.run("capture src -o snap --max-path-bytes 10000").ok();
    world.run("verify snap").ok();
    world.run("rm snap").ok();
    world.assert_nothing_at("snap");
}
