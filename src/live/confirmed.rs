//! A survey that has been confirmed: the only source of a new manifest.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use super::{ConfirmedTrees, Evidence, Live};
use crate::base::{Name, RelPath, text};
use crate::fs::Cursor;
use crate::git::DOT_GIT;
use crate::live::survey::{Content, Record};
use crate::model::Placed;
use crate::model::{Git, Totals};
use crate::sys::{Kind, ListBuffer};

pub(crate) struct Confirmed<'a> {
    pub(super) live: &'a Live,
    pub(crate) evidence: Evidence,
    /// Every record of the baseline held, so nothing was read.
    pub(crate) is_as_before: bool,
    pub(super) paused: Option<Duration>,
}

impl Confirmed<'_> {
    pub(super) fn records(&self) -> &[Vec<Record>] {
        &self.live.survey.records
    }

    /// The source's root, resolved.
    pub(crate) fn root(&self) -> &Path {
        &self.live.path
    }

    /// Whether any root has a record of this source path.
    pub(crate) fn has(&self, path: &RelPath) -> bool {
        self.records().iter().any(|records| Record::find(records, path).is_some())
    }

    /// The targets of the files that were taken while they were open for writing.
    pub(crate) fn written(&self) -> impl Iterator<Item = RelPath> {
        let survey = &self.live.survey;
        survey.written.iter().flat_map(|path| {
            survey.plan.roots.iter().filter_map(|root| Some(root.target_of(path)?.into_owned()))
        })
    }

    pub(crate) fn record_count(&self) -> usize {
        self.records().iter().map(Vec::len).sum()
    }

    /// For how many milliseconds processes were paused, if any were named.
    pub(crate) fn paused_ms(&self) -> Option<u64> {
        self.paused.map(|time| time.as_micros().div_ceil(1000) as u64)
    }

    pub(crate) fn commit(&self) -> Option<String> {
        self.live.git.recorded().map(|git| git.commit)
    }

    /// What the manifest records of the worktree's HEAD.
    pub(crate) fn git(&self) -> Option<Git> {
        self.live.git.recorded()
    }

    /// The mode for a folder of `group` that is no more open than the root and
    /// the directories above each source, or on the way of a followed link, were.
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
        let ways = self.live.survey.ways.iter().flat_map(HashMap::values);
        let on_ways = ways.flat_map(|way| way.gates.iter().copied());
        above.chain(on_ways).chain([top]).map(seen_by_ours).fold(0o777, |all, mode| all & mode)
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.live.git.warning().into_iter().cloned().collect();
        let mut warn = |paths: Vec<RelPath>, what: &str, detail: &dyn Fn(&RelPath) -> String| {
            let shown = paths.iter().take(text::SCREENFUL);
            warnings.extend(shown.map(|path| format!("{path} {what}{}", detail(path))));
            match paths.len().saturating_sub(text::SCREENFUL) {
                0 => {}
                1 => warnings.push(format!("1 more path {what}")),
                more => warnings.push(format!("each of {more} more paths {what}")),
            }
        };
        let mut nested = Vec::new();
        let mut special = Vec::new();
        let mut mount_points = Vec::new();
        let roots = self.live.survey.plan.roots.iter().zip(self.records());
        let records = roots.filter(|(root, _)| !root.is_search()).flat_map(|(_, records)| records);
        for Record { path, content, .. } in records {
            match content {
                Content::Directory(listing) => {
                    nested.extend(
                        (listing.left_out_git && !path.is_root()).then(|| path.child(DOT_GIT)),
                    );
                    special.extend(listing.left_out_special.then(|| path.clone()));
                }
                Content::MountPoint { .. } => mount_points.push(path.clone()),
                _ => {}
            }
        }
        let escaping = self.live.escaping_links().into_iter();
        // The manifest's own warning covers the relative links.
        let is_absolute = |record: &Record| matches!(&record.content, Content::Link { text, .. } if text.starts_with(b"/"));
        let escaping = escaping.filter(|(record, root)| root.warns_of_links && is_absolute(record));
        let escaping = escaping.map(|(record, _)| record.path.clone());
        let nothing = &|_: &RelPath| String::new();
        let names = &|at: &RelPath| self.special_files(at);
        warn(escaping.collect(), "is a link that leads out of the tree", nothing);
        warn(nested, "belongs to a nested repository, and was left out", nothing);
        warn(special, "holds a FIFO, socket or device, which was left out", names);
        warn(mount_points, "is on another file system, and was left empty", nothing);
        warnings.extend(self.live.selection_warnings());
        warnings
    }

    /// Ends a warning with the special files that `directory` has now, since its record
    /// keeps no name that was left out.
    fn special_files(&self, directory: &RelPath) -> String {
        let mut cursor = Cursor::new(&self.live.survey.plan.top);
        let mut found = Vec::new();
        let note = |name: Name, kind, _| {
            if kind == Kind::Special && found.len() < text::SCREENFUL {
                found.push(directory.child(name).to_string());
            }
        };
        let dir = cursor.enter(directory.borrowed());
        let _ = dir.and_then(|dir| dir.list(&mut ListBuffer::default(), note));
        found.sort();
        if found.is_empty() { String::new() } else { format!(": {}", found.join(", ")) }
    }
}

impl ConfirmedTrees<'_> {
    pub(crate) fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        for (_, record) in self.each().flat_map(|tree| tree.live.taken()) {
            match record.content {
                Content::Link { .. } => totals.symlinks += 1,
                Content::File { .. } => {
                    totals.files += 1;
                    totals.bytes = totals.bytes.saturating_add(record.identity.size);
                }
                _ => totals.directories += 1,
            }
        }
        totals
    }
}
