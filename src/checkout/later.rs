//! Keeps what only a later commit has out of the live roots of a checkout.
//!
//! A worktree is mostly at a later commit than its tasks, and that commit holds their fixes.
//! A package that was installed from it is then a copy of the answer.

use std::collections::{HashMap, HashSet};

use super::view::View;
use super::withheld::MIN_SECRET_BYTES;
use crate::base::{Code, Error, Result, text};
use crate::git::objects::object_id;
use crate::git::{path_of, split_at_byte};
use crate::model::{Algorithm, Part};

/// Refuses a file in the `live` roots that equals one which `head` has, and the view's
/// commit does not.
pub(super) fn refuse_copies(
    view: &View,
    head: &str,
    live: &[Part],
    algorithm: Algorithm,
) -> Result<()> {
    let files = || {
        live.iter()
            .flat_map(|part| &part.entries)
            .filter_map(|entry| Some((&entry.path, entry.file()?)))
    };
    let sizes: HashSet<_> =
        files().map(|(_, file)| file.size).filter(|size| *size >= MIN_SECRET_BYTES).collect();

    let trees = [format!("{head}^{{tree}}"), format!("^{}^{{tree}}", view.commit)];
    let arguments = ["rev-list", "--objects", "--missing=allow-any", &trees[0], &trees[1], "--"];
    let listed = view.run(&arguments, b"")?.records(b'\n')?;
    let named = listed.iter().filter_map(|line| split_at_byte(line, b' '));
    let named: Vec<_> = named.filter_map(|(id, path)| Some((object_id(id)?, path))).collect();
    let objects = view.look_up(named.iter().map(|(id, _)| id))?;
    // Only a blob of the size of some live file is worth reading.
    let candidates: Vec<_> = (named.iter().zip(objects))
        .filter_map(|(named, object)| {
            Some((named, object.filter(|object| object.kind == b"blob")?.size))
        })
        .filter(|(_, size)| sizes.contains(size))
        .collect();

    let mut blobs = view.blobs(candidates.iter().map(|((id, _), _)| id))?;
    let mut later = HashMap::new();
    for ((_, path), size) in &candidates {
        let mut hasher = algorithm.hasher();
        blobs.next(*size, |_, piece| {
            hasher.update(piece);
            Ok(())
        })?;
        later.insert(hasher.finish(), path_of(path));
    }
    let copies: Vec<_> =
        files().filter_map(|(path, file)| Some((path, later.get(&file.hash)?))).collect();
    if copies.is_empty() {
        return Ok(());
    }
    let lines = copies.iter().map(|(copy, tracked)| {
        format!(
            "{copy} holds {} as the worktree's HEAD has it, and the ref does not",
            text::quote(tracked)
        )
    });
    Err(Error::new(
        Code::HiddenContent,
        text::listing("live files come from another commit", lines),
    )
    .with_paths(copies.iter().map(|(copy, _)| copy))
    .with_hint(format!(
        "make the live roots in a worktree that is at {}, or exclude those files",
        view.commit
    )))
}
