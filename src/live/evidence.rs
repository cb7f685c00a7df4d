//! What counts as evidence that an entry stood still between two sightings. This is
//! decided here and nowhere else, by one [`Policy`] for each volume.
//!
//! **Stamps.** On a local file system, any change to a name, a mode or a link moves
//! a ctime. So two equal identities prove that nothing happened between them, once
//! the clock had passed the first. File content needs more: a write stamps the file
//! when it starts, and a store through a mapping only at a page's first fault. A
//! granted lease shows that no writer or mapping exists yet. On ext4, XFS and btrfs,
//! every later one must then move the stamps.
//!
//! **Write-back.** On overlayfs a lease misses mappings. But writing a file's dirty
//! pages back makes them read-only in every mapping, so the next store faults, and
//! the fault stamps the file. The gap is a fault that stamped the file before the
//! write-back, and made its page writable after. That stamp is the file's ctime, so
//! we use write-back only if the ctime is [`WRITE_BACK_AGE`] old. This assumes that
//! no single page fault stalls for that long.
//!
//! **Rereading.** Everywhere else the entry is read again, and must be the same. It
//! could have changed and changed back, so this is evidence and not proof.

use std::time::Duration;

use serde::Serialize;

use super::{Stillness, tick};
use crate::base::{Control, Result};
use crate::sys::{File, Identity, Probe, Volume};

const WRITE_BACK_AGE: Duration = Duration::from_secs(5);

/// Longer than a timer tick. Where stamps are coarser, it is quicker to read twice.
pub(super) const BRIEF_WAIT: Duration = Duration::from_millis(40);

/// What shows that the entries did not change while they were captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Evidence {
    /// Stamps and a lease, which are proof on ext4, XFS and btrfs.
    Stamps,
    /// For some entry, two equal readings: strong evidence, but not proof.
    Reread,
    /// For some file on overlayfs, stamps after its pages were written back. This is
    /// proof unless a single page fault stalls for five seconds.
    Writeback,
}

impl Evidence {
    pub(crate) fn weakest(self, other: Self) -> Self {
        match (self, other) {
            (Self::Reread, _) | (_, Self::Reread) => Self::Reread,
            (Self::Writeback, _) | (_, Self::Writeback) => Self::Writeback,
            (Self::Stamps, Self::Stamps) => Self::Stamps,
        }
    }
}

/// What can be known on one volume, given what the user asked for.
#[derive(Clone, Copy)]
pub(super) struct Policy<'a> {
    volume: Volume,
    stillness: &'a Stillness,
}

/// What a look at an open file found, before it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Inspection {
    /// It may be read. This is what an equal identity will show at the next sighting.
    Ready(Evidence),
    /// It has a writer that the user accepts, so only a second reading can confirm it.
    WriterAccepted,
    WriterRefused,
}

impl<'a> Policy<'a> {
    pub(super) fn new(volume: Volume, stillness: &'a Stillness) -> Self {
        Self { volume, stillness }
    }

    /// What an unchanged identity shows of a directory, a link or a mount point.
    /// `settled` tells whether the clock had passed its stamp at the last sighting.
    pub(super) fn for_metadata(self, settled: bool) -> Evidence {
        match settled && self.volume.is_local() && !self.stillness.reread {
            true => Evidence::Stamps,
            false => Evidence::Reread,
        }
    }

    /// What an unchanged identity shows of a file that we wrote before anyone could map it.
    /// Every mapping of it starts with a page fault, which stamps it wherever there is a
    /// disk to write back to. So it needs no lease and no age.
    pub(super) fn for_written(self, file: &File) -> Evidence {
        match self.volume {
            Volume::Stamping => Evidence::Stamps,
            Volume::Overlay if file.write_back().is_ok() => Evidence::Writeback,
            _ => Evidence::Reread,
        }
    }

    /// Whether a watch sees every change, and so can stand in for stamps that moved.
    pub(super) fn can_watch(self) -> bool {
        self.volume.is_local()
    }

    /// Whether a directory's ctime moves when a file in it is first linked to or opened
    /// for writing. An overlay then copies the file up, and puts the mtime back.
    pub(super) fn copies_up(self) -> bool {
        self.volume == Volume::Overlay
    }

