//! What only a caller of the library sees.

use std::error::Error as _;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use stillframe::*;

use crate::support::{World, chmod};

fn capture(world: &World, source: Source) -> Capture {
    let store = Destination::Store(Store::new(world.path("store")).unwrap());
    Capture::new(source).destination(store).signing(Signing::Unsigned).sync(false)
}

/// Runs a gc that keeps nothing, in another process. Gives how many it removed and spared.
fn gc(world: &World) -> [usize; 2] {
    let done = world.run("gc --store store --keep 0").ok();
    ["removed", "in_use"].map(|key| done[key].as_array().unwrap().len())
}

#[test]
fn a_capture_is_held_until_its_last_result_is_dropped() {
    let (world, control) = (World::new().with_sample(), Control::new());
    let job = capture(&world, Source::new(world.path("src")));
    let (first, again) = (job.run(&control).unwrap(), job.run(&control).unwrap());
    let other = capture(&world, Source::new(world.path("src/bin"))).run(&control).unwrap();
    let clone = again.clone();
    drop((first, again));
    assert_eq!(gc(&world), [0, 2]);
    let store = Store::new(world.path("store")).unwrap();
    assert_eq!(store.gc(&Retention::default().keep(0), &control).unwrap().in_use.len(), 2);
    drop(clone);
    assert_eq!(gc(&world), [1, 1]);
    // A hold binds gc alone, so whoever has the result can still remove the snapshot.
    store.remove(&other.summary.id.to_string(), &control).unwrap();
    assert!(!other.summary.path.exists());
}

#[test]
fn an_unpack_and_an_undo_are_held_too() {
    let (world, control) = (World::new().with_sample(), Control::new());
    world.sh("$STILLFRAME capture src -o snap --unsigned; echo edit > src/data.txt
        $STILLFRAME pack snap -o s.tar --allow-unsigned");
    let (store, trust) = (Store::new(world.path("store")).unwrap(), Trust::default());
    let trust = trust.allow_unsigned(true);
    let unpack = Unpack::new().trust(trust.clone()).destination(Destination::Store(store.clone()));
    let unpacked = unpack.file(world.path("s.tar"), &control).unwrap();
    let restore = Restore::new().trust(trust).store(store).signing(Signing::Unsigned);
    let snapshot = Snapshot::open(world.path("snap")).unwrap();
    let restored = restore.run(&snapshot, world.path("src"), &control).unwrap();
    assert_eq!(gc(&world), [0, 2]);
    drop((unpacked, restored));
    assert_eq!(gc(&world), [2, 0]);
}

#[test]
fn many_results_share_one_descriptor() {
    let world = World::under("/dev/shm".as_ref());
    let task = |n| {
        world.write(format!("src/{n}"), format!("{n}"));
        format!("- {{id: {n}, repo: src, sandbox_copy: {n}}}\n")
    };
    let file = world.write("t.yaml", (0..40).map(task).collect::<String>());
    let open_in_store = || {
        let links = std::fs::read_dir("/proc/thread-self/fd").unwrap();
        let targets = links.filter_map(|link| link.unwrap().path().read_link().ok());
        targets.filter(|target| target.starts_with(world.path("store"))).count()
    };
    let job = CaptureTasks::new(capture(&world, Source::new(".")));
    let all = job.run(&TaskFile::read(file).unwrap(), &Control::new()).unwrap();
    assert_eq!((open_in_store(), gc(&world)), (1, [0, 40]));
    drop(all);
    assert_eq!((open_in_store(), gc(&world)), (0, [40, 0]));
}

#[test]
fn a_manifest_lists_its_entries_and_roots() {
    let world = World::new().with_sample();
    chmod(&world.path("src/data.txt"), 0o640);
    let sum = world.sh("touch -d @-1.25 src/data.txt; sha256sum src/data.txt");
    let source = Source::new(world.path("src")).path("data.txt").path("latest");
    let source = source.mount("bin", "deps").scratch("tmp");
    let captured = capture(&world, source).run(&Control::new()).unwrap();
    let manifest = Snapshot::open(&captured.summary.path).unwrap().manifest().unwrap();

    let entries = manifest.entries().map(|it| (it.path().to_str().unwrap(), it.kind(), it.mode()));
    let expected = [
        ("data.txt", EntryKind::File, Some(0o640)),
        ("deps", EntryKind::Directory, Some(0o755)),
        ("deps/run", EntryKind::File, Some(0o755)),
        ("deps/tmp", EntryKind::Directory, Some(0o755)),
        ("latest", EntryKind::Symlink, None),
    ];
    assert_eq!(entries.collect::<Vec<_>>(), expected);
    let (file, link) = (manifest.get("./data.txt").unwrap(), manifest.get("latest").unwrap());
    assert_eq!((file.size(), file.hash().as_deref()), (Some(5), Some(&sum[..64])));
    assert_eq!(file.mtime(), Some(UNIX_EPOCH - Duration::from_millis(1250)));
    assert_eq!((link.link(), link.size(), file.link()), (Some(Path::new("bin/run")), None, None));
    assert_eq!(manifest.get("bin"), None);

    let mount = manifest.roots().find(|root| root.role() == Role::Mount).unwrap();
    let paths: Vec<_> =
        [mount.source(), mount.target()].into_iter().chain(mount.scratch()).collect();
    assert_eq!(paths, ["bin", "deps", "tmp"].map(Path::new));
    let written = world.manifest(&captured.summary.path);
    assert_eq!(written["roots"][1]["digest"], mount.digest().to_string());
    assert_eq!(manifest.roots().len(), 3);
}

#[test]
fn an_error_has_the_failed_call_as_its_source() {
    let error = Snapshot::open(World::new().path("missing")).unwrap_err();
    let cause = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!(cause.kind(), io::ErrorKind::NotFound);
    let own = Error::new(Code::Usage, "x".repeat(1 << 20));
    assert!(own.source().is_none() && own.to_string().len() < 5000);
}

/// This fails to compile if a private field takes a trait from a released type.
const _: () = {
    const fn keeps<T: Clone + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    keeps::<(Error, Capture, Captured, Unpacked, Restored, Manifest, TaskFile, Selection)>();
};
