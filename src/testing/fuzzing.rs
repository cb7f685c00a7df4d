//! What the targets in `fuzz/` call. Each gives a reader any bytes, and panics
//! if what it accepts breaks the reader's promise.

use std::fs;
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::base::{Control, Result};
use crate::formats::contract::Contract;
use crate::formats::junit::{Cases, Report};
use crate::formats::oci::Image;
use crate::formats::task::TaskFile;
use crate::jobs::unpack::{Unpack, Unpacked};
use crate::jobs::verify::Verify;
use crate::model::{Algorithm, Limits, Manifest};
use crate::snapshot::{Signature, Snapshot, Trust};
use crate::store::{Destination, Store};

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests");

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
    assert_eq!(Manifest::screen(bytes, origin(), Limits::NONE).unwrap(), manifest.digest());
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
    if Signature::check(bytes, &*SIGNED, SIGNED.id()).is_ok() {
        let mut other = SIGNED.clone();
        other.entries.pop();
        assert!(Signature::check(bytes, &other, other.id()).is_err());
    }
}

/// A list of signers can be read and edited, whatever it holds.
pub fn signers(bytes: &[u8]) {
    crate::snapshot::read_signers(bytes);
}

/// A tag's name and its file each read the same when they are written again.
pub fn tag(bytes: &[u8]) {
    crate::store::read_tags(bytes);
}

/// Any task that is read gives a source, whose roots and hidden files can be worked out.
pub fn task(bytes: &[u8]) {
    let Ok(file) = TaskFile::parse(bytes, origin()) else { return };
    // A `from` could name any directory of this machine, so hidden files are only looked up.
    let root = Some(Path::new(GOLDEN));
    let control = Control::new();
    let Ok(hidden) = file.hidden(root).looked_up(&control) else { return };
    for task in file.tasks() {
        let source = task.source_hiding(root, hidden.clone());
        assert!(source.workdir.as_ref().is_none_or(|workdir| workdir.as_path().is_absolute()));
        drop(task.hidden_source(root).map(|source| source.map(|source| source.assets())));
        if let Ok(expanded) = source.expanded(&control) {
            let hidden = expanded.hidden_paths(&control).unwrap();
            assert!(!expanded.assets().unwrap().iter().any(|asset| hidden.covers(&asset.source)));
        }
    }
}

/// A report that is read twice has twice the cases, and the same outcomes.
pub fn report(bytes: &[u8]) {
    let mut report = Report::default();
    if report.add(bytes).is_err() {
        return;
    }
    let once = report.0.clone();
    report.add(bytes).unwrap();
    let doubled =
        once.into_iter().map(|(id, cases)| (id, Cases { count: 2 * cases.count, ..cases }));
    assert!(doubled.eq(report.0));
}

/// A contract that is read has bytes that stay as they are when read and written again.
pub fn contract(bytes: &[u8]) {
    let rewritten =
        |bytes: &[u8]| Contract::read(bytes, origin(), u64::MAX).map(|it| it.to_bytes().unwrap());
    if let Ok(stable) = rewritten(bytes) {
        assert_eq!(rewritten(&stable).unwrap(), stable);
    }
}

/// An archive gives a snapshot that verifies, or leaves nothing.
pub fn archive(bytes: &[u8]) {
    unpacks_whole_or_not_at_all("archive", |unpack, control| unpack.stream(bytes, control));
}

/// So does a delta, when the store has the golden base.
pub fn delta(bytes: &[u8]) {
    let store = Store::new(scratch("store")).unwrap();
    if !store.path().exists() {
        let unpack = Unpack::new().destination(Destination::Store(store.clone())).trust(trust());
        unpack.file(Path::new(GOLDEN).join("delta-1/base.tar"), &Control::new()).unwrap();
    }
    unpacks_whole_or_not_at_all("delta", |unpack, control| {
        unpack.base_store(store).stream(bytes, control)
    });
}