    /// Whether a file's size may be made up, as in `/proc`.
    pub(super) fn has_pseudo_files(self) -> bool {
        self.volume == Volume::Other
    }

    /// Prepares an open file for reading. `write_back` tells whether it worked.
    pub(super) fn inspect(
        self,
        file: &File,
        identity: &Identity,
        write_back: impl FnOnce() -> bool,
        control: &Control,
    ) -> Result<Inspection> {
        // The order matters. A write that the probe does not see starts after the probe,
        // and by then the clock has left this stamp behind.
        let settled =
            self.volume.is_local() && tick::wait_out(identity.ctime, BRIEF_WAIT, control)?;
        // NFS and CIFS refuse a lease even when there is no writer.
        let can_probe = !self.stillness.no_lease && self.volume != Volume::Network;
        let probe = if can_probe { file.probe() } else { Probe::Unknown };
        Ok(match self.judge(probe, settled, || tick::age(identity.ctime)) {
            Inspection::Ready(Evidence::Writeback) if !write_back() => {
                Inspection::Ready(Evidence::Reread)
            }
            inspection => inspection,
        })
    }

    fn judge(self, probe: Probe, settled: bool, age: impl FnOnce() -> Duration) -> Inspection {
        Inspection::Ready(match (probe, self.volume) {
            (Probe::Writer, _) if self.stillness.accepts_writers() => {
                return Inspection::WriterAccepted;
            }
            (Probe::Writer, _) => return Inspection::WriterRefused,
            _ if self.stillness.reread || !settled => Evidence::Reread,
            (Probe::NoWriter, Volume::Stamping) => Evidence::Stamps,
            (Probe::NoWriter, Volume::Overlay) if age() >= WRITE_BACK_AGE => Evidence::Writeback,
            _ => Evidence::Reread,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Evidence::*;
    use super::Inspection::*;
    use super::*;

    #[test]
    fn a_file_is_proved_only_with_a_lease_on_a_volume_that_stamps() {
        let plain = Stillness::default();
        let reread = Stillness { reread: true, ..plain.clone() };
        let lenient = Stillness { allow_writers: true, ..plain.clone() };
        let pausing = Stillness { pause: vec![1], ..plain.clone() };
        let table = [
            (Volume::Stamping, &plain, Probe::NoWriter, true, 0, Ready(Stamps)),
            (Volume::Stamping, &plain, Probe::NoWriter, false, 0, Ready(Reread)),
            (Volume::Stamping, &plain, Probe::Unknown, true, 9, Ready(Reread)),
            (Volume::Stamping, &reread, Probe::NoWriter, true, 9, Ready(Reread)),
            (Volume::Stamping, &plain, Probe::Writer, true, 9, WriterRefused),
            (Volume::Stamping, &lenient, Probe::Writer, true, 9, WriterAccepted),
            (Volume::Stamping, &pausing, Probe::Writer, true, 9, WriterAccepted),
            (Volume::Overlay, &plain, Probe::NoWriter, true, 5, Ready(Writeback)),
            (Volume::Overlay, &plain, Probe::NoWriter, true, 4, Ready(Reread)),
            (Volume::Overlay, &plain, Probe::Unknown, true, 9, Ready(Reread)),
            (Volume::Overlay, &reread, Probe::NoWriter, true, 9, Ready(Reread)),
            (Volume::Local, &plain, Probe::NoWriter, true, 9, Ready(Reread)),
            (Volume::Other, &plain, Probe::NoWriter, true, 9, Ready(Reread)),
        ];
        for (row, (volume, stillness, probe, settled, age, expected)) in table.iter().enumerate() {
            let policy = Policy::new(*volume, stillness);
            let found = policy.judge(*probe, *settled, || Duration::from_secs(*age));
            assert_eq!(found, *expected, "row {row}");
        }
    }

    #[test]
    fn the_stamps_of_directories_and_links_count_only_on_a_local_volume() {
        let plain = Stillness::default();
        for volume in [Volume::Stamping, Volume::Overlay, Volume::Local] {
            assert_eq!(Policy::new(volume, &plain).for_metadata(true), Stamps);
            assert_eq!(Policy::new(volume, &plain).for_metadata(false), Reread);
        }
        for volume in [Volume::Network, Volume::Other] {
            assert_eq!(Policy::new(volume, &plain).for_metadata(true), Reread);
        }
    }
}
