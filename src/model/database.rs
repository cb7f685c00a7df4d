//! How databases name the logs that lie beside them.

use super::Manifest;
use crate::base::RelPath;

/// SQLite's index of its log, which every reader writes to.
const SHARED_MEMORY: &str = "-shm";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LogSuffix {
    SqliteWal,
    SqliteJournal,
    DuckDb,
}

impl LogSuffix {
    pub(crate) const ALL: [Self; 3] = [Self::SqliteWal, Self::SqliteJournal, Self::DuckDb];

    pub(crate) fn text(self) -> &'static str {
        match self {
            Self::SqliteWal => "-wal",
            Self::SqliteJournal => "-journal",
            Self::DuckDb => ".wal",
        }
    }

    pub(crate) fn ends(name: &[u8]) -> bool {
        Self::ALL.iter().any(|suffix| name.ends_with(suffix.text().as_bytes()))
    }
}

impl Manifest {
    /// Each database that has a log, and that log. Merely to open such a one rewrites both.
    pub(crate) fn databases_with_logs(&self) -> Vec<RelPath> {
        let suffixes = LogSuffix::ALL.map(LogSuffix::text);
        let files = self.entries.iter().filter(|entry| entry.file().is_some());
        let pairs = files.filter_map(|log| {
            let stem = |suffix: &&str| log.path.as_bytes().strip_suffix(suffix.as_bytes());
            let database = RelPath::exact(suffixes.iter().chain([&SHARED_MEMORY]).find_map(stem)?)?;
            self.entry(&database)?.file().map(|_| [database, log.path.clone()])
        });
        pairs.flatten().collect()
    }
}
