//! Regular files: open, probe, read, close, and how a record of one is confirmed.

use std::time::Duration;

use super::budget::Amount;
use super::examiner::{Examiner, Subject};
use super::{Cause, Content, Refusal, Sink, tick};
use crate::base::{Context, Name, Result, seam};
use crate::fs::Input;
use crate::model::Hash;
use crate::sys::{self, Dir, File, Identity, OsError, Probe, Stat, Volume};

/// Longer than a timer tick. Where stamps are coarser, reading twice is cheaper.
const TICK_PATIENCE: Duration = Duration::from_millis(40);

/// A smaller file is hashed in less time than it takes to open its copy.
const COMPARE_FROM: u64 = 8 << 10;

/// How long another process's write lease may keep us from opening a file.
const LEASE_RETRIES: u32 = 50;
const LEASE_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// Send the content to the sink.
    Take,
    /// Compare the content with an earlier reading, which had this hash.
    Compare(Option<Hash>),
    /// Only find out whether it could be read.
    Probe,
}

enum Reading {
    Whole { identity: Identity, hash: Option<Hash>, proven: bool },
    Skipped,
    Disturbed(Cause),
    Refused(Refusal),
}

impl Subject<'_> {
    /// Whether stamps alone show that the file is as it was read.
    pub(super) fn is_proven(&self, now: &Identity) -> bool {
        self.record().is_some_and(|old| {
            old.identity == *now && matches!(old.content, Content::File { proven: true, .. })
        })
    }
}

impl<S: Sink> Examiner<'_, S> {
    pub(super) fn file(
        &mut self,
        dir: &Dir,
        name: Name,
        subject: Subject,
        seen: &Stat,
    ) -> Result<()> {
        let now = seen.identity;
        if subject.is_proven(&now) {
            return Ok(());
        }
        let fits = self.charge(subject.path);
        match subject.record().map(|old| (old.identity, &old.content)) {
            Some((then, &Content::File { hash, .. })) if then.is_same_but_for_ctime(&now) => {
                if self.pass.round.dry || !fits {
                    self.report.unconfirmed = true;
                    return Ok(());
                } else if self.confirm_by_reading(dir, name, subject, seen, (then, hash))? {
                    return Ok(());
                }
            }
            // Only a read can show this, and the pass that confirms it reads nothing.
            Some((then, Content::Refused(Refusal::PseudoFile))) if then.inode == now.inode => {
                return self.refuse(subject, now, Refusal::PseudoFile);
            }
            _ => {}
        }

        self.retire(subject, &now)?;
        let reading = match (fits, self.is_halted()) {
            (false, _) => Reading::Skipped,
            (true, true) => self.read(dir, name, subject, seen, Purpose::Probe)?,
            (true, false) => self.read(dir, name, subject, seen, Purpose::Take)?,
        };
        let (identity, content) = match reading {
            Reading::Whole { identity, hash, proven } => (identity, Content::File { hash, proven }),
            Reading::Refused(refusal) => (now, Content::Refused(refusal)),
            Reading::Skipped => (now, Content::Pending),
            Reading::Disturbed(cause) => {
                self.disturb(subject.path, cause, Some(now.inode));
                (now, Content::Pending)
            }
        };
        self.add(subject, identity, content);
        Ok(())
    }

    /// Where stamps are no proof, a second reading must equal the first.
    fn confirm_by_reading(
        &mut self,
        dir: &Dir,
        name: Name,
        subject: Subject,
        seen: &Stat,
        (then, first): (Identity, Option<Hash>),
    ) -> Result<bool> {
        let Reading::Whole { identity, hash, proven } =
            self.read(dir, name, subject, seen, Purpose::Compare(first))?
        else {
            return Ok(false);
        };
        if !then.is_same_but_for_ctime(&identity) || (first.is_some() && first != hash) {
            return Ok(false);
        }
        // A reading from an earlier job is too old to be the first of two.
        self.report.unconfirmed |= first.is_none() || self.pass.round.is_first;
        self.report.reread = true;
        self.amend(subject, identity, Content::File { hash, proven });
        Ok(true)
    }

    fn read(
        &mut self,
        dir: &Dir,
        name: Name,
        subject: Subject,
        seen: &Stat,
        purpose: Purpose,
    ) -> Result<Reading> {
        let (plan, path) = (self.pass.plan, subject.path);
        seam!(plan.control, Opening, path);
        let file = match self.open(dir, name, seen)? {
            Err(cause) if cause.is_gone_or_replaced() => {
                return Ok(Reading::Disturbed(Cause::WhileOpening));
            }
            Err(OsError::WouldBlock) => return Ok(Reading::Disturbed(Cause::Writer)),
            Err(OsError::Denied | OsError::NotPermitted) => {
                return Ok(Reading::Refused(Refusal::Denied));
            }
            opened => opened.cannot("open", path)?,
        };
        let stat = file.stat().cannot("stat", path)?;
        let identity = stat.identity;
        if !identity.is_same_entry(&seen.identity) {
            return Ok(Reading::Disturbed(Cause::WhileOpening));
        } else if identity.size > seen.identity.size {
            self.uncharged.add(Amount { entries: 0, bytes: identity.size - seen.identity.size });
            if !self.charge(path) {
                return Ok(Reading::Skipped);
            }
        }

        // In this order. A write that the probe does not see then starts after
        // it, when the clock has already left this stamp behind.
        let volume = self.volume(&file, identity.inode.device).cannot("stat", path)?;
        let mut proven = volume == Volume::Stamping && plan.trust_stamps;
        proven = proven && tick::wait_out(identity.ctime, TICK_PATIENCE, &plan.control)?;
        match if plan.probe && volume.can_be_probed() { file.probe() } else { Probe::Unknown } {
            Probe::Writer if !plan.allow_writers => return Ok(Reading::Disturbed(Cause::Writer)),
            probe => proven &= probe == Probe::NoWriter,
        }
        seam!(plan.control, Probed, path);

        let input = Input { file: &file, stat: &stat, path };
        let hash = match (purpose, subject.root().target_of(path)) {
            (Purpose::Probe, _) => return Ok(Reading::Skipped),
            (Purpose::Take, _) if proven && !plan.hash_all => {
                return Ok(Reading::Whole { identity, hash: None, proven });
            }
            (Purpose::Take, Some(target)) => self.sink.take(&target, input, &mut self.reader)?,
            (Purpose::Compare(Some(first)), Some(target)) if identity.size >= COMPARE_FROM => {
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
            Some(_) if after.is_same_but_for_ctime(&identity) => {
                Reading::Whole { identity, hash, proven: proven && after == identity }
            }
            None if after == identity && volume == Volume::Other => {
                Reading::Refused(Refusal::PseudoFile)
            }
            _ => Reading::Disturbed(Cause::WhileReading),
        })
    }

    /// Our attempt tells the holder of a write lease to give it up, so retry.
    fn open(&self, dir: &Dir, name: Name, seen: &Stat) -> Result<sys::Result<File>> {
        for _ in 0..LEASE_RETRIES {
            match dir.open_file_of(name, seen.owner) {
                Err(OsError::WouldBlock) => self.pass.plan.control.sleep(LEASE_PAUSE)?,
                opened => return Ok(opened),
            }
        }
        Ok(Err(OsError::WouldBlock))
    }

    fn volume(&mut self, file: &File, device: u64) -> sys::Result<Volume> {
        if let Some(&(_, volume)) = self.volumes.iter().find(|(known, _)| *known == device) {
            return Ok(volume);
        }
        let volume = file.volume()?;
        self.volumes.push((device, volume));
        Ok(volume)
    }
}
