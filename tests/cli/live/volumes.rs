//! What each kind of file system is believed about.

use std::time::{Duration, SystemTime};

use super::writers::Holder;
use super::{CAPTURE, Traced, filled};
use crate::support::{Mounted, World, has};

/// Maps PATH and closes its descriptor. Then stores each byte that comes through a FIFO.
const MAPPER: &str = "import ctypes, threading
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
descriptor = os.open(PATH, os.O_RDWR)
page = libc.mmap(None, ctypes.c_size_t(1), 3, 1, descriptor, ctypes.c_long(0))
os.close(descriptor)
ctypes.memmove(page, b'1', 1)
def obey():
    while True:
        ctypes.memmove(page, open(PATH.replace('/', '-'), 'rb').read(), 1)
        open(PATH.replace('/', '-'), 'wb').close()
threading.Thread(target=obey, daemon=True).start()";

/// A process that has a dirty page of `directory/a` mapped, and no descriptor for it.
fn mapper(world: &World, directory: &str) -> Option<Holder> {
    world.write(format!("{directory}/a"), "0");
    world.sh(&format!("mkfifo {directory}-a"));
    Holder::python(world, &format!("PATH = '{directory}/a'\n{MAPPER}"))
}

fn store_through_mapping(world: &World, directory: &str, byte: char) {
    world.sh(&format!("echo -n {byte} > {directory}-a; cat {directory}-a"));
}

fn overlay(world: &World, at: &str, base: &str, options: &str) -> Option<Mounted> {
    let [lower, upper, work] = ["lower", "upper", "work"].map(|name| {
        let path = world.path(format!("{base}/{at}-{name}"));
        std::fs::create_dir_all(&path).unwrap();
        path.display().to_string()
    });
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work}{options}");
    Mounted::mount(&world.path(at), ["-t", "overlay", "-o", &options, "overlay"])
}

/// Captures into the store. Returns the evidence, and what the snapshot has in `a`.
fn stored(world: &World, directory: &str) -> (String, String) {
    let captured = world.run(&format!("capture {directory} --no-sync --unsigned")).ok();
    let content = world.read(format!("{}/tree/a", captured["path"].as_str().unwrap()));
    (captured["evidence"].as_str().unwrap().to_owned(), content)
}

#[test]
fn old_files_on_an_overlay_rest_on_write_back_and_are_cached() {
    let world = World::new();
    let Some(_disk) = Mounted::image(&world, "disk", 32, "mkfs.ext4 -q -I 256") else { return };
    let Some(_memory) = Mounted::tmpfs(&world, "memory", "1m") else { return };
    let cases = [
        ("plain", "disk", "", "writeback"),
        ("volatile", "disk", ",volatile", "writeback"),
        ("refusing", "memory", "", "reread"),
    ];
    let mount = |(at, base, options, _)| overlay(&world, at, base, options);
    let Some(_mounts) = cases.map(mount).into_iter().collect::<Option<Vec<_>>>() else { return };
    let mappers = cases.map(|(at, ..)| mapper(&world, at)).into_iter().collect::<Option<Vec<_>>>();
    let Some(_mappers) = mappers.filter(|_| has("strace")) else { return };
    let stamped = SystemTime::now();
    assert_eq!(stored(&world, "plain"), ("reread".to_owned(), "1".to_owned()));

    // This waits for an age, and not for a race.
    std::thread::sleep(Duration::from_millis(5100).saturating_sub(stamped.elapsed().unwrap()));
    for (at, .., evidence) in cases {
        // The page is dirty already, so this store leaves no stamp.
        store_through_mapping(&world, at, '2');
        let (found, content) = stored(&world, at);
        // Unless the kernel happened to write the page back before the store.
        let is_young = world.path(at).join("a").metadata().unwrap().modified().unwrap() > stamped;
        let evidence = if is_young { "reread" } else { evidence };
        assert_eq!((&*found, &*content), (evidence, "2"), "{at}");

        let mut again = Traced::start(&world, &format!("capture {at} --no-sync --unsigned"), &[]);
        assert_eq!(again.outcome().ok()["evidence"], evidence, "{at}");
        let is_read = again.calls().contains(&format!("/{at}>, \"a\", O_RDONLY"));
        assert_eq!(is_read, evidence == "reread", "{at}");

        store_through_mapping(&world, at, '3');
        assert_eq!(stored(&world, at), ("reread".to_owned(), "3".to_owned()), "{at}");
    }
}

#[test]
fn a_hard_link_that_copies_a_file_up_does_not_make_an_overlay_busy() {
    let world = World::new();
    let Some(_memory) = Mounted::tmpfs(&world, "memory", "1m") else { return };
    world.write("memory/top-lower/src/sub/a", "0");
    let Some(_top) = overlay(&world, "top", "memory", "").filter(|_| has("strace")) else { return };
    let mut capture = Traced::stopped_at(&world, &CAPTURE.replace("src", "top/src"), "pwrite64");
    world.sh("ln top/src/sub/a top/linked");
    capture.outcome().ok();
}

#[test]
fn btrfs_gives_proof() {
    let world = World::new();
    let Some(_mounted) = Mounted::btrfs(&world, "src").filter(|_| has("strace")) else { return };
    world.sh("echo -n 0 > src/a; btrfs -q subvolume create src/sub; echo -n 0 > src/sub/file");
    assert_eq!(stored(&world, "src"), ("stamps".to_owned(), "0".to_owned()));
    let mut capture = Traced::stopped_at(&world, CAPTURE, "pwrite64:when=2");
    world.sh("touch -r src/a time; echo -n 1 > src/a; touch -r time src/a");
    capture.outcome().fails(3, "changed_after_copying").naming(&["a"]);
    assert_eq!(stored(&world, "src"), ("stamps".to_owned(), "1".to_owned()));
}

#[test]
fn directories_whose_times_stand_still_are_listed_again_and_prove_nothing() {
    let world = World::new();
    world.sh("mkdir -p backing/one");
    let Some(_mounted) = Mounted::fuse(&world, "backing", "src") else { return };
    for (change, directories) in [("true", 1), ("mkdir src/one/two", 2), ("rm -r src/one", 0)] {
        world.sh(change);
        let captured = world.run("capture src --no-sync").ok();
        assert_eq!(captured["directories"], directories, "{change}");
        assert_eq!(captured["evidence"], "reread", "{change}");
    }
    if has("strace") {
        world.write("src/a", "0");
        let mut capture = Traced::stopped_at(&world, CAPTURE, "pwrite64");
        world.write("src/new", "");
        capture.outcome().fails(3, "changed_after_copying").naming(&["new"]);
    }
}

#[test]
fn the_mode_of_a_mount_point_is_part_of_the_instant() {
    let world = filled(World::new());
    let Some(_mounted) = Mounted::tmpfs(&world, "src/mount", "1m") else { return };
    if !has("strace") {
        return;
    }
    for (script, passes) in [("touch $RANDOM$RANDOM", true), ("chmod 700 .; chmod 755 .", false)] {
        let line = format!("{CAPTURE} --one-file-system");
        let injections = ["pwrite64:signal=STOP:when=3", "inotify_add_watch:signal=STOP:when=1"];
        let mut capture =
            Traced::start(&world, &line.replace("snap", &format!("{passes}")), &injections);
        capture.await_stop();
        world.sh(&format!("cd src/mount; {script}"));
        capture.advance();
        world.sh(&format!("cd src/mount; {script}"));
        match passes {
            true => _ = capture.outcome().ok(),
            false => _ = capture.outcome().fails(3, "changed_after_copying").naming(&["mount"]),
        }
    }
}
