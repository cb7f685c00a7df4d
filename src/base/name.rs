//! Checked names and paths. They are bytes, never normalised, and a value of
//! these types cannot name anything outside the directory it is used in.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use crate::base::text;

/// The longest path, or text of a link, that the kernel takes. Its NUL is not counted.
pub(crate) const MAX_KERNEL_PATH: usize = 4095;

/// One path component: not empty, `.` or `..`, and free of `/` and NUL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name<'a>(&'a [u8]);

impl<'a> Name<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Option<Self> {
        is_name(bytes).then_some(Self(bytes))
    }

    /// For constants, where a bad name fails the build.
    pub(crate) const fn literal(text: &'a str) -> Self {
        assert!(is_name(text.as_bytes()));
        Self(text.as_bytes())
    }

    pub(crate) fn as_bytes(self) -> &'a [u8] {
        self.0
    }
}

impl AsRef<Path> for Name<'_> {
    fn as_ref(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.0))
    }
}

const fn is_name(bytes: &[u8]) -> bool {
    let mut index = 0;
    while index < bytes.len() {
        if bytes[index] == b'/' || bytes[index] == 0 {
            return false;
        }
        index += 1;
    }
    !matches!(bytes, b"" | b"." | b"..")
}

/// Names joined by `/`, below some root. The root itself has no names.
///
/// Paths order depth first with siblings in byte order, as a manifest does.
/// Clones share their bytes, so a survey and its manifest hold each path once.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct RelPath(Arc<[u8]>);

/// A borrowed [`RelPath`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PathRef<'a>(&'a [u8]);

impl RelPath {
    pub(crate) fn root() -> Self {
        Self::default()
    }

    /// Reads a path as people type it: `./a`, `a//b` and `a/` are accepted.
    pub(crate) fn parse(path: &Path) -> Result<Self, &'static str> {
        let bytes = path.as_os_str().as_bytes();
        let parts = bytes.split(|&byte| byte == b'/');
        let names: Vec<_> = parts.filter(|part| !matches!(*part, b"" | b".")).collect();
        if bytes.is_empty() {
            Err("is empty")
        } else if bytes[0] == b'/' {
            Err("is absolute")
        } else if bytes.contains(&0) {
            Err("holds a NUL byte")
        } else if names.contains(&&b".."[..]) {
            Err("holds \"..\"")
        } else {
            Ok(Self(names.join(&b'/').into()))
        }
    }

    /// Accepts only the spelling that [`Self::spelled`] gives.
    pub(crate) fn exact(bytes: &[u8]) -> Option<Self> {
        if bytes == b"." {
            return Some(Self::root());
        }
        // A bad name is empty or starts with a dot. Most paths have neither, and this
        // test has no early exit, so that the compiler can make it for many bytes at once.
        let may_be_bad = |byte: u8| matches!(byte, 0 | b'/' | b'.');
        let neighbours = bytes.iter().zip(bytes.get(1..)?);
        let has_doubt = neighbours.fold(false, |any, (&byte, &next)| {
            any | (next == 0) | ((byte == b'/') & may_be_bad(next))
        });
        let is_plain = !has_doubt && !may_be_bad(bytes[0]) && !bytes.ends_with(b"/");
        (is_plain || bytes.split(|&byte| byte == b'/').all(is_name)).then(|| Self(bytes.into()))
    }

    /// The bytes of the path, or `.` for the root.
    pub(crate) fn spelled(&self) -> &[u8] {
        if self.is_root() { b"." } else { &self.0 }
    }

    /// The bytes of the path, which for the root are none.
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn borrowed(&self) -> PathRef<'_> {
        PathRef(&self.0)
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The parent and the last name; the root has neither.
    pub(crate) fn split_last(&self) -> Option<(PathRef<'_>, Name<'_>)> {
        match self.0.iter().rposition(|&byte| byte == b'/') {
            Some(slash) => Some((PathRef(&self.0[..slash]), Name(&self.0[slash + 1..]))),
            None if self.is_root() => None,
            None => Some((PathRef(b""), Name(&self.0))),
        }
    }

    pub(crate) fn name(&self) -> Option<Name<'_>> {
        self.split_last().map(|(_, name)| name)
    }

    pub(crate) fn parent(&self) -> Option<Self> {
        self.split_last().map(|(parent, _)| parent.to_path())
    }

    /// The paths that lead from the root to this one, which comes last.
    pub(crate) fn descent(&self) -> impl Iterator<Item = Self> {
        let ends = (1..=self.0.len()).filter(|&end| self.0.get(end).is_none_or(|&b| b == b'/'));
        ends.map(|end| Self(self.0[..end].into()))
    }

    pub(crate) fn child(&self, name: Name) -> Self {
        self.append(name.0)
    }

    /// The neighbour whose name is this one's and then `suffix`, which has no slash.
    pub(crate) fn with_suffix(&self, suffix: &str) -> Self {
        Self::exact(&[self.as_bytes(), suffix.as_bytes()].concat()).unwrap_or_default()
    }

    pub(crate) fn join(&self, below: PathRef) -> Self {
        self.append(below.0)
    }

    fn append(&self, tail: &[u8]) -> Self {
        let slash: &[u8] = if self.is_root() || tail.is_empty() { b"" } else { b"/" };
        Self([&self.0, slash, tail].concat().into())
    }

    /// What is left after `ancestor`, if this path is it or lies below it.
    pub(crate) fn below(&self, ancestor: &Self) -> Option<PathRef<'_>> {
        match self.0.strip_prefix(&*ancestor.0)? {
            rest if rest.is_empty() || ancestor.is_root() => Some(PathRef(rest)),
            rest => rest.strip_prefix(b"/").map(PathRef),
        }
    }

    pub(crate) fn is_within(&self, ancestor: &Self) -> bool {
        self.below(ancestor).is_some()
    }

    /// This path with its leading `from` replaced by `to`.
    pub(crate) fn rebased(&self, from: &Self, to: &Self) -> Option<Self> {
        self.below(from).map(|rest| to.join(rest))
    }
}

