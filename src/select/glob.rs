//! Globs in sources, and the search for their matches.
//!
//! Each name of a glob is matched as git matches it, and `**` stands for any
//! number of directories. Nothing inside a match is a match of the same glob.

use gix_glob::wildmatch;

use crate::base::{Name, PathRef, RelPath};
use crate::fs::StagingName;
use crate::git::DOT_GIT;
use crate::model::{Placed, Role};

const ANY_DEPTH: Name = Name::literal("**");

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Glob(RelPath);

/// How a path stands to a glob.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// Neither the path nor anything below it can match.
    Outside,
    /// The path does not match, but something below it could.
    Above,
    Match,
    /// A directory above the path matches.
    Inside,
}

impl Glob {
    /// Returns `None` if `pattern` has no wildcard.
    pub(crate) fn new(pattern: PathRef) -> Option<Self> {
        has_wildcard(pattern.as_bytes()).then(|| Self(pattern.to_path()))
    }

    /// A `pattern` without a wildcard matches that one path.
    pub(crate) fn or_path(pattern: &RelPath) -> Self {
        Self(pattern.clone())
    }

    /// The leading names that have no wildcard, and the glob for what is below them.
    pub(crate) fn split_fixed(&self) -> (RelPath, Self) {
        let is_plain =
            |name: &Name| !has_wildcard(name.as_bytes()) && !name.as_bytes().contains(&b'\\');
        let names = self.0.borrowed().names().take_while(is_plain);
        let fixed = names.fold(RelPath::root(), |path, name| path.child(name));
        let rest = self.0.below(&fixed).map(PathRef::to_path).unwrap_or_default();
        (fixed, Self(rest))
    }

    pub(crate) fn judge(&self, path: PathRef) -> Verdict {
        let pattern: Vec<_> = self.0.borrowed().names().collect();
        // The positions in the pattern that the names so far can have led to.
        let mut reached = vec![0];
        let mut names = path.names().peekable();
        while let Some(name) = names.next() {
            reached = step(&pattern, &reached, name);
            match reached.last() {
                None => return Verdict::Outside,
                Some(&at) if at < pattern.len() => {}
                Some(_) if names.peek().is_some() => return Verdict::Inside,
                Some(_) => return Verdict::Match,
            }
        }
        Verdict::Above
    }
}

fn has_wildcard(text: &[u8]) -> bool {
    text.iter().any(|byte| b"*?[".contains(byte))
}

/// The positions, in order, that `name` leads to from those in `reached`.
fn step(pattern: &[Name], reached: &[usize], name: Name) -> Vec<usize> {
    let mut next = Vec::new();
    let mut untried = 0;
    for &start in reached {
        // The run of `**` from an earlier position has led through this one.
        if start < untried {
            continue;
        }
        let mut at = start;
        // A `**` may take this name or none. At the end it must take one, as in git.
        while pattern[at] == ANY_DEPTH && at + 1 < pattern.len() {
            next.push(at);
            at += 1;
        }
        if wildmatch(
            pattern[at].as_bytes().into(),
            name.as_bytes().into(),
            wildmatch::Mode::empty(),
        ) {
            next.push(at + 1);
        }
        untried = at + 1;
    }
    next.dedup();
    next
}

/// One glob of a search.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Wanted {
    /// The directory that the glob is relative to.
    pub(crate) base: RelPath,
    pub(crate) glob: Glob,
    pub(crate) role: Role,
}

impl Wanted {
    pub(crate) fn matches(&self, path: &RelPath) -> bool {
        self.judge(path) == Verdict::Match && !self.is_literally(path)
    }

    fn judge(&self, path: &RelPath) -> Verdict {
        match path.below(&self.base) {
            Some(below) => self.glob.judge(below),
            None if self.base.is_within(path) => Verdict::Above,
            None => Verdict::Outside,
        }
    }

    fn is_literally(&self, path: &RelPath) -> bool {
        path.below(&self.base) == Some(self.glob.0.borrowed())
    }

    fn is_literally_below(&self, path: &RelPath) -> bool {
        path.below(&self.base).is_some_and(|below| self.glob.0.is_within(&below.to_path()))
    }
}

/// The rules of a walk that looks for matches which it does not know yet.
///
/// A job walks once to find the matches. It then takes the search along as a
/// root that goes nowhere, so the passes that prove the instant also prove that
/// there was no other match then.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Search {
    pub(crate) wanted: Vec<Wanted>,
    /// Mounts that stay where they are, in order. They deliver all that is in them.
    pub(crate) mounts: Vec<RelPath>,
    /// In order.
    pub(crate) known: Vec<RelPath>,
}

impl Search {
    /// An entry with a glob's literal name counts, since it turns the glob off.
    pub(crate) fn is_new_match(&self, path: &RelPath) -> bool {
        let counts = |each: &Wanted| each.judge(path) == Verdict::Match || each.is_literally(path);
        self.wanted.iter().any(counts) && RelPath::find(&self.known, path).is_none()
    }

    /// Whether a match could lie below the directory at `path`.
    pub(crate) fn enters(&self, path: &RelPath) -> bool {
        let is_mount = |each: &Wanted| each.role == Role::Mount && each.matches(path);
        let leads_on =
            |each: &Wanted| each.judge(path) == Verdict::Above || each.is_literally_below(path);
        self.wanted.iter().any(leads_on)
            && !self.wanted.iter().any(is_mount)
            && RelPath::find(&self.mounts, path).is_none()
    }

    pub(super) fn takes(&self, path: &RelPath, is_directory: bool) -> bool {
        let is_not_the_users = path
            .name()
            .is_some_and(|name| name == DOT_GIT || StagingName::recognise(name).is_some());
        !is_not_the_users && (self.is_new_match(path) || (is_directory && self.enters(path)))
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    #[test]
    fn each_path_gets_its_verdict() {
        let path = |text: &str| RelPath::exact(text.as_bytes()).unwrap();
        for (glob, at, verdict) in [
            ("**/m", ".", Above),
            ("**/m", "m", Match),
            ("**/m", "a/.b/m", Match),
            ("**/m", "a/mm", Above),
            ("**/m", "m/a/m", Inside),
            ("**/**/m", "m", Match),
            ("a/*/m", "a/b", Above),
            ("a/*/m", "a/b/c", Outside),
            ("a/*/m", "b", Outside),
            ("a/**", "a", Above),
            ("a/**", "a/b", Match),
            ("a/**", "a/b/c", Inside),
            ("a/**/b/*.c", "a/b/b/x.c", Match),
            ("*", ".hidden", Match),
            ("[a-c]?", "bz", Match),
            ("[!a-c]?", "bz", Outside),
            ("\\*?", "*a", Match),
            ("\\*?", "ba", Outside),
            ("{a,b}*", "a", Outside),
        ] {
            let found = Glob::new(path(glob).borrowed()).unwrap().judge(path(at).borrowed());
            assert_eq!(found, verdict, "{glob} at {at}");
        }
    }
}
