//! A restore reads only the files and directories that have changed, and no change can hide from it.

use std::collections::BTreeSet;

use super::*;

/// The names of the `.dat` files that a restore read, in the workspace or anywhere else.
fn files_read(world: &World, dir: &str) -> (Vec<String>, Value) {
    let mut strace = world.command("strace");
    strace.args(["-f", "-y", "-o", "trace", "-e", "trace=read,pread64,mmap,copy_file_range"]);
    let done = strace.arg(world.binary()).args(["--json", "restore", "snap", dir]).outcome().ok();
    let trace = world.read("trace");
    let paths = trace.split(['<', '>']).filter(|word| word.ends_with(".dat"));
    let names: BTreeSet<_> =
        paths.map(|path| path.rsplit('/').next().unwrap().to_owned()).collect();
    (names.into_iter().collect(), done)
}

fn reads_only_what_changed(world: &World, dir: &str) {
    for name in ["a", "b", "sub/c", "sub/d", "sub/deep/e"] {
        world.write(format!("src/{name}.dat"), name);
    }
    world.capture();
    world.run(&format!("restore snap {dir}")).ok();
    assert_eq!(files_read(world, dir).0, [""; 0]);

    world.sh(&format!("cd {dir}; echo more >> a.dat; rm sub/c.dat; echo new > sub/new.dat"));
    let (read, done) = files_read(world, dir);
    assert_eq!(read, ["a.dat", "c.dat", "new.dat"]);
    assert!(done["undo"].is_string());
    assert_eq!(files_read(world, dir).0, [""; 0]);

    world.sh("rm -r home/.local/share/stillframe/cache");
    let (read, done) = files_read(world, dir);
    assert_eq!((read.len(), &done["changes"]), (5, &json!([])));
}

#[test]
fn on_xfs_no_unchanged_file_is_read_and_what_is_read_is_remembered() {
    let world = World::new();
    let Some(_disk) = Mounted::image(&world, "disk", 320, "mkfs.xfs -q") else { return };
    if has("strace") {
        reads_only_what_changed(&world, "disk/work");
        assert_eq!(files_read(&world, "disk/work").0, [""; 0]);
    }
}

#[test]
fn on_an_overlay_the_files_that_were_written_are_known_at_once() {
    let world = World::new();
    let Some(_disk) = Mounted::image(&world, "disk", 32, "mkfs.ext4 -q") else { return };
    let Some(_overlay) = overlay_on_disk(&world) else { return };
    if has("strace") {
        reads_only_what_changed(&world, "merged/work");
    }
}

fn overlay_on_disk(world: &World) -> Option<Mounted> {
    world.sh("mkdir disk/lower disk/upper disk/scratch");
    let disk = world.path("disk").display().to_string();
    let options = format!("lowerdir={disk}/lower,upperdir={disk}/upper,workdir={disk}/scratch");
    Mounted::mount(&world.path("merged"), ["-t", "overlay", "-o", &options, "overlay"])
}

/// Stores through one mapping twice, with a restore between that finds the right bytes.
const MAPPER: &str = r#"
import mmap, os, subprocess, sys
path = sys.argv[1] + "/data.txt"
before = os.stat(path)
with open(path, "r+b") as file:
    mapping = mmap.mmap(file.fileno(), 0)
mapping[0] = mapping[0]
os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
subprocess.run([os.environ["STILLFRAME"], "restore", "snap", sys.argv[1]], check=True)
mapping[0] = ord("j")
"#;

#[test]
fn no_change_hides_behind_its_times_or_a_mapping() {
    let world = World::new().with_sample();
    let Some(_disk) = Mounted::image(&world, "disk", 32, "mkfs.ext4 -q") else { return };
    let Some(_overlay) = overlay_on_disk(&world) else { return };
    let Some(_memory) = Mounted::tmpfs(&world, "memory", "1m") else { return };
    world.capture();
    for dir in ["disk/work", "merged/work", "memory/work"] {
        let restore = || changes(&world.run(&format!("restore snap {dir} --discard")).ok());
        restore();
        tamper(&world.path(dir).join("data.txt"), |path| write(path, "jello"));
        assert_eq!(restore(), ["modified data.txt content"], "{dir}");
        world.command("python3").args(["-c", MAPPER, dir]).succeeds();
        assert_eq!(restore(), ["modified data.txt content"], "{dir}");
    }
}

#[test]
fn only_a_changed_directory_is_listed_again() {
    let Some(world) = World::stamping().filter(|_| has("strace")) else { return };
    (0..40).for_each(|number| drop(world.write(format!("src/{number}.dir/file"), "text")));
    world.capture();
    let listed_by = |arguments: &str| {
        let mut strace = world.command("strace");
        strace.args(["-f", "-y", "-o", "trace", "-e", "trace=getdents64"]).arg(world.binary());
        strace.args(arguments.split(' ')).succeeds();
        let trace = world.read("trace");
        let paths = trace.split(['<', '>']).filter(|word| word.ends_with(".dir"));
        BTreeSet::from_iter(paths.map(|path| path.rsplit('/').next().unwrap().to_owned()))
    };
    world.run("restore snap work").ok();
    world.run("restore snap work").ok();
    assert!(listed_by("restore snap work").is_empty());

    world.sh("echo new > work/7.dir/new; touch -r work/8.dir work/7.dir");
    for job in ["diff snap work --patch -o changes", "restore snap work --discard"] {
        assert_eq!(listed_by(job), ["7.dir".to_owned()].into(), "{job}");
    }
    assert!(world.read("changes").contains("+++ b/7.dir/new"));
    assert!(!world.path("work/7.dir/new").exists());
}

#[test]
fn no_listing_is_remembered_where_directory_times_stand_still() {
    let world = World::new();
    world.write("src/sub/file", "text");
    world.sh("mkdir backing");
    let Some(_fuse) = Mounted::fuse(&world, "backing", "fuse") else { return };
    world.capture();
    world.sh("cp -a src backing/work");
    let restore = || changes(&world.run("restore snap fuse/work --discard --dry-run").ok());
    world.run("restore snap fuse/work --discard").ok();
    assert_eq!(restore(), [""; 0]);
    world.write("backing/work/sub/new", "text");
    assert_eq!(restore(), ["removed sub/new"]);
}

#[test]
fn no_listing_is_remembered_while_the_next_change_could_get_the_same_stamp() {
    let world = World::new();
    // With inodes this small, ext4 stamps in whole seconds.
    let Some(_disk) = Mounted::image(&world, "disk", 32, "mkfs.ext4 -q -I 128") else { return };
    world.sh("mkdir -p src/sub; touch -d @1700000000 src/sub/file");
    world.capture();
    let restore = || changes(&world.run("restore snap disk/work --discard").ok());
    for _ in 0..3 {
        restore();
        restore();
        world.write("disk/work/sub/new", "text");
        assert_eq!(restore(), ["removed sub/new"]);
    }
}
