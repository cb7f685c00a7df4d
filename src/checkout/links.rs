//! Applies the policy for links to a checkout and the roots that lie over it.

use std::collections::BTreeMap;

use crate::base::{Code, Error, RelPath, Result, text};
use crate::live::{Asset, Source};
use crate::model::{Node, Part, Role, links};
use crate::select::Symlinks;

/// Gives a warning for the links that lead out of the tree and may stay.
///
/// A live link may lead out only by way of a checked-out one, or the reverse, so
/// all are judged together, each under the policy of its own root.
pub(super) fn check(source: &Source, assets: &[Asset], parts: &[Part]) -> Result<Option<String>> {
    // A commit's links are part of the project, as they are in any clone.
    let of_checkout = source.selection.symlinks.unwrap_or(Symlinks::Keep);
    let mut texts = BTreeMap::new();
    let mut live_texts = BTreeMap::new();
    let mut policies = BTreeMap::new();
    for part in parts {
        let asset = assets.iter().find(|asset| asset.target == part.target);
        let policy = asset.map_or(of_checkout, |asset| source.plan(asset).symlinks);
        for entry in &part.entries {
            let Node::Symlink { link } = &entry.node else { continue };
            texts.insert(entry.path.clone(), &link[..]);
            policies.insert(&entry.path, policy);
            if part.role != Role::Checkout {
                live_texts.insert(entry.path.clone(), &link[..]);
            }
        }
    }
    let rejected = texts.keys().filter(|path| policies[path] == Symlinks::Reject);
    refuse(rejected.collect(), "is a link", "pass --symlinks contained or keep")?;

    let unfollowed = texts.keys().filter(|path| policies[path] == Symlinks::Follow);
    let way_out = "only live roots can follow links: give those `symlinks: follow` in a task file";
    refuse(unfollowed.collect(), "is a link in the commit", way_out)?;
    const LEADS_OUT: &str = "is a link that leads out of the tree";
    let (mut kept, refused): (Vec<_>, _) =
        links::escaping(&texts).into_iter().partition(|path| policies[path] == Symlinks::Keep);
    refuse(refused, LEADS_OUT, "pass --symlinks keep")?;
    // The live roots give their own warnings.
    let known = links::escaping(&live_texts);
    kept.retain(|path| known.binary_search(path).is_err());
    let lines = kept.iter().map(|path| format!("{path} {LEADS_OUT}"));
    Ok((!kept.is_empty()).then(|| text::listing("links lead out of the tree", lines)))
}

fn refuse(paths: Vec<&RelPath>, problem: &str, way_out: &str) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let lines = paths.iter().map(|path| format!("{path} {problem}"));
    Err(Error::new(Code::Symlink, text::listing("paths are refused", lines))
        .with_paths(&paths)
        .with_hint(format!("{way_out}, or use --exclude")))
}
