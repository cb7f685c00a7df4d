//! Makes a new commit of what is left of another, once paths are taken out of it.
//!
//! The real commit's id covers those paths, so a `.git` that held it would have to hold
//! them too. The objects are written here and not by git, which would touch the source's
//! copy of any object that it already has.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::listing::CommitEntry;
use super::view::View;
use crate::base::{Context, RelPath, Result, Timestamp};
use crate::git::objects::{ObjectFormat, ObjectId};
use crate::git::tree::Mode;

/// One entry of a tree object.
struct TreeEntry<'a> {
    name: &'a [u8],
    mode: Mode,
    object: ObjectId,
}

/// Writes a commit that has no parent and holds `remaining`, which is in manifest order.
/// Its id depends on nothing else.
pub(super) fn commit(view: &View, remaining: &[&CommitEntry]) -> Result<ObjectId> {
    let mut trees = HashMap::<RelPath, Vec<TreeEntry>>::new();
    // In reverse, a directory comes after all that is in it.
    for entry in remaining.iter().rev() {
        let (Some(parent), Some(name)) = (entry.path.parent(), entry.path.name()) else { continue };
        let object = match entry.mode {
            Mode::Directory => match trees.remove(&entry.path) {
                Some(entries) => write(view, "tree", &encode_tree(entries), Some(&entry.object))?,
                None => continue,
            },
            _ => entry.object.clone(),
        };
        trees.entry(parent).or_default().push(TreeEntry {
            name: name.as_bytes(),
            mode: entry.mode,
            object,
        });
    }
    let top = trees.remove(&RelPath::root()).unwrap_or_default();
    let tree = write(view, "tree", &encode_tree(top), None)?;
    let signature =
        format!("stillframe <stillframe@localhost> {} +0000", { Timestamp::FIXED.seconds });
    let text =
        format!("tree {tree}\nauthor {signature}\ncommitter {signature}\n\nInitial commit\n");
    write(view, "commit", text.as_bytes(), None)
}

fn encode_tree(mut entries: Vec<TreeEntry>) -> Vec<u8> {
    // Git orders a directory as if its name ended in a slash.
    entries.sort_by_cached_key(|entry| {
        [entry.name, if entry.mode == Mode::Directory { b"/" } else { b"" }].concat()
    });
    let mut bytes = Vec::new();
    for TreeEntry { name, mode, object } in entries {
        bytes.extend(format!("{:o} ", mode as u32).bytes());
        bytes.extend(name.iter().chain(&[0]));
        bytes.extend(const_hex::decode(object).unwrap_or_default());
    }
    bytes
}

/// Adds a loose object to the view, unless it is the `existing` one, and returns its id.
fn write(view: &View, kind: &str, body: &[u8], existing: Option<&ObjectId>) -> Result<ObjectId> {
    let object = [format!("{kind} {}\0", body.len()).as_bytes(), body].concat();
    let mut hasher = ObjectFormat::of_commit(Some(&view.commit)).hasher();
    hasher.update(&object);
    let id = const_hex::encode(hasher.finish());
    let folder = view.path.join(".git/objects").join(&id[..2]);
    let store = || -> io::Result<()> {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&object)?;
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(&id[2..]), encoder.finish()?)
    };
    if existing != Some(&id) {
        store().cannot("write in", &folder)?;
    }
    Ok(id)
}
