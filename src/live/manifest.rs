//! A tree's records as the entries of a manifest.

use std::collections::BTreeMap;

use super::Sink;
use super::survey::{Content, Record};
use super::{Confirmed, Live};
use crate::base::Result;
use crate::fs;
use crate::model::{Entry, FileNode, Node, Part, Placed, links};
use crate::select::RootPlan;

impl Live {
    /// Every record that goes into the tree, root by root, with its root.
    pub(super) fn taken(&self) -> impl Iterator<Item = (&RootPlan, &Record)> {
        let roots = self.survey.plan.roots.iter().zip(&self.survey.records);
        roots.flat_map(|(root, records)| taken(root, records).iter().map(|each| (&**root, each)))
    }

    /// Settles a source that is one whole tree, shows that to `inspect`, and turns the records
    /// into entries without times. A large tree's records and entries do not fit side by side.
    pub(crate) fn into_entries<S: Sink, T>(
        mut self,
        sink: impl Fn() -> S + Sync,
        inspect: impl FnOnce(&Confirmed) -> T,
    ) -> Result<(Vec<Entry>, T)> {
        let seen = inspect(&self.settle(sink)?);
        let records = self.survey.records.pop().unwrap_or_default().into_iter().skip(1);
        let entry = |record: Record| Entry { node: node(&record, false), path: record.path };
        Ok((records.map(entry).collect(), seen))
    }

    /// The records of the links that lead out of the tree, with their roots.
    pub(super) fn escaping_links(&self) -> Vec<(&Record, &RootPlan)> {
        let mut texts = BTreeMap::new();
        let mut origins = BTreeMap::new();
        for (root, record) in self.taken() {
            if let (Content::Link { text, .. }, Some(target)) =
                (&record.content, root.target_of(&record.path))
            {
                origins.insert(target.clone().into_owned(), (record, root));
                texts.insert(target.into_owned(), &text[..]);
            }
        }
        links::escaping(&texts).into_iter().filter_map(|target| origins.remove(target)).collect()
    }
}

impl Confirmed<'_> {
    /// Each root with its entries.
    pub(crate) fn parts(&self, times: bool) -> Vec<Part> {
        self.live.parts(|record| Some(node(record, times)))
    }
}

impl Live {
    /// Each root, with the entries for which `node_of` gives a node.
    pub(super) fn parts(&self, node_of: impl Fn(&Record) -> Option<Node>) -> Vec<Part> {
        let part = |root: &RootPlan, records: &[Record]| {
            let mut entries = Vec::with_capacity(records.len());
            entries.extend(taken(root, records).iter().filter_map(|record| {
                let path = root.target_of(&record.path)?.into_owned();
                Some(Entry { path, node: node_of(record)? })
            }));
            let RootPlan { source, target, role, scratch, .. } = root.clone();
            Part { source, target, role, scratch, entries }
        };
        let roots = self.survey.plan.roots.iter().zip(&self.survey.records);
        let roots = roots.filter(|(root, _)| !root.is_search());
        roots.map(|(root, records)| part(root, records)).collect()
    }
}

/// Leaves out the directories above the source, and the tree's top, which has no entry.
fn taken<'r>(root: &RootPlan, records: &'r [Record]) -> &'r [Record] {
    if root.is_search() {
        return &[];
    }
    let span = Record::span(records, &root.source);
    &records[span.start + usize::from(root.target.is_root() && !span.is_empty())..span.end]
}

pub(super) fn node(record: &Record, times: bool) -> Node {
    let identity = record.identity;
    let mode = record.identity.permissions();
    match &record.content {
        Content::Directory(_) | Content::MountPoint { .. } => {
            Node::Directory { mode: fs::listed_directory_mode(identity.mode) }
        }
        Content::File { hash: Some(hash), .. } => {
            let mtime = times.then_some(identity.mtime);
            Node::File(FileNode { mode, size: identity.size, mtime, hash: *hash })
        }
        Content::Link { text: link, .. } => Node::Symlink { link: link.clone() },
        Content::File { hash: None, .. } | Content::Pending | Content::Refused(_) => {
            unreachable!("{} was confirmed without being read", record.path)
        }
    }
}
