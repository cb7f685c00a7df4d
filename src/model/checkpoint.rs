//! What makes a snapshot a checkpoint: it lists only how an attempt differs from its task.

use std::io::{self, BufRead, Read, Write};

use itertools::EitherOrBoth::{Both, Left, Right};
use itertools::merge_join_by;

use super::{Entry, Id, Manifest, Placed, Role, validate};
use crate::base::{RelPath, Timestamp, first_overlap};

/// All of an attempt that a checkpoint's entries do not say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct AttemptState {
    /// The task. It is never a checkpoint itself.
    pub(crate) base: Id,
    /// The task's twin, if the attempt began from a tag that had one.
    pub(crate) twin: Option<Id>,
    /// The mtime of the task's checked-out files, directories and links.
    pub(crate) checkout_time: Timestamp,
    /// The mode of the workspace itself.
    pub(crate) top_mode: u32,
    /// The task's paths at which there is nothing, in order. None lies in another.
    pub(crate) absent: Vec<RelPath>,
    /// The directories and links that have another mtime, in order. The top may be one.
    pub(crate) times: Vec<(RelPath, Timestamp)>,
}

impl AttemptState {
    /// Starts the second line of the canonical bytes.
    const HEAD: &[u8] = br#""checkpoint":{"base":"#;

    /// Reads the base from a manifest's canonical bytes, and nothing that follows it.
    pub(crate) fn base_in_head(mut manifest: impl BufRead) -> io::Result<Option<Id>> {
        manifest.skip_until(b'\n')?;
        let mut head = Vec::new();
        manifest.by_ref().take(Self::HEAD.len() as u64).read_to_end(&mut head)?;
        if head != Self::HEAD {
            return Ok(None);
        }
        Ok(Some(serde::Deserialize::deserialize(&mut serde_json::Deserializer::from_reader(
            manifest,
        ))?))
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        out.extend([b"\n", Self::HEAD].concat());
        write!(out, r#""{}","#, self.base)?;
        self.twin.iter().try_for_each(|twin| write!(out, r#""twin":"{twin}","#))?;
        let time = self.checkout_time.as_nanos();
        write!(out, r#""checkout_time_ns":"{time}","top_mode":"{:04o}","absent":"#, self.top_mode)?;
        serde_json::to_writer(&mut *out, &self.absent)?;
        out.extend(br#","times":["#);
        for (index, (path, time)) in self.times.iter().enumerate() {
            write!(out, r#"{}{{"path":"#, if index == 0 { "" } else { "," })?;
            serde_json::to_writer(&mut *out, path)?;
            write!(out, r#","mtime_ns":"{}"}}"#, time.as_nanos())?;
        }
        out.write_all(b"]},")
    }

    /// Whoever lays it over its base relies on each parent being a listed directory.
    pub(super) fn validate(&self, manifest: &Manifest) -> Result<(), String> {
        let is_plain = matches!(&manifest.roots[..], [root] if root.target.is_root() && root.role == Role::Copy);
        if !is_plain || manifest.git.is_some() || manifest.workdir.is_some() {
            return Err(
                "it is a checkpoint, but has a commit, a workdir or other roots than \".\""
                    .to_owned(),
            );
        } else if let Some((outer, inner)) = first_overlap(self.absent.iter()) {
            return Err(format!("the absent paths {outer} and {inner} overlap"));
        }
        for path in &self.absent {
            validate::vacant(manifest, path)?;
            if path
                .parent()
                .is_some_and(|parent| !parent.is_root() && manifest.entry(&parent).is_none())
            {
                return Err(format!("the parent of the absent path {path} is not listed"));
            }
        }
        let can_have_time = |path: &RelPath| {
            path.is_root() || manifest.entry(path).is_some_and(|entry| entry.file().is_none())
        };
        match self.times.iter().find(|(path, _)| !can_have_time(path)) {
            Some((path, _)) => {
                Err(format!("{path} has a time, but is no listed directory or link"))
            }
            None => Ok(()),
        }
    }
}

impl Manifest {
    /// For a checkpoint, the task that it differs from.
    pub fn base(&self) -> Option<Id> {
        self.checkpoint.as_ref().map(|state| state.base)
    }

    /// Lays this checkpoint over `rows`, which describe its base in manifest order.
    pub(crate) fn laid_over<'a, R: Placed>(
        &'a self,
        rows: impl IntoIterator<Item = R>,
        row_of: impl Fn(&'a Entry) -> R,
    ) -> impl Iterator<Item = R> {
        let mut absent = self.checkpoint.iter().flat_map(|state| &state.absent).peekable();
        // The last path below which nothing of the base is left.
        let mut gone: Option<&RelPath> = None;
        merge_join_by(rows, &self.entries, |row, entry| row.path().cmp(&entry.path)).filter_map(
            move |pair| match pair {
                Right(entry) | Both(_, entry) => {
                    gone = (!entry.is_directory()).then_some(&entry.path);
                    Some(row_of(entry))
                }
                Left(row) => {
                    while let Some(path) = absent.next_if(|path| *path <= row.path()) {
                        gone = Some(path).filter(|path| row.path().is_within(path)).or(gone);
                    }
                    gone.is_none_or(|gone| !row.path().is_within(gone)).then_some(row)
                }
            },
        )
    }

    /// The whole tree of this checkpoint, with the roots of its `base`. It is only for
    /// comparisons: its digests are still the base's.
    pub(crate) fn with_base(&self, mut base: Self) -> Self {
        base.entries = self.laid_over(std::mem::take(&mut base.entries), Entry::clone).collect();
        base
    }

    /// The first of the mounts of `base` in which this checkpoint has changed something. An
    /// overlay also copies the directories above what it writes, which is no change.
    pub(crate) fn changed_mount<'a>(&self, base: &'a Self) -> Option<&'a RelPath> {
        let is_new = |entry: &&Entry| {
            !(entry.is_directory() && base.entry(&entry.path).is_some_and(Entry::is_directory))
        };
        let absent = self.checkpoint.iter().flat_map(|state| &state.absent);
        let mut changed = self.entries.iter().filter(is_new).map(|entry| &entry.path).chain(absent);
        let mounts: Vec<_> = base.mounts().map(|root| &root.target).collect();
        changed.find_map(|path| {
            mounts.iter().copied().find(|mount| path.is_within(mount) || mount.is_within(path))
        })
    }
}
