//! A tree's records as the entries of a manifest.

use std::collections::BTreeMap;

use super::survey::{Content, Record};
use super::{Confirmed, Live};
use crate::base::{Code, Error, RelPath, Result};
use crate::model::{Entry, FileNode, Manifest, Node, Placed, Root, links};
use crate::select::{RootPlan, Symlinks};

impl Live {
    /// Every record that goes into the tree, in manifest order, with its root.
    pub(super) fn taken(&self) -> impl Iterator<Item = (&RootPlan, &Record)> {
        let roots = self.survey.plan.roots.iter().zip(&self.survey.records);
        roots.flat_map(|(root, records)| {
            let span = Record::span(records, &root.source);
            let first = span.start + usize::from(root.target.is_root() && !span.is_empty());
            records[first..span.end].iter().map(move |record| (&**root, record))
        })
    }

    /// The source paths of the links that lead out of the tree, with their roots' policy.
    pub(super) fn escaping_links(&self) -> Vec<(RelPath, Symlinks)> {
        let (mut texts, mut origins) = (BTreeMap::new(), BTreeMap::new());
        for (root, record) in self.taken() {
            if let (Content::Link(text), Some(target)) =
                (&record.content, root.target_of(&record.path))
            {
                origins.insert(target.clone().into_owned(), (record.path.clone(), root.symlinks));
                texts.insert(target.into_owned(), &text[..]);
            }
        }
        links::escaping(&texts).into_iter().filter_map(|target| origins.remove(target)).collect()
    }
}

impl Confirmed<'_> {
    pub(crate) fn manifest(&self, times: bool) -> Result<Manifest> {
        let plan = &self.live.survey.plan;
        let mut entries = Vec::with_capacity(self.records().iter().map(Vec::len).sum());
        entries.extend(self.live.taken().filter_map(|(root, record)| {
            Some(Entry {
                path: root.target_of(&record.path)?.into_owned(),
                node: node(record, times),
            })
        }));
        for root in &plan.roots {
            let scratch = root.scratch.iter().map(|path| root.target.join(path.borrowed()));
            for directory in root.target.parent().into_iter().chain(scratch) {
                supply(&mut entries, &directory)?;
            }
        }
        Ok(Manifest::new(plan.algorithm, self.live.witness.testimony(), entries, |digest_at| {
            let root = |plan: &RootPlan| {
                let RootPlan { source, target, role, scratch, .. } = plan.clone();
                Root { digest: digest_at(&target), source, target, role, scratch }
            };
            plan.roots.iter().map(|plan| root(plan)).collect()
        }))
    }
}

fn node(record: &Record, times: bool) -> Node {
    let (identity, mode) = (record.identity, record.identity.permissions());
    match &record.content {
        Content::Directory(_) | Content::Boundary => Node::Directory { mode },
        Content::File { hash: Some(hash), .. } => {
            let mtime = times.then_some(identity.mtime);
            Node::File(FileNode { mode, size: identity.size, mtime, hash: *hash })
        }
        Content::Link(link) => Node::Symlink { link: link.clone() },
        Content::File { hash: None, .. } | Content::Pending | Content::Refused(_) => {
            unreachable!("{} was confirmed without being read", record.path)
        }
    }
}

/// Adds whatever is missing of `directory` and the way to it.
fn supply(entries: &mut Vec<Entry>, directory: &RelPath) -> Result<()> {
    for path in directory.descent() {
        match entries.binary_search_by(|entry| entry.path.cmp(&path)) {
            Ok(found) if entries[found].is_directory() => {}
            Ok(_) => {
                let problem =
                    format!("is not a directory, so it cannot hold the scratch path {directory}");
                return Err(Error::about(Code::NotADirectory, path, problem));
            }
            Err(place) => entries.insert(place, Entry::supplied(path)),
        }
    }
    Ok(())
}
