//! Digests: a Merkle hash of names, contents, link texts and the owner's execute bit.

use super::{Algorithm, Digest, Entry, Hash, Hasher, Manifest, Node, Role, Root};
use crate::base::RelPath;

const DOMAIN: &[u8] = b"stillframe-digest/1\0";

pub(super) struct Digests {
    pub(super) whole: Digest,
    /// In the order of the roots.
    pub(super) roots: Vec<Digest>,
}

/// The digests that a manifest's entries give, whatever it claims.
pub(super) fn of_manifest(manifest: &Manifest) -> Digests {
    let algorithm = manifest.algorithm();
    let whole = of_node(algorithm, (b'd', hash_children(algorithm, manifest.content())));
    let of_root = |root: &Root| {
        let is_at_top = root.target.is_root();
        if is_at_top && manifest.nested_in(root).all(|nested| nested.role == Role::Git) {
            return whole;
        }
        let mut entries = manifest.own_entries(root);
        let top = if is_at_top { None } else { entries.next() };
        let node = top.and_then(|top| leaf(algorithm, &top.node));
        of_node(algorithm, node.unwrap_or_else(|| (b'd', hash_children(algorithm, entries))))
    };
    Digests { whole, roots: manifest.roots.iter().map(of_root).collect() }
}

fn of_node(algorithm: Algorithm, (kind, hash): (u8, Hash)) -> Digest {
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
fn hash_children<'a>(algorithm: Algorithm, below: impl Iterator<Item = &'a Entry>) -> Hash {
    let mut current = algorithm.hasher();
    // Each directory being hashed, with the hasher of its parent.
    let mut open: Vec<(&RelPath, Hasher)> = Vec::new();
    for next in below.map(Some).chain([None]) {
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
