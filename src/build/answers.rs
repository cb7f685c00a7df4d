//! Keeps the answer out of a task: no file may be there as only the fix or the hidden tests have it.

use std::collections::HashMap;

use crate::base::{Code, Error, Result, text};
use crate::checkout::MIN_SECRET_BYTES;
use crate::model::{Entry, Hash, Manifest, Role};

/// Each content that must stay out, with what it is.
#[derive(Default)]
pub(super) struct Answers(HashMap<Hash, String>);

impl Answers {
    pub(super) fn add(&mut self, hash: Hash, size: u64, what: impl FnOnce() -> String) {
        if size >= MIN_SECRET_BYTES {
            self.0.entry(hash).or_insert_with(what);
        }
    }

    pub(super) fn add_files<'a>(
        &mut self,
        entries: impl IntoIterator<Item = &'a Entry>,
        whose: &str,
    ) {
        for entry in entries {
            if let Some(file) = entry.file() {
                self.add(file.hash, file.size, || format!("{} as {whose} it", entry.path));
            }
        }
    }

    /// What the task's commit shows anyway is no answer.
    pub(super) fn remove_checked_out(&mut self, base: &Manifest) {
        let roots = base.roots.iter().filter(|root| root.role == Role::Checkout);
        for file in roots.flat_map(|root| base.own_entries(root)).filter_map(Entry::file) {
            self.0.remove(&file.hash);
        }
    }

    /// `place` names the snapshot.
    pub(super) fn refuse_in(&self, manifest: &Manifest, place: &str) -> Result<()> {
        let copies = manifest
            .entries
            .iter()
            .filter_map(|entry| Some((&entry.path, self.0.get(&entry.file()?.hash)?)));
        let copies: Vec<_> = copies.collect();
        if copies.is_empty() {
            return Ok(());
        }
        let lines =
            copies.iter().map(|(path, what)| format!("{path} in the task's {place} is {what}"));
        Err(Error::new(Code::HiddenContent, text::listing("files give the answer away", lines))
            .with_paths(copies.iter().map(|(path, _)| path))
            .with_hint("remove it in setup, or with `exclude`; a later release of the project may have been installed"))
    }
}