impl<'a> PathRef<'a> {
    pub(crate) fn names(self) -> impl Iterator<Item = Name<'a>> {
        let parts = self.0.split(|&byte| byte == b'/');
        parts.filter(|part| !part.is_empty()).map(Name)
    }

    pub(crate) fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub(crate) fn to_path(self) -> RelPath {
        RelPath(self.0.into())
    }
}

impl From<Name<'_>> for RelPath {
    fn from(name: Name) -> Self {
        Self(name.0.into())
    }
}

impl AsRef<Path> for RelPath {
    fn as_ref(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.spelled()))
    }
}

impl Ord for RelPath {
    fn cmp(&self, other: &Self) -> Ordering {
        path_order(&self.0, &other.0)
    }
}

/// The order of two [`RelPath`]s, given their bytes.
pub(crate) fn path_order(left: &[u8], right: &[u8]) -> Ordering {
    // The separator ranks below every byte of a name, and NUL is in none.
    let rank = |&byte: &u8| if byte == b'/' { 0 } else { byte };
    let shared = common_prefix(left, right);
    left.get(shared).map(rank).cmp(&right.get(shared).map(rank))
}

impl PartialOrd for RelPath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Compares by words first: neighbouring paths share long prefixes.
fn common_prefix(left: &[u8], right: &[u8]) -> usize {
    let mut start = 0;
    for (a, b) in left.as_chunks().0.iter().zip(right.as_chunks().0) {
        match u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b) {
            0 => start += 8,
            differing => return start + differing.trailing_zeros() as usize / 8,
        }
    }
    let bytes = left[start..].iter().zip(&right[start..]);
    start + bytes.take_while(|(a, b)| a == b).count()
}

/// Quoted and escaped, as every message shows a path.
impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&text::quote(self))
    }
}

impl fmt::Debug for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The first two of some sorted paths of which one holds the other.
pub(crate) fn first_overlap<'a>(
    sorted: impl Iterator<Item = &'a RelPath> + Clone,
) -> Option<(&'a RelPath, &'a RelPath)> {
    let mut neighbours = sorted.clone().zip(sorted.skip(1));
    neighbours.find(|(outer, inner)| inner.is_within(outer))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> RelPath {
        RelPath::parse(Path::new(text)).unwrap()
    }

    #[test]
    fn typed_paths_are_tidied_or_refused() {
        assert_eq!(path("./a//b/").spelled(), b"a/b");
        assert!(path("./").is_root());
        for bad in ["", "/a", "a/../b", "..", "a\0b"] {
            assert!(RelPath::parse(Path::new(bad)).is_err(), "{bad:?}");
        }
        for bad in ["", "./a", "a/", "a//b", "/a", "a/..", "a\0"] {
            assert!(RelPath::exact(bad.as_bytes()).is_none(), "{bad:?}");
        }
    }

    #[test]
    fn an_exact_path_is_one_whose_names_are_all_names() {
        for number in 0..5u32.pow(6) {
            let digits = (0..6).map(|place| number / 5u32.pow(place) % 5);
            let bytes: Vec<_> = digits.filter_map(|d| b"a./\0".get(d as usize)).copied().collect();
            let is_valid = bytes == b"." || bytes.split(|&byte| byte == b'/').all(is_name);
            assert_eq!(RelPath::exact(&bytes).is_some(), is_valid, "{bytes:?}");
        }
    }

    #[test]
    fn a_shared_prefix_is_not_an_ancestor() {
        assert!(path("a/b").is_within(&path("a")));
        assert!(path("a").is_within(&RelPath::root()));
        assert!(!path("ab").is_within(&path("a")));
    }

    #[test]
    fn order_is_that_of_the_lists_of_names() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut any = || {
            let pieces = ["a", "a-", "a.", "a/", "\u{1}", "longname/", "é"];
            let count = random.usize(1..8);
            path(&(0..count).map(|_| random.choice(pieces).unwrap()).collect::<String>())
        };
        for _ in 0..20_000 {
            let left = any();
            let right = any();
            let by_names = left.borrowed().names().cmp(right.borrowed().names());
            assert_eq!(left.cmp(&right), by_names, "{left} {right}");
        }
    }
}
