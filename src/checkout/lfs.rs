//! Git LFS pointers, and the local stores that hold what they point to.
//! `git-lfs` itself is never run, since it would fetch.

use std::path::PathBuf;

use super::listing::{self, CommitEntry};
use super::view::View;
use crate::base::{RelPath, Result};
use crate::git::repository::lines;
use crate::git::{path_of, split_at_byte};
use crate::model::Hash;
use crate::select::Patterns;

/// By the specification, a pointer is shorter than this.
pub(super) const POINTER_SIZE_LIMIT: u64 = 1024;

/// The present format, and the two older names that `git-lfs` still reads.
const VERSIONS: [&str; 3] = [
    "https://git-lfs.github.com/spec/v1",
    "https://hawser.github.com/spec/v1",
    "http://git-media.io/v/2",
];

/// Git follows alternates no deeper.
const MAX_ALTERNATE_DEPTH: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pointer {
    /// The SHA-256 of the stored content.
    pub(super) hash: Hash,
    pub(super) size: u64,
    /// Another program must transform the stored content to give the file.
    pub(super) has_extension: bool,
}

impl Pointer {
    /// Gives `None` for any other blob, which `git-lfs` would write as it is.
    pub(super) fn parse(blob: &[u8]) -> Option<Self> {
        let lines = str::from_utf8(blob).ok()?.trim().lines().filter(|line| !line.is_empty());
        let (extensions, fields): (Vec<_>, Vec<_>) =
            lines.partition(|line| line.starts_with("ext-"));
        let [version, oid, size] = fields[..] else { return None };
        let version = version.strip_prefix("version ")?;
        let digits = oid.strip_prefix("oid sha256:")?;
        let hash = Hash::from_hex(digits).filter(|hash| hash.to_hex() == digits)?;
        let size = size.strip_prefix("size ")?.parse().ok()?;
        VERSIONS.contains(&version).then_some(Self {
            hash,
            size,
            has_extension: !extensions.is_empty(),
        })
    }

    /// The file that should hold the content, in the first store that has one.
    pub(super) fn find(&self, stores: &[PathBuf]) -> Option<PathBuf> {
        let hex = self.hash.to_hex();
        let name = format!("objects/{}/{}/{hex}", &hex[..2], &hex[2..4]);
        stores.iter().map(|store| store.join(&name)).find(|path| path.is_file())
    }
}

/// Which files a clone would fetch, by the commit's `.lfsconfig`. The others stay pointers.
#[derive(Default)]
pub(super) struct FetchRules {
    include: Patterns,
    exclude: Patterns,
}

impl FetchRules {
    pub(super) fn read(view: &View, rows: &[CommitEntry]) -> Result<Self> {
        let mut rules = Self::default();
        if !rows.iter().any(|row| row.attributes.uses_lfs) {
            return Ok(rules);
        }
        for setting in listing::settings(view, rows, ".lfsconfig")? {
            let (patterns, list) = match split_at_byte(&setting, b'\n') {
                Some((b"lfs.fetchinclude", list)) => (&mut rules.include, list),
                Some((b"lfs.fetchexclude", list)) => (&mut rules.exclude, list),
                _ => continue,
            };
            let lines: Vec<_> = list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).collect();
            *patterns = Patterns::from_file(&lines.join(&b'\n'), false, ".lfsconfig")?;
        }
        Ok(rules)
    }

    pub(super) fn fetches(&self, path: &RelPath) -> bool {
        let matches = |patterns: &Patterns| {
            path.descent()
                .any(|step| patterns.excludes(step.as_bytes(), step != *path) == Some(true))
        };
        (self.include.is_empty() || matches(&self.include)) && !matches(&self.exclude)
    }
}

/// The repository's own store, then those of the repositories that it borrows from.
pub(super) fn stores(view: &View) -> Result<Vec<PathBuf>> {
    let own = view.configured_path("lfs.storage")?.unwrap_or_else(|| "lfs".into());
    let mut stores = vec![view.repository.common_dir.join(own)];
    let mut borrowers = vec![view.repository.objects()];
    for _ in 0..=MAX_ALTERNATE_DEPTH {
        for objects in std::mem::take(&mut borrowers) {
            for line in lines(&objects.join("info/alternates"))? {
                let Ok(alternate) = objects.join(path_of(&line)).canonicalize() else { continue };
                let store = alternate.with_file_name("lfs");
                if !stores.contains(&store) {
                    stores.push(store);
                    borrowers.push(alternate);
                }
            }
        }
    }
    Ok(stores)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_pointer_is_one() {
        let text = format!("version {}\noid sha256:{}\nsize 12\n", VERSIONS[0], "ab".repeat(32));
        let pointer = Pointer { hash: Hash([0xab; 32]), size: 12, has_extension: false };
        assert_eq!(Pointer::parse(text.as_bytes()), Some(pointer));
        assert_eq!(Pointer::parse(text.replace('\n', "\r\n").as_bytes()), Some(pointer));
        let extended = text.replace("oid", &format!("ext-0-zip sha256:{}\noid", "cd".repeat(32)));
        assert!(Pointer::parse(extended.as_bytes()).unwrap().has_extension);
        for (from, to) in [("v1", "v9"), ("ab", "../"), ("ab", "AB"), ("12", "-1"), ("12", "1\nx")]
        {
            assert_eq!(Pointer::parse(text.replace(from, to).as_bytes()), None, "{to}");
        }
    }
}
