//! Regular files: open, inspect, read, close, and how a record of one is confirmed.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::budget::Amount;
use super::worker::{Visit, Worker};
use super::{Cause, Content, Purpose, Refusal, Sink};
use crate::base::{Context, Name, Result, seam};
use crate::fs::Input;
use crate::live::evidence::{Evidence, Inspection};
use crate::model::Hash;
use crate::sys::{self, Dir, File, Identity, OsError, Stat};

/// A smaller file is hashed in less time than it takes to open its copy.
const COMPARE_FROM: u64 = 8 << 10;

/// How long another process's write lease may keep us from opening a file.
const LEASE_RETRIES: u32 = 50;
const LEASE_PAUSE: Duration = Duration::from_millis(10);

/// A write-back that takes this long had dirty pages. A clean file takes microseconds.
const SLOW_WRITE_BACK: Duration = Duration::from_micros(50);
/// After so many of those, one `syncfs` is quicker than a write-back for each file.
const SYNC_VOLUME_AFTER: u32 = 256;

/// Why a file is opened.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Read {
    /// To send its content to the sink.
    Take,
    /// To compare its content with an earlier reading, which had this hash.
    Compare(Option<Hash>),
    /// Only to find out whether it could be read.
    Probe,
}

enum ReadOutcome {
    Whole { identity: Identity, hash: Option<Hash>, basis: Evidence },
    Skipped,
    Disturbed(Cause),
    Refused(Refusal),
}

impl Visit<'_> {
    /// The evidence that the file is as it was read, if its identity alone gives any.
    pub(super) fn proof(&self, now: &Identity) -> Option<Evidence> {
        match self.record().filter(|old| old.identity == *now)?.content {
            Content::File { basis, .. } if basis != Evidence::Reread => Some(basis),
            _ => None,
        }
    }
}

