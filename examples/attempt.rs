//! One attempt at a task: capture, run in a sandbox, take the patch, grade, and restore.
//!
//! Run it with `cargo run --example attempt`. It works in a temporary folder, and
//! needs bubblewrap.

use std::error::Error;
use std::{fs, io};

use stillframe::{
    Capture, CaptureTasks, Control, Destination, Diff, Exec, Limits, Materialize, Output, Restore,
    Retention, Side, Signing, Snapshot, Source, Store, TaskFile, Trust,
};

const TASKS: &str = "
id: add
repo: app
sandbox_copy: .
stillframe:
  hidden: {from: oracles, source: test.sh}
";

fn main() -> Result<(), Box<dyn Error>> {
    let (folder, control) = (tempfile::tempdir()?, Control::new());
    let path = |name: &str| folder.path().join(name);
    for (directory, name, text) in [
        ("app", "add.sh", "echo $(($1 - $2))\n"),
        ("oracles", "test.sh", "test $(sh add.sh 2 3) = 5\n"),
    ] {
        fs::create_dir(path(directory))?;
        fs::write(path(directory).join(name), text)?;
    }
    let (store, work) = (Store::new(path("store"))?, path("work"));

    let options = Capture::new(Source::new("."))
        .destination(Destination::Store(store.clone()))
        .signing(Signing::Unsigned);
    let file = TaskFile::parse(TASKS.as_bytes(), &path("tasks.yaml"))?;
    let task = CaptureTasks::new(options).run_one(&file, "add", &control)?;

    // A result holds its snapshots, so even a gc that keeps nothing cannot take them.
    // To keep them after this process has ended, give them a tag.
    let everything = Retention::default().keep(0);
    assert!(store.gc(&everything, &control)?.removed.is_empty());

    let snapshot = Snapshot::open(&task.captured.summary.path)?;
    let hidden = Snapshot::open(&task.hidden.as_ref().ok_or("no hidden files")?.summary.path)?;
    for entry in snapshot.manifest()?.entries() {
        println!("the agent sees {}", entry.path().display());
    }

    let trust = Trust::default().allow_unsigned(true);
    let sandboxed = |program| Exec::new(program).store(store.clone()).trust(trust.clone());
    let agent = sandboxed("sed").args(["-i", "s/-/+/", "add.sh"]).reset(true);
    agent.run(&snapshot, &work, &control)?;

    let (before, after) = (Side::open(snapshot.path())?, Side::from_directory(&work));
    let diff = Diff::new().store(store.clone()).limits(Limits::default().max_bytes(1 << 30));
    diff.patch(&before, &after, Output::Stream(&mut io::stdout()), &control)?;

    Materialize::new().trust(trust.clone()).touch(true).to_directory(&hidden, &work, &control)?;
    let graded = sandboxed("sh").arg("test.sh").no_network(true).run(&snapshot, &work, &control)?;
    assert_eq!(graded.status, 0, "the hidden test failed");
    println!("the hidden test passed");

    let restore = Restore::new().store(store.clone()).trust(trust).discard(true);
    println!("restoring made {} changes", restore.run(&snapshot, &work, &control)?.changes.len());

    // Once nothing holds them, gc removes the snapshots, which are read-only.
    drop((task, snapshot, hidden, before));
    assert_eq!(store.gc(&everything, &control)?.kept, 0);
    Ok(())
}
