//! Applies a selection to a manifest's entries, as a walk applies it to a tree.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use crate::base::{Code, Control, Error, RelPath, Result};
use crate::model::Entry;
use crate::select::{Filter, RootPlan, Selection};
use crate::snapshot::kind_of;

/// The entries to compare. Git's flags hide none of them: they only hide additions
/// in `directory`, the other side, and so they are refused if there is none.
pub(crate) fn selected<'a>(
    entries: &'a [Entry],
    selection: &Selection,
    directory: Option<&Path>,
    control: &Control,
) -> Result<Cow<'a, [Entry]>> {
    if selection.uses_git() && directory.is_none() {
        let problem = "--gitignore and --tracked need a directory on one side";
        return Err(Error::new(Code::Usage, problem).with_hint("use --exclude"));
    }
    let filter = Filter::new(&Selection { tracked: false, gitignore: false, ..selection.clone() })?;
    let scope = filter.scope(&Arc::new(RootPlan::plain(RelPath::root())));
    let mut kept = Vec::new();
    let mut left_out = None;
    for entry in entries {
        control.check()?;
        if left_out.is_some_and(|above| entry.path.is_within(above)) {
            continue;
        }
        match filter.selects(&scope, &entry.path, kind_of(&entry.node)) {
            true => kept.push(entry),
            false => left_out = Some(&entry.path),
        }
    }
    Ok(if left_out.is_none() { entries.into() } else { kept.into_iter().cloned().collect() })
}
