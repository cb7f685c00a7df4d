//! A survey that a whole pass has confirmed: the only source of a new manifest.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Live;
use crate::base::{Code, Error, RelPath, Result, text};
use crate::live::survey::{Content, Record};
use crate::model::{Entry, FileNode, Manifest, Node, Placed, Root, Totals, links};
use crate::select::{DOT_GIT, RootPlan, Symlinks};

/// What shows that the files did not change while they were captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Evidence {
    /// Stamps and a lease, which are proof on ext4, XFS and btrfs.
    Stamps,
    /// For some file, two equal readings: strong evidence, but not proof.
    Reread,
}

pub(crate) struct Confirmed<'a> {
    pub(super) live: &'a Live,
    pub(crate) evidence: Evidence,
    /// The records that the survey started with all held.
    pub(crate) is_as_before: bool,
}

impl Live {
    /// Every record that goes into the tree, in manifest order, with its root.
    fn taken(&self) -> impl Iterator<Item = (&RootPlan, &Record)> {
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
    pub(crate) fn records(&self) -> &[Vec<Record>] {
        &self.live.survey.records
    }

    pub(crate) fn commit(&self) -> Option<String> {
        self.live.witness.testimony().map(|git| git.commit)
    }

    pub(crate) fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        for (_, record) in self.live.taken() {
            match record.content {
                Content::Link(_) => totals.symlinks += 1,
                Content::File { .. } => {
                    totals.files += 1;
                    totals.bytes = totals.bytes.saturating_add(record.identity.size);
                }
                _ => totals.directories += 1,
            }
        }
        totals
    }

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

    /// The mode for a folder of `group` that is no more open than the root and
    /// the directories above each source were.
    pub(crate) fn openness(&self, group: u32) -> u32 {
        let roots = self.live.survey.plan.roots.iter().zip(self.records());
        let above = roots.flat_map(|(root, records)| {
            let gates = records.iter().take_while(|record| root.source.is_within(&record.path));
            gates.filter(|record| record.path != root.source || root.target.is_root())
        });
        let above = above.filter_map(|record| match record.content {
            Content::Directory(listing) => Some((record.identity.mode, listing.group)),
            _ => None,
        });
        let top = (self.live.top.identity.mode, self.live.top.group);
        // To a directory of another group, our group's members may be mere others.
        let seen_by_ours = |(mode, theirs): (u32, u32)| {
            if theirs == group { mode } else { mode & (0o707 | (mode & 0o7) << 3) }
        };
        above.chain([top]).map(seen_by_ours).fold(0o777, |all, mode| all & mode)
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.live.witness.warning.iter().cloned().collect();
        let mut warn = |paths: Vec<RelPath>, what: &str| {
            warnings
                .extend(paths.iter().take(text::SCREENFUL).map(|path| format!("{path} {what}")));
            if let Some(more @ 1..) = paths.len().checked_sub(text::SCREENFUL) {
                warnings.push(format!("each of {more} more paths {what}"));
            }
        };
        let (mut nested, mut special, mut boundaries) = (Vec::new(), Vec::new(), Vec::new());
        for Record { path, content, .. } in self.records().iter().flatten() {
            match content {
                Content::Directory(listing) => {
                    nested.extend(
                        (listing.left_out_git && !path.is_root()).then(|| path.child(DOT_GIT)),
                    );
                    special.extend(listing.left_out_special.then(|| path.clone()));
                }
                Content::Boundary => boundaries.push(path.clone()),
                _ => {}
            }
        }
        let escaping = self.live.escaping_links().into_iter().map(|(path, _)| path);
        warn(escaping.collect(), "is a link that leads out of the tree");
        warn(nested, "belongs to a nested repository, and was left out");
        warn(special, "holds a FIFO, socket or device, which was left out");
        warn(boundaries, "is on another file system, and was left empty");
        warnings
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
