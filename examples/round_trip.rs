//! Captures a small tree, ships it as an archive, and gives a run its own copy.
//!
//! Run it with `cargo run --example round_trip`. It works in a temporary folder.

use std::error::Error;
use std::fs;

use stillframe::{
    Capture, Compression, Control, Destination, Materialize, Output, Pack, Signing, Snapshot,
    Source, Trust, Unpack,
};

fn main() -> Result<(), Box<dyn Error>> {
    let (folder, control) = (tempfile::tempdir()?, Control::new());
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path("app"))?;
    fs::write(path("app/greeting.txt"), "hello\n")?;

    let captured = Capture::new(Source::new(path("app")))
        .destination(Destination::Path(path("snapshot")))
        .signing(Signing::Unsigned)
        .run(&control)?;
    println!("captured {}", captured.summary.id);

    // An id pins every byte, so whoever knows it needs no key.
    let trust = Trust::default().id(captured.summary.id);

    let mut archive = Vec::new();
    Pack::new().trust(trust.clone()).to_archive(
        &Snapshot::open(path("snapshot"))?,
        Output::Stream(&mut archive),
        Compression::Zstd,
        &control,
    )?;
    Unpack::new()
        .trust(trust.clone())
        .destination(Destination::Path(path("shipped")))
        .stream(archive.as_slice(), &control)?;

    let shipped = Snapshot::open(path("shipped"))?;
    Materialize::new().trust(trust).to_directory(&shipped, path("run"), &control)?;
    print!("the run reads: {}", fs::read_to_string(path("run/greeting.txt"))?);

    // Snapshots are read-only, so they have a removal of their own.
    drop(shipped);
    for snapshot in ["snapshot", "shipped"] {
        Snapshot::remove(path(snapshot), &control)?;
    }
    Ok(())
}
