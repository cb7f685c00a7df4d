//! Turns two states of a sandbox into effects that hold on any machine.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use itertools::EitherOrBoth::{Both, Left, Right};
use itertools::merge_join_by;

use crate::base::{Control, RelPath, Result};
use crate::formats::contract::{Action, Effect, Leftovers};
use crate::model::{Entry, Node, STICKY, differing_fields};

/// Stands for the sandbox's own path at the start of a link's text.
const SANDBOX: &[u8] = b"<sandbox>";

/// What turned `before` into `after`, in [`Effect::order`]. `sandbox` is resolved.
pub(super) fn effects(
    before: &[Entry],
    after: &[Entry],
    leftovers: &Leftovers,
    sandbox: &Path,
    control: &Control,
) -> Result<Vec<Effect>> {
    let mut effects = Vec::new();
    // The leftover directories around the current entry, and what stands for each.
    let mut around: Vec<(&RelPath, RelPath)> = Vec::new();
    for pair in merge_join_by(before, after, |old, new| old.path.cmp(&new.path)) {
        let (action, entry) = match pair {
            Both(old, new) if is_same(&old.node, &new.node) => continue,
            Both(_, new) => (Action::Modified, new),
            Left(old) => (Action::Deleted, old),
            Right(new) => (Action::Created, new),
        };
        control.check()?;
        let node = portable(&entry.node, sandbox);
        let mut effect = Effect::new(action, Entry { path: entry.path.clone(), node });
        if let (Action::Created, Some((parent, name))) = (action, entry.path.split_last()) {
            while around.pop_if(|(directory, _)| !entry.path.is_within(directory)).is_some() {}
            let masked = match (around.last(), leftovers.stand_in(entry)) {
                (Some((_, outer)), stand_in) => Some(outer.child(stand_in.unwrap_or(name))),
                (None, stand_in) => stand_in.map(|name| parent.to_path().child(name)),
            };
            if let Some(masked) = masked {
                around.extend(entry.is_directory().then(|| (&entry.path, masked.clone())));
                (effect.action, effect.entry.path) = (Action::Leftover, masked);
            }
        }
        effects.push(effect);
    }
    effects.sort_by(Effect::order);
    effects.dedup_by(|next, kept| {
        let is_alike = next.order(kept).is_eq();
        kept.count += u64::from(is_alike);
        is_alike
    });
    Ok(effects)
}

fn is_same(old: &Node, new: &Node) -> bool {
    match (old, new) {
        (Node::Directory { mode: old }, Node::Directory { mode: new }) => {
            (old ^ new) & !STICKY == 0
        }
        _ => differing_fields(old, new).is_empty(),
    }
}

/// The node without its mtime or sticky bit, which no contract lists, and with the sandbox's path taken out of a link.
fn portable(node: &Node, sandbox: &Path) -> Node {
    let mut node = node.clone();
    match &mut node {
        Node::File(file) => file.mtime = None,
        Node::Symlink { link } => {
            if let Some(rest @ ([] | [b'/', ..])) =
                link.strip_prefix(sandbox.as_os_str().as_bytes())
            {
                *link = [SANDBOX, rest].concat().into();
            }
        }
        Node::Directory { mode } => *mode &= !STICKY,
    }
    node
}

/// The text of a link that names a place on this machine.
pub(super) fn absolute_link(effect: &Effect) -> Option<&OsStr> {
    match &effect.entry.node {
        Node::Symlink { link } if link.starts_with(b"/") => Some(OsStr::from_bytes(link)),
        _ => None,
    }
}