/// So does an image. The bytes are tried as its index, as its OCI manifest and as its
/// top layer, each time under the right digest.
pub fn image(bytes: &[u8]) {
    let layout = scratch("layout");
    let golden = Path::new(GOLDEN).join("archives/image");
    let blobs = layout.join("blobs/sha256");
    fs::create_dir_all(&blobs).unwrap();
    fs::copy(golden.join("oci-layout"), layout.join("oci-layout")).unwrap();
    let add = |content: &[u8]| {
        let digits = Algorithm::Sha256.hash(content).to_hex();
        fs::write(blobs.join(&digits), content).unwrap();
        json!({"mediaType": "", "digest": format!("sha256:{digits}"), "size": content.len()})
    };
    for blob in fs::read_dir(golden.join("blobs/sha256")).unwrap() {
        add(&fs::read(blob.unwrap().path()).unwrap());
    }
    let index_of = |manifest: &[u8]| {
        json!({"schemaVersion": 2, "manifests": [add(manifest)]}).to_string().into_bytes()
    };
    let one_layer = json!({"config": add(b"{}"), "layers": [add(bytes)]}).to_string();
    for index in [bytes.to_vec(), index_of(bytes), index_of(one_layer.as_bytes())] {
        fs::write(layout.join("index.json"), index).unwrap();
        let image = Image::new(&layout, None).unwrap();
        unpacks_whole_or_not_at_all("image", |unpack, control| unpack.image(&image, control));
    }
    fs::remove_dir_all(layout).unwrap();
}

fn scratch(name: &str) -> PathBuf {
    std::env::temp_dir().join(format!("stillframe-fuzz-{}-{name}", std::process::id()))
}

fn trust() -> Trust {
    let signers = ["archives", "delta-1"].map(|set| Path::new(GOLDEN).join(set).join("signer.pub"));
    Trust { signers: signers.into(), allow_unsigned: true, ..Trust::default() }
}

fn unpacks_whole_or_not_at_all(name: &str, run: impl FnOnce(Unpack, &Control) -> Result<Unpacked>) {
    let folder = scratch(name);
    let out = folder.join("out");
    let control = Control::with_threads(NonZeroUsize::MIN);
    let unpack = Unpack::new()
        .destination(Destination::Path(out.clone()))
        .base_store(Store::new(folder.join("no-store")).unwrap())
        .trust(trust())
        .limits(Limits { max_bytes: 16 << 20, ..Limits::default() });
    if run(unpack, &control).is_ok() {
        Verify::new().trust(trust()).run(&Snapshot::open(&out).unwrap(), &control).unwrap();
        Snapshot::remove(&out, &control).unwrap();
        fs::remove_dir(&folder).unwrap();
    }
    assert!(!folder.exists());
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives `target` a golden file, and then that file with a few seeded edits.
    fn mutate(target: fn(&[u8]), name: &str, rounds: usize) {
        let golden = fs::read(Path::new(GOLDEN).join(name)).unwrap();
        target(&golden);
        // A tar stream is mostly padding, in which an edit finds little.
        let places: Vec<_> = (0..golden.len()).filter(|&at| golden[at] != 0).collect();
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..rounds {
            let mut bytes = golden.clone();
            let [at, from] = [(); 2].map(|()| *random.choice(&places).unwrap());
            let piece = &golden[from..golden.len().min(from + random.usize(1..80))];
            match random.u8(..5) {
                0 => drop(bytes.splice(at..at, piece.iter().copied())),
                1 => drop(bytes.drain(at..golden.len().min(at + piece.len()))),
                2 => bytes.insert(at, *random.choice(b" \n,\"\\[]{}").unwrap()),
                3 => bytes[at] = piece[0],
                _ => bytes[at] ^= 1 << random.u8(..8),
            }
            target(&bytes);
        }
    }

    #[test]
    fn edited_documents_keep_each_readers_promise() {
        mutate(manifest, "snapshot-1/manifest.json", 100);
        mutate(manifest, "snapshot-2/undo.json", 200);
        mutate(signature, "snapshot-1/manifest.json.sig", 30);
        mutate(signature, "signers/certified.sig", 30);
        mutate(signers, "signers/allowed_signers", 100);
        mutate(tag, "tag-1", 100);
        mutate(task, "tasks.yaml", 30);
        mutate(task, "tasks-built.yaml", 60);
        mutate(manifest, "built-3/task.json", 100);
        mutate(manifest, "built-3/twin.json", 100);
        mutate(manifest, "checkpoint-3/manifest.json", 200);
        mutate(report, "reports/pytest.xml", 200);
        mutate(report, "reports/surefire.xml", 200);
        mutate(contract, "contract-1.json", 30);
    }

    #[test]
    fn edited_archives_deltas_and_images_keep_each_readers_promise() {
        mutate(archive, "archives/unsigned.tar", 50);
        mutate(delta, "delta-1/delta.tar", 150);
        for stored in fs::read_dir(scratch("store").join("snapshots")).unwrap() {
            Snapshot::remove(stored.unwrap().path(), &Control::new()).unwrap();
        }
        fs::remove_dir_all(scratch("store")).unwrap();
        mutate(image, "archives/image/index.json", 30);
        mutate(image, "archives/snapshot.tar.zst", 20);
    }
}
