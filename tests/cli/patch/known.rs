//! `diff` reads no file that it has seen before and that has not changed.

use std::collections::BTreeSet;

use super::*;

const STORE: &str = "home/.local/share/stillframe";

fn traced(world: &World, flags: &str) -> (String, BTreeSet<String>) {
    traced_in(world, "work", flags)
}

/// Returns the output, and the files of `work` that were read.
fn traced_in(world: &World, work: &str, flags: &str) -> (String, BTreeSet<String>) {
    let output = world.sh(&format!(
        "strace -fqy -e trace=read,pread64 -o trace $STILLFRAME diff snap {work} {flags} || [ $? = 1 ]"
    ));
    let (trace, work) = (world.read("trace"), format!("<{}/", world.path(work).display()));
    let read = trace.lines().filter_map(|line| line.split_once(&work)?.1.split_once('>'));
    (output, read.map(|(name, _)| name.to_owned()).collect())
}

#[test]
fn only_changed_files_are_read_and_the_cache_never_changes_the_answer() {
    if !has("strace") {
        return;
    }
    let Some(world) = World::stamping() else { return };
    world.sh("cd src; git init -q; mkdir dir; echo 1 | tee a b dir/c .gitignore");
    commit_and_materialize(&world);
    fs::remove_dir_all(world.path(STORE)).unwrap();
    let set = |names: &[&str]| BTreeSet::from_iter(names.iter().map(|name| name.to_string()));
    let all = set(&[".gitignore", "a", "b", "dir/c"]);
    assert_eq!(traced(&world, ""), (String::new(), all.clone()));
    world.assert_nothing_at(STORE);

    fs::create_dir_all(world.path(STORE)).unwrap();
    assert_eq!(traced(&world, "").1, all);
    assert_eq!(traced(&world, "--gitignore"), (String::new(), set(&[])));
    world.sh("cd work; echo 2 > ../two; touch -r b ../two; cp -p ../two b");
    let (patch, read) = traced(&world, "--patch --gitignore");
    assert!(patch.ends_with("-1\n+2\n"), "{patch}");
    assert_eq!(read, set(&["b"]));
    assert_eq!(traced(&world, ""), ("modified  b (content)\n".to_owned(), set(&[])));
    assert_eq!(traced(&world, "--patch"), (patch.clone(), set(&["b"])));

    for damage in ["truncate -s -1 files-*", "sed -i s/b/a/ files-*", "rm files-*"] {
        world.sh(&format!("cd {STORE}/cache; {damage}"));
        assert_eq!(traced(&world, "--patch"), (patch.clone(), all.clone()), "{damage}");
    }
}

#[test]
fn a_store_through_a_mapping_is_not_hidden_by_the_cache() {
    let world = committed("echo 1 > a");
    // Only the first store stamps the file, and it changes nothing.
    world.write(
        "run.py",
        "import mmap, os, subprocess
diff = lambda: subprocess.run([os.environ['STILLFRAME'], 'diff', 'snap', 'work', '--allow-writers'])
with open('work/a', 'r+b') as file, mmap.mmap(file.fileno(), 0) as mapping:
    mapping[0:1] = b'1'
    assert diff().returncode == 0
    mapping[0:1] = b'2'
",
    );
    world.sh(&format!("mkdir -p {STORE}; python3 run.py"));
    assert_eq!(world.run("diff snap work").differences(), ["modified a content"]);
}

#[test]
fn a_store_inside_the_directory_is_not_written() {
    let world = World::new().with_sample();
    world.sh("mkdir src/store; $STILLFRAME scan src -o scan.json");
    world.run("diff scan.json src --store src/store").ok();
    assert_eq!(names(&world.path("src/store")), [""; 0]);
}

#[test]
fn what_restore_wrote_is_not_read_even_on_an_overlay() {
    let Some(world) = World::stamping().filter(|_| has("strace")) else { return };
    world.sh(&format!("mkdir -p {STORE} lower src/dir; echo 1 | tee src/{{a,b,dir/c}}"));
    world.capture();
    let check = |work: &str| {
        world.run(&format!("restore snap {work}")).ok();
        assert_eq!(traced_in(&world, work, "--patch"), (String::new(), BTreeSet::new()));
        world.sh(&format!("echo 2 > two; touch -r {work}/b two; cp -p two {work}/b"));
        let (patch, read) = traced_in(&world, work, "--patch");
        assert!(patch.ends_with("-1\n+2\n") && read.iter().eq(["b"]), "{work}: {patch} {read:?}");
    };
    check("work");
    let Some(_overlay) = Mounted::overlay(&world, "lower", "merged") else { return };
    check("merged/work");
}
