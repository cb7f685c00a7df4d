//! The names that a capture gives its snapshots. All are checked before anything is captured.

use std::collections::HashMap;

use super::{Capture, Captured};
use crate::base::{Code, Control, Error, Result, seam, text};
use crate::formats::task::Task;
use crate::snapshot::Snapshot;
use crate::store::{Destination, Store, Tag};

const TASK: &str = "{task}";

impl Capture {
    /// The tags of a capture that belongs to no task.
    pub(super) fn plain_tags(&self) -> Result<Vec<Tag>> {
        if let Some(name) = self.tags.iter().find(|name| name.contains(TASK)) {
            return Err(Error::about(Code::Usage, name, "has {task}, but there is no task")
                .with_hint("pass --tasks, or write the name out"));
        }
        self.refuse_tags_on_path()?;
        fill(&self.tags, "")
    }

    /// The tags of each of `tasks`, in their order.
    pub(super) fn tags_of(&self, tasks: &[Task]) -> Result<Vec<Vec<Tag>>> {
        self.refuse_tags_on_path()?;
        tags_of(&self.tags, &Vec::from_iter(tasks))
    }

    fn refuse_tags_on_path(&self) -> Result<()> {
        if matches!(self.destination, Some(Destination::Path(_))) && !self.tags.is_empty() {
            return Err(Error::new(Code::Usage, "a tag names a snapshot in a store")
                .with_hint("leave out -o or --tag"));
        }
        Ok(())
    }

    /// Names `captured`, and with each tag's twin `hidden`. Both keep their snapshots
    /// from `gc` meanwhile.
    pub(super) fn set_tags(
        &self,
        tags: Vec<Tag>,
        captured: &mut Captured,
        mut hidden: Option<&mut Captured>,
        control: &Control,
    ) -> Result<()> {
        if tags.is_empty() {
            return Ok(());
        }
        seam!(control, Tagging, &crate::base::RelPath::root());
        let store = match &self.destination {
            Some(Destination::Store(store)) => store.clone(),
            _ => Store::from_env()?,
        };
        let snapshot = Snapshot::open(&captured.summary.path)?;
        let twin = hidden.as_ref().map(|twin| Snapshot::open(&twin.summary.path)).transpose()?;
        for tag in tags {
            let tagged = store.tag_synced(&tag, &snapshot, twin.as_ref(), control)?;
            captured.warnings.extend(tagged.warnings);
            hidden.iter_mut().for_each(|hidden| hidden.tags.push(tag.hidden()));
            captured.tags.push(tag);
        }
        Ok(())
    }
}

/// The tags that `names` give each of `tasks`, in their order.
pub(crate) fn tags_of(names: &[String], tasks: &[&Task]) -> Result<Vec<Vec<Tag>>> {
    let fixed = names.iter().find(|name| !name.contains(TASK));
    if let Some(name) = fixed.filter(|_| tasks.len() > 1) {
        return Err(Error::about(Code::Usage, name, "would be the tag of every task")
            .with_hint("put {task} in it, as in 'suite/{task}', or pick one with --task"));
    }
    let mut taken = HashMap::new();
    let checked = |task: &&Task| {
        let tags = fill(names, task.id())?;
        for tag in &tags {
            let problem = if tag.is_hidden() {
                "ends in .hidden, which is kept for a task's hidden files".to_owned()
            } else if let Some(other) = taken.insert(tag.clone(), text::quote(task.id())) {
                format!("would be the tag of both {other} and {}", text::quote(task.id()))
            } else {
                continue;
            };
            return Err(Error::about(Code::Usage, tag.as_str(), problem));
        }
        Ok(tags)
    };
    tasks.iter().map(checked).collect()
}

fn fill(names: &[String], task: &str) -> Result<Vec<Tag>> {
    let tags = names.iter().map(|name| name.replace(TASK, task).parse());
    let mut tags = tags.collect::<Result<Vec<Tag>>>()?;
    tags.sort();
    tags.dedup();
    Ok(tags)
}
