//! Running git, and one parser for each thing that it prints.

pub(crate) mod index;
pub(crate) mod repository;
mod run;
mod stream;

pub(crate) use self::run::Git;
pub(crate) use self::stream::Stream;
use crate::base::Name;

pub(crate) const DOT_GIT: Name = Name::literal(".git");

/// The records of `-z` output.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}
