//! What an earlier job learnt of a tree, from which a later one resumes.
//!
//! A baseline only saves reading. Every record in it is checked against the
//! tree before it is believed.

use std::borrow::Cow;
use std::hash::Hash as StdHash;
use std::io::{self, Write};
use std::sync::Arc;

use super::survey::{Content, Listing, Record};
use super::{Confirmed, Evidence, Live};
use crate::base::{RelPath, Timestamp};
use crate::model::Hash;
use crate::select::RootPlan;
use crate::sys::{Identity, Inode, Kind};

/// Part of every cache key, so that no release reads another's layout.
const LAYOUT: u32 = 2;

pub(crate) struct Baseline {
    roots: Vec<Arc<RootPlan>>,
    records: Vec<Vec<Record>>,
}

impl Baseline {
    /// Where each entry went in the snapshot, in the order of [`Confirmed::targets`].
    pub(crate) fn targets(&self) -> Vec<RelPath> {
        targets(&self.roots, &self.records)
    }

    /// Has a file read again if `is_lost` holds for its index in [`Self::targets`].
    pub(crate) fn forget_files(&mut self, is_lost: impl Fn(usize) -> bool) {
        let taken = self.roots.iter().zip(&mut self.records).flat_map(|(root, records)| {
            records.iter_mut().filter(|record| record.path.is_within(&root.source))
        });
        for (index, record) in taken.enumerate() {
            if record.identity.kind() == Kind::File && is_lost(index) {
                record.content = Content::Pending;
            }
        }
    }
}

impl Live {
    /// Everything that decides which records a job makes of this tree.
    pub(crate) fn baseline_key(&self) -> impl StdHash {
        let plan = &self.survey.plan;
        (LAYOUT, &self.path, &plan.roots, &self.filter.selection, plan.algorithm)
    }

    /// Whether the user lets an earlier job's reading stand for this one's.
    pub(crate) fn can_resume(&self) -> bool {
        let stillness = &self.survey.plan.stillness;
        !(stillness.reread || stillness.no_lease)
    }

    /// Reads what [`Confirmed::write_baseline`] wrote under the same key.
    pub(crate) fn read_baseline(&self, bytes: &[u8]) -> Option<Baseline> {
        let (roots, mut input) = (self.survey.plan.roots.clone(), Input(bytes));
        let records = roots.iter().map(|_| input.root()).collect::<Option<_>>()?;
        Some(Baseline { roots, records })
    }

    /// Starts from `baseline`. A file that still is as it says goes to no sink.
    pub(crate) fn resume(&mut self, baseline: Baseline) {
        if self.can_resume() && baseline.roots == self.survey.plan.roots {
            self.survey.records = baseline.records;
            // Another job may have made the baseline after git gave us its answers.
            self.git.expire();
        }
    }

    pub(crate) fn into_baseline(self) -> Baseline {
        Baseline { roots: self.survey.plan.roots, records: self.survey.records }
    }
}

impl Confirmed<'_> {
    /// Where each entry that was read goes in the snapshot, root by root.
    pub(crate) fn targets(&self) -> Vec<RelPath> {
        targets(&self.live.survey.plan.roots, self.records())
    }

    pub(crate) fn write_baseline(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut block = Vec::new();
        for records in self.records() {
            block.extend((records.len() as u64).to_le_bytes());
            for record in records {
                encode(record, &mut block);
                if block.len() >= 64 << 10 {
                    out.write_all(&block)?;
                    block.clear();
                }
            }
        }
        out.write_all(&block)
    }
}

fn targets(roots: &[Arc<RootPlan>], records: &[Vec<Record>]) -> Vec<RelPath> {
    let taken = roots.iter().zip(records).flat_map(|(root, records)| {
        records.iter().filter_map(|record| root.target_of(&record.path))
    });
    taken.map(Cow::into_owned).collect()
}

fn encode(Record { path, identity, content }: &Record, out: &mut Vec<u8>) {
    let bytes = |out: &mut Vec<u8>, bytes: &[u8]| {
        out.extend((bytes.len() as u32).to_le_bytes());
        out.extend(bytes);
    };
    bytes(out, path.spelled());
    for number in [identity.inode.device, identity.inode.number, identity.size] {
        out.extend(number.to_le_bytes());
    }
    out.extend(identity.mode.to_le_bytes());
    for Timestamp { seconds, nanos } in [identity.mtime, identity.ctime] {
        out.extend(seconds.to_le_bytes());
        out.extend(nanos.to_le_bytes());
    }
    match content {
        Content::Directory(listing) => {
            out.push(b'd');
            out.extend(
                [listing.settled, listing.left_out_git, listing.left_out_special].map(u8::from),
            );
            out.extend(listing.ignore_token.to_le_bytes());
            out.extend(listing.group.to_le_bytes());
        }
        Content::MountPoint { settled } => out.extend([b'm', (*settled).into()]),
        Content::File { hash: Some(hash), basis } if *basis != Evidence::Reread => {
            out.push(if *basis == Evidence::Stamps { b'f' } else { b'w' });
            out.extend(hash.0);
        }
        Content::Link { text, settled } => {
            out.extend([b'l', (*settled).into()]);
            bytes(out, text);
        }
        // An equal identity would say nothing of the content, so it must be read again.
        _ => out.push(b'?'),
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()? as usize;
        self.0.split_off(..length)
    }

    fn timestamp(&mut self) -> Option<Timestamp> {
        Some(Timestamp { seconds: self.array().map(i64::from_le_bytes)?, nanos: self.u32()? })
    }

    fn root(&mut self) -> Option<Vec<Record>> {
        let mut records = Vec::new();
        for _ in 0..self.u64()? {
            let path = RelPath::exact(self.bytes()?)?;
            let (inode, size) = (Inode { device: self.u64()?, number: self.u64()? }, self.u64()?);
            let identity = Identity {
                inode,
                size,
                mode: self.u32()?,
                mtime: self.timestamp()?,
                ctime: self.timestamp()?,
            };
            records.push(Record { path, identity, content: self.content()? });
        }
        Some(records)
    }

    fn content(&mut self) -> Option<Content> {
        Some(match self.array()? {
            [b'd'] => {
                let [settled, left_out_git, left_out_special] = self.array()?.map(|flag| flag != 0);
                let (ignore_token, group) = (self.u64()?, self.u32()?);
                Content::Directory(Listing {
                    ignore_token,
                    settled,
                    group,
                    left_out_git,
                    left_out_special,
                })
            }
            [b'm'] => Content::MountPoint { settled: self.array()? != [0] },
            [tag @ (b'f' | b'w')] => {
                let basis = if tag == b'f' { Evidence::Stamps } else { Evidence::Writeback };
                Content::File { hash: Some(Hash(self.array()?)), basis }
            }
            [b'l'] => Content::Link { settled: self.array()? != [0], text: self.bytes()?.into() },
            _ => Content::Pending,
        })
    }
}