impl<S: Sink> Worker<'_, S> {
    pub(super) fn file(&mut self, dir: &Dir, name: Name, visit: Visit, seen: &Stat) -> Result<()> {
        let now = seen.identity;
        if let Some(evidence) = visit.proof(&now) {
            self.report.passed_on(evidence);
            return Ok(());
        } else if self.pass.plan.purpose == Purpose::Listing {
            return self.replace(visit, now, Content::File { hash: None, basis: Evidence::Reread });
        }
        let fits = self.charge(visit.path);
        if let Some(known) = &mut self.known
            && let Some(content) = known.content_of(visit.path, &now)
        {
            return self.replace(visit, now, content);
        }
        match visit.record().map(|old| (old.identity, &old.content)) {
            Some((then, &Content::File { hash, .. })) if then.is_same_but_for_ctime(&now) => {
                if !(fits && self.reads_again()) {
                    self.report.unconfirmed = true;
                    return Ok(());
                } else if self.confirm_by_reading(dir, name, visit, seen, &then, hash)? {
                    return Ok(());
                }
            }
            // Only a read can show this, and the pass that confirms a refusal reads nothing.
            Some((then, Content::Refused(Refusal::PseudoFile))) if then.inode == now.inode => {
                return self.refuse(visit, now, Refusal::PseudoFile);
            }
            _ => {}
        }

        self.forget(visit, &now)?;
        let outcome = match (fits, self.reads_changes()) {
            (false, _) => ReadOutcome::Skipped,
            (true, false) => self.read(dir, name, visit, seen, Read::Probe)?,
            (true, true) => self.read(dir, name, visit, seen, Read::Take)?,
        };
        let (identity, content) = match outcome {
            ReadOutcome::Whole { identity, hash, basis } => {
                (identity, Content::File { hash, basis })
            }
            ReadOutcome::Refused(refusal) => (now, Content::Refused(refusal)),
            ReadOutcome::Skipped => (now, Content::Pending),
            ReadOutcome::Disturbed(cause) => {
                self.disturb(visit.path, cause, Some(now.inode));
                (now, Content::Pending)
            }
        };
        self.add(visit, identity, content);
        Ok(())
    }

    /// Where stamps are no proof, a second reading must equal the `first`.
    fn confirm_by_reading(
        &mut self,
        dir: &Dir,
        name: Name,
        visit: Visit,
        seen: &Stat,
        then: &Identity,
        first: Option<Hash>,
    ) -> Result<bool> {
        let ReadOutcome::Whole { identity, hash, basis } =
            self.read(dir, name, visit, seen, Read::Compare(first))?
        else {
            return Ok(false);
        };
        if !then.is_same_but_for_ctime(&identity) || (first.is_some() && first != hash) {
            return Ok(false);
        }
        if then.ctime != seen.identity.ctime {
            self.excuse_ctime(dir, visit.parent, visit.path);
        }
        // If its stamps were enough until now, this was only the first reading.
        self.report.unconfirmed |= first.is_none();
        self.passed_by_rereading();
        self.update(visit, identity, Content::File { hash, basis });
        Ok(true)
    }

    fn read(
        &mut self,
        dir: &Dir,
        name: Name,
        visit: Visit,
        seen: &Stat,
        read: Read,
    ) -> Result<ReadOutcome> {
        let plan = self.pass.plan;
        let path = visit.path;
        seam!(plan.control, Opening, path);
        let file = match self.open(dir, name, seen)? {
            Err(cause) if cause.is_gone_or_replaced() => {
                return Ok(ReadOutcome::Disturbed(Cause::WhileOpening));
            }
            Err(OsError::WouldBlock) => return Ok(ReadOutcome::Disturbed(Cause::Writer)),
            Err(OsError::Denied | OsError::NotPermitted) => {
                return Ok(ReadOutcome::Refused(Refusal::Denied));
            }
            opened => opened.cannot("open", path)?,
        };
        let stat = file.stat().cannot("stat", path)?;
        let identity = stat.identity;
        if !identity.is_same_entry(&seen.identity) {
            return Ok(ReadOutcome::Disturbed(Cause::WhileOpening));
        } else if identity.size > seen.identity.size {
            self.uncharged.add(Amount { entries: 0, bytes: identity.size - seen.identity.size });
            if !self.charge(path) {
                return Ok(ReadOutcome::Skipped);
            }
        }

        let policy = self.policy(&file, identity.inode.device).cannot("stat", path)?;
        let write_back = || read != Read::Probe && self.write_back(dir, &file);
        let basis = match policy.inspect(&file, &identity, write_back, &plan.control)? {
            Inspection::Ready(basis) => basis,
            Inspection::WriterRefused => return Ok(ReadOutcome::Disturbed(Cause::Writer)),
            Inspection::WriterAccepted => {
                self.report.busy.push(path.clone());
                self.report.written.push(path.clone());
                Evidence::Reread
            }
        };
        seam!(plan.control, Probed, path);

        if read != Read::Probe && (read != Read::Take || basis == Evidence::Reread) {
            self.pass.budget.charge_reading(identity.size, path)?;
        }
        let input = Input { file: &file, stat: &stat, path };
        let hash = match (read, visit.root().target_of(path)) {
            (Read::Probe, _) => return Ok(ReadOutcome::Skipped),
            (Read::Take, _) if plan.purpose == Purpose::Rest && basis != Evidence::Reread => {
                return Ok(ReadOutcome::Whole { identity, hash: None, basis });
            }
            (Read::Take, Some(target)) => self.sink.take(&target, input, &mut self.reader)?,
            (Read::Compare(Some(first)), Some(target)) if identity.size >= COMPARE_FROM => {
                match self.sink.copy_of(&target) {
                    Some(copy) => self.reader.equals(input, &copy)?.then_some(first),
                    None => self.reader.hash(input)?,
                }
            }
            _ => self.reader.hash(input)?,
        };

        seam!(plan.control, Closing, path);
        let after = file.stat().cannot("stat", path)?.identity;
        Ok(match hash {
            Some(_) if after == identity => ReadOutcome::Whole { identity, hash, basis },
            // That may have been a hard link, or a write whose mtime was put back.
            Some(_) if after.is_same_but_for_ctime(&identity) => {
                ReadOutcome::Whole { identity, hash, basis: Evidence::Reread }
            }
            None if after == identity && policy.has_pseudo_files() => {
                ReadOutcome::Refused(Refusal::PseudoFile)
            }
            _ => ReadOutcome::Disturbed(Cause::WhileReading),
        })
    }

    /// Our attempt tells the holder of a write lease to give it up, so a retry can work.
    fn open(&self, dir: &Dir, name: Name, seen: &Stat) -> Result<sys::Result<File>> {
        for _ in 0..LEASE_RETRIES {
            match dir.open_file_of(name, seen.owner) {
                Err(OsError::WouldBlock) => self.pass.plan.control.sleep(LEASE_PAUSE)?,
                opened => return Ok(opened),
            }
        }
        Ok(Err(OsError::WouldBlock))
    }

    fn write_back(&self, dir: &Dir, file: &File) -> bool {
        let start = Instant::now();
        let worked = file.write_back().is_ok();
        if start.elapsed() >= SLOW_WRITE_BACK
            && self.pass.slow_write_backs.fetch_add(1, Relaxed) == SYNC_VOLUME_AFTER
        {
            // This only saves time. Every file still gets its own write-back.
            let _ = dir.sync_volume();
        }
        worked
    }
}
