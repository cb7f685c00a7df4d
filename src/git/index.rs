//! Git's index, as `ls-files` lists it.

use super::{Git, records};
use crate::base::{RelPath, Result};

/// The entries below the directory that `git` runs in, for [`rows`] to parse.
pub(crate) fn list(git: &Git) -> Result<Vec<u8>> {
    git.ask(&["ls-files", "-z", "--stage", "-v"])
}

/// As [`list`], of the paths that match `pathspec`.
pub(crate) fn list_matching(git: &Git, pathspec: &str) -> Result<Vec<u8>> {
    let mut command = git.command(&["ls-files", "-z", "--stage", "-v", "--", pathspec]);
    git.stdout_of(git.output(command.env_remove("GIT_LITERAL_PATHSPECS"), b"")?)
}

pub(crate) fn rows(listing: &[u8]) -> impl Iterator<Item = IndexRow<'_>> {
    records(listing).filter_map(IndexRow::parse)
}

/// One record, which reads `TAG MODE OBJECT STAGE\tPATH`.
pub(crate) struct IndexRow<'a> {
    tag: u8,
    /// All after the tag, which is what `update-index --index-info` reads.
    pub(crate) info: &'a [u8],
    pub(crate) path: RelPath,
}

impl<'a> IndexRow<'a> {
    fn parse(record: &'a [u8]) -> Option<Self> {
        let [tag, b' ', info @ ..] = record else { return None };
        let tab = info.iter().position(|&byte| byte == b'\t')?;
        Some(Self { tag: *tag, info, path: RelPath::exact(&info[tab + 1..])? })
    }

    pub(crate) fn object(&self) -> &'a str {
        let field = self.info.split(|&byte| byte == b' ').nth(1);
        field.and_then(|field| str::from_utf8(field).ok()).unwrap_or_default()
    }

    pub(crate) fn is_file(&self) -> bool {
        self.info.starts_with(b"100")
    }

    pub(crate) fn is_submodule(&self) -> bool {
        self.info.starts_with(b"160000")
    }

    pub(crate) fn skips_worktree(&self) -> bool {
        self.tag.eq_ignore_ascii_case(&b's')
    }

    pub(crate) fn is_assumed_unchanged(&self) -> bool {
        self.tag.is_ascii_lowercase()
    }
}
