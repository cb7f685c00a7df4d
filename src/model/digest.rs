//! Digests: a Merkle hash of names, contents, link texts and the owner's execute bit.

use super::{Algorithm, Digest, Entry, Hash, Hasher, Node, Placed};
use crate::base::RelPath;

const DOMAIN: &[u8] = b"stillframe-digest/1\0";

/// The digest of the entry at `top` in `entries`, or of them all for the root.
pub(super) fn digest(algorithm: Algorithm, entries: &[Entry], top: &RelPath) -> Digest {
    let (kind, hash) = match &entries[Entry::span(entries, top)] {
        all if top.is_root() => (b'd', hash_children(algorithm, all)),
        [first, below @ ..] => {
            leaf(algorithm, &first.node).unwrap_or_else(|| (b'd', hash_children(algorithm, below)))
        }
        [] => (b'd', hash_children(algorithm, &[])),
    };
    Digest { algorithm, hash: algorithm.hash(&[DOMAIN, &[kind], &hash.0].concat()) }
}

fn leaf(algorithm: Algorithm, node: &Node) -> Option<(u8, Hash)> {
    match node {
        Node::File(file) => Some((if file.mode & 0o100 == 0 { b'f' } else { b'x' }, file.hash)),
        Node::Symlink { link } => Some((b'l', algorithm.hash(link))),
        Node::Directory { .. } => None,
    }
}

/// Hashes one directory, given everything below it.
fn hash_children(algorithm: Algorithm, below: &[Entry]) -> Hash {
    let mut current = algorithm.hasher();
    // Each directory being hashed, with the hasher of its parent.
    let mut open: Vec<(&RelPath, Hasher)> = Vec::new();
    for next in below.iter().map(Some).chain([None]) {
        let is_over = |path: &RelPath| !next.is_some_and(|entry| entry.path.is_within(path));
        while let Some((path, parent)) = open.pop_if(|(path, _)| is_over(path)) {
            let hash = std::mem::replace(&mut current, parent).finish();
            add_child(&mut current, path, (b'd', hash));
        }
        let Some(entry) = next else { break };
        match leaf(algorithm, &entry.node) {
            Some(node) => add_child(&mut current, &entry.path, node),
            None => open.push((&entry.path, std::mem::replace(&mut current, algorithm.hasher()))),
        }
    }
    current.finish()
}

fn add_child(parent: &mut Hasher, path: &RelPath, (kind, hash): (u8, Hash)) {
    parent.update(path.name().map_or(b"", |name| name.as_bytes()));
    parent.update(&[0, kind]);
    parent.update(&hash.0);
}
