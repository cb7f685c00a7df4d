//! How many workers a pool starts. On a warm cache that is one for each CPU. On a cold
//! one they mostly wait, and a disk gives its best only with many reads in flight.

/// A warm walk reads a block now and then, such as a bitmap of the volume that it writes to.
const COLD_AFTER_TASKS: u32 = 4;
/// Each look is a system call, so a warm walk looks only once in so many tasks.
const MAX_TASKS_PER_LOOK: u32 = 32;

#[derive(Clone, Copy)]
pub(crate) struct Threads {
    /// As many as keep the CPUs busy.
    pub(crate) computing: usize,
    /// While tasks keep reading from a disk, workers are added up to this many.
    pub(crate) waiting: usize,
    /// A number that grows whenever the calling thread reads from a disk.
    pub(crate) disk_reads: fn() -> u64,
}

impl From<usize> for Threads {
    fn from(count: usize) -> Self {
        Self { computing: count, waiting: count, disk_reads: || 0 }
    }
}

/// Tells one worker whether its tasks keep reading from a disk.
pub(super) struct DiskGauge {
    disk_reads: fn() -> u64,
    last_count: u64,
    tasks_per_look: u32,
    tasks_since_look: u32,
    /// How many looks in a row have found new reads.
    streak: u32,
}

impl DiskGauge {
    pub(super) fn new(disk_reads: fn() -> u64) -> Self {
        let last_count = disk_reads();
        Self { disk_reads, last_count, tasks_per_look: 1, tasks_since_look: 0, streak: 0 }
    }

    pub(super) fn is_cold_after_task(&mut self) -> bool {
        self.tasks_since_look += 1;
        if self.tasks_since_look < self.tasks_per_look {
            return false;
        }
        let count = (self.disk_reads)();
        (self.tasks_per_look, self.streak) = match count > self.last_count {
            true => (1, self.streak.saturating_add(1)),
            false => (MAX_TASKS_PER_LOOK.min(2 * self.tasks_per_look), 0),
        };
        (self.last_count, self.tasks_since_look) = (count, 0);
        self.streak >= COLD_AFTER_TASKS
    }
}
