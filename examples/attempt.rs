//! One attempt at a task: build it, run an agent in a sandbox, and grade what that did.
//!
//! Run it with `cargo run --example attempt`. It works in a temporary folder, and
//! needs bubblewrap and git.

use std::error::Error;
use std::fs;

use stillframe::{
    Attempt, Build, Control, Exec, Grade, Retention, Signing, Snapshot, Store, TaskFile, Trust,
};

const TASKS: &str = "
id: add
repo: app
sandbox_copy: .
stillframe:
  hidden: {from: oracles, source: test.sh}
  test: sh test.sh
";

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name);
    for (directory, name, text) in [
        ("app", "add.sh", "echo $(($1 - $2))\n"),
        ("oracles", "test.sh", "test $(sh add.sh 2 3) = 5\n"),
    ] {
        fs::create_dir(path(directory))?;
        fs::write(path(directory).join(name), text)?;
    }
    let control = Control::new();
    let store = Store::new(path("store"))?;
    let trust = Trust::default().allow_unsigned(true);

    let file = TaskFile::parse(TASKS.as_bytes(), &path("tasks.yaml"))?;
    let build = Build::new().store(store.clone()).signing(Signing::Unsigned);
    let built = build.run(&file, &control)?.remove(0).result?;

    // A result holds its snapshots, so even a gc that keeps nothing cannot take them.
    // To keep them after this process has ended, give them a tag.
    let everything = Retention::default().keep(0);
    assert!(store.gc(&everything, &control)?.removed.is_empty());

    let task = Snapshot::open(&built.summary.path)?;
    let agent = Exec::new("sed").args(["-i", "s/-/+/", "add.sh"]).reset(true);
    agent.store(store.clone()).trust(trust.clone()).run(&task, path("work"), &control)?;

    let grade =
        Grade::new().store(store.clone()).trust(trust).hidden(Snapshot::open(&built.hidden.path)?);
    let graded = grade.run(&task, &Attempt::Workspace(path("work")), &control)?;
    assert!(graded.resolved, "{graded:?}");
    println!("the attempt resolved the task");

    // Once nothing holds them, gc removes the snapshots, which are read-only.
    drop((built, task, grade));
    assert_eq!(store.gc(&everything, &control)?.kept, 0);
    Ok(())
}
