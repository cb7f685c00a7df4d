//! What the targets in `fuzz/` call. Each gives a reader any bytes, and panics
//! if what it accepts breaks the reader's promise.

use std::io::{self, Read};
use std::path::Path;

use crate::base::Control;
use crate::formats::contract::Contract;
use crate::formats::task::TaskFile;
use crate::jobs::unpack::Unpack;
use crate::jobs::verify::Verify;
use crate::model::{Limits, Manifest};
use crate::snapshot::{Signature, Snapshot, Trust};
use crate::store::Destination;

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/archives");

fn origin() -> &'static Path {
    Path::new("input")
}

/// Gives its bytes one at a time, so that every value is cut at every place.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(1).read(buffer)
    }
}

/// A manifest that is read has canonical bytes that read as the same manifest. The
/// answer does not depend on how the input is cut, and so not on the short cut for lines.
pub fn manifest(bytes: &[u8]) {
    let read = |input: &mut dyn Read| Manifest::read_claims(input, origin(), Limits::NONE).ok();
    let whole = read(&mut &*bytes);
    assert_eq!(whole, read(&mut Trickle(bytes)));
    let Some(manifest) = whole else { return };
    let _ = manifest.check_digests(origin());
    let mut canonical = Vec::new();
    manifest.write_to(&mut canonical).unwrap();
    assert_eq!(read(&mut &*canonical), Some(manifest));
}

/// No signature holds for two manifests.
pub fn signature(bytes: &[u8]) {
    static SIGNED: std::sync::LazyLock<Manifest> = std::sync::LazyLock::new(|| {
        let golden = include_bytes!("../../manifests/snapshot-1/manifest.json");
        Manifest::parse(golden, origin()).unwrap()
    });
    if Signature::check(bytes, &SIGNED, SIGNED.id()).is_ok() {
        let mut other = SIGNED.clone();
        other.entries.pop();
        assert!(Signature::check(bytes, &other, other.id()).is_err());
    }
}

/// Any task that is read gives a source.
pub fn task(bytes: &[u8]) {
    if let Ok(file) = TaskFile::parse(bytes, origin()) {
        file.tasks().iter().for_each(|task| drop(task.source(None).assets()));
    }
}

/// A contract that is read has bytes that stay as they are when read and written again.
pub fn contract(bytes: &[u8]) {
    let rewritten =
        |bytes: &[u8]| Contract::parse(bytes, origin()).map(|it| it.to_bytes().unwrap());
    if let Ok(stable) = rewritten(bytes) {
        assert_eq!(rewritten(&stable).unwrap(), stable);
    }
}

/// An archive gives a snapshot that verifies, or leaves nothing.
pub fn archive(bytes: &[u8]) {
    let folder = std::env::temp_dir().join(format!("stillframe-fuzz-{}", std::process::id()));
    let (out, control) = (folder.join("out"), Control::with_threads(std::num::NonZeroUsize::MIN));
    let signers = vec![Path::new(GOLDEN).join("signer.pub")];
    let trust = Trust { signers, allow_unsigned: true, ..Trust::default() };
    let unpack = Unpack::new()
        .destination(Destination::Path(out.clone()))
        .trust(trust.clone())
        .limits(Limits { max_bytes: 16 << 20, ..Limits::default() });
    if unpack.stream(bytes, &control).is_ok() {
        Verify::new().trust(trust).run(&Snapshot::open(&out).unwrap(), &control).unwrap();
        Snapshot::remove(&out, &control).unwrap();
        std::fs::remove_dir(&folder).unwrap();
    }
    assert!(!folder.exists());
}
