//! Walks a tree beside its manifest, and lists every way in which they differ.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use itertools::EitherOrBoth::{Both, Left, Right};
use itertools::merge_join_by;

use super::{Snapshot, TREE};
use crate::base::pool::{self, BATCH};
use crate::base::{Control, Error, Name, RelPath, Result};
use crate::fs::{Cursor, Input, Reader, SOLO_FROM, listed_directory_mode};
use crate::live::{KnownFiles, Learned, Learner, Lookup, Names};
use crate::model::{
    Algorithm, Difference, Entry, Field, FileNode, Hash, Manifest, Modes, Node, Placed,
};
use crate::select::{Filter, RootPlan, Scope};
use crate::sys::{Dir, Identity, Kind, ListBuffer, OsError};

/// The contents of an added directory are listed too, down to paths of this length.
const MAX_EXTRA_PATH_BYTES: usize = 4096;

pub(crate) struct Comparison<'a> {
    /// What is expected, in manifest order.
    pub(crate) entries: &'a [Entry],
    pub(crate) algorithm: Algorithm,
    pub(crate) top: &'a Dir,
    /// The path of `top`, for errors.
    pub(crate) shown: &'a Path,
    /// Unset, modes are not compared.
    pub(crate) modes: Option<Modes>,
    /// Paths that the filter leaves out are compared in neither the manifest nor the tree.
    pub(crate) filter: Option<&'a Filter>,
    pub(crate) control: &'a Control,
}

enum DirectoryWork {
    /// A directory, the entries expected below it, and the scope of its parent.
    List(RelPath, Range<usize>, Option<Scope>),
    /// Expected entries of one directory, each with the kind that was listed.
    Check(Vec<(usize, Kind)>, Option<Scope>),
}

struct Checker<'a> {
    job: &'a Comparison<'a>,
    reader: Reader<'a>,
    buffer: ListBuffer,
    found: Vec<(RelPath, Difference)>,
    /// The entries that need no reading, and what is learned of the others.
    cache: Option<(Lookup<'a>, Learner<'a>)>,
}

impl Comparison<'_> {
    /// The differences at `target` and below it, in path order.
    pub(crate) fn run(&self, target: &RelPath) -> Result<Vec<Difference>> {
        self.run_within(RootPlan::plain(target.clone()))
    }

    /// As [`Self::run`] at the source of `root`, whose own rules the filter then applies too.
    pub(crate) fn run_within(&self, root: RootPlan) -> Result<Vec<Difference>> {
        self.walk(root, None, &mut Vec::new())
    }

    /// As [`Self::run`], but a file in `known` is not read. Adds the others to `learned`.
    pub(crate) fn run_knowing(
        &self,
        target: &RelPath,
        known: &KnownFiles,
        learned: &mut Vec<Learned>,
    ) -> Result<Vec<Difference>> {
        self.walk(RootPlan::plain(target.clone()), Some(known), learned)
    }

    fn walk(
        &self,
        root: RootPlan,
        known: Option<&KnownFiles>,
        learned: &mut Vec<Learned>,
    ) -> Result<Vec<Difference>> {
        let entries = self.entries;
        let root = Arc::new(root);
        let target = &root.source;
        let scope = self
            .filter
            .map(|filter| filter.scope_above(self.top, &root, target))
            .transpose()?
            .flatten();
        let seed = match Entry::find(entries, target) {
            None => DirectoryWork::List(RelPath::root(), 0..entries.len(), scope),
            Some(index) => {
                let mut cursor = Cursor::new(self.top);
                match cursor.parent_of(target).and_then(|(dir, name)| dir.stat_child(name)) {
                    Ok(stat) => DirectoryWork::Check(vec![(index, stat.identity.kind())], scope),
                    Err(OsError::NotFound | OsError::NotADirectory | OsError::IsALink) => {
                        let gone = entries[Entry::span(entries, target)].iter();
                        return Ok(gone.map(|entry| Difference::removed(&entry.path)).collect());
                    }
                    Err(cause) => return Err(self.failure(target, cause)),
                }
            }
        };
        let start = || {
            let reader = Reader::new(self.algorithm, self.control);
            let cache = known.map(|known| (known.lookup(), Learner::new(self.control)));
            let (buffer, found) = Default::default();
            (Cursor::new(self.top), Checker { job: self, reader, buffer, found, cache })
        };
        let workers = pool::run(
            self.control.readers(),
            vec![seed],
            start,
            |(cursor, checker), task, more| {
                self.control.check()?;
                match task {
                    DirectoryWork::List(path, expected, scope) => {
                        checker.list(cursor, &path, expected, scope, more)
                    }
                    DirectoryWork::Check(items, scope) => items
                        .into_iter()
                        .try_for_each(|item| checker.check(cursor, item, &scope, more)),
                }
            },
        )?;
        let mut found = Vec::new();
        for (_, checker) in workers {
            found.extend(checker.found);
            learned.extend(checker.cache.map(|(_, learner)| learner.finish()).transpose()?);
        }
        found.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(found.into_iter().map(|(_, difference)| difference).collect())
    }

    fn failure(&self, path: &RelPath, cause: OsError) -> Error {
        Error::io("read", self.shown.join(path), cause)
    }

    fn selects(&self, scope: &Option<Scope>, path: &RelPath, kind: Kind) -> bool {
        self.filter
            .zip(scope.as_ref())
            .is_none_or(|(filter, scope)| filter.selects(scope, path, kind))
    }
}

/// Checks the snapshot's own tree at `target` and below.
pub(crate) fn check(
    snapshot: &Snapshot,
    manifest: &Manifest,
    target: &RelPath,
    modes: bool,
    control: &Control,
) -> Result<()> {
    check_each(snapshot, manifest, [target], modes, control)
}

/// As [`check`], with the differences at all of `targets` in one error.
pub(crate) fn check_each<'t>(
    snapshot: &Snapshot,
    manifest: &Manifest,
    targets: impl IntoIterator<Item = &'t RelPath>,
    modes: bool,
    control: &Control,
) -> Result<()> {
    let top = &snapshot.tree()?;
    let shown = &snapshot.path().join(TREE);
    let modes = modes.then_some(Modes::Frozen);
    let entries = &manifest.entries[..];
    let algorithm = manifest.algorithm();
    let comparison = Comparison { entries, algorithm, top, shown, modes, filter: None, control };
    let mut differences = Vec::new();
    for target in targets {
        differences.extend(comparison.run(target)?);
    }
    if differences.is_empty() { Ok(()) } else { Err(snapshot.damaged(differences)) }
}

pub(crate) fn kind_of(node: &Node) -> Kind {
    match node {
        Node::Directory { .. } => Kind::Directory,
        Node::File(_) => Kind::File,
        Node::Symlink { .. } => Kind::Symlink,
    }
}

impl Checker<'_> {
    fn list(
        &mut self,
        cursor: &mut Cursor,
        path: &RelPath,
        expected: Range<usize>,
        outer: Option<Scope>,
        more: &mut Vec<DirectoryWork>,
    ) -> Result<()> {
        let job = self.job;
        let entries = self.job.entries;
        let dir = cursor.enter(path.borrowed()).map_err(|cause| job.failure(path, cause))?;
        let entered =
            job.filter.zip(outer).map(|(filter, outer)| filter.enter(&outer, Some(dir), path));
        let scope = entered.transpose()?.map(|(scope, _)| scope);
        let names = match &mut self.cache {
            Some((known, learner)) => learner.list(dir, path, known, &mut self.buffer),
            None => Names::list(dir, &mut self.buffer),
        };
        let names = names.map_err(|cause| job.failure(path, cause))?;

        let mut batch = Vec::new();
        let order =
            |&index: &usize, (name, _): &(Name, _)| entries[index].path.name().cmp(&Some(*name));
        for pair in merge_join_by(Entry::children(entries, expected), names.iter(), order) {
            let is_wanted = |index: usize| {
                job.selects(&scope, &entries[index].path, kind_of(&entries[index].node))
            };
            match pair {
                Left(index) | Both(index, _) if !is_wanted(index) => {}
                Left(index) => self.removed(index..Entry::end_of(entries, index)),
                Right((name, kind)) => {
                    let extra = path.child(name);
                    if job.selects(&scope, &extra, kind) {
                        self.found.push((extra.clone(), Difference::added(&extra)));
                        self.descend_into_extra(dir, extra, kind, &scope, more);
                    }
                }
                Both(index, (_, kind))
                    if entries[index].file().is_some_and(|file| file.size >= SOLO_FROM) =>
                {
                    more.push(DirectoryWork::Check(vec![(index, kind)], scope.clone()));
                }
                Both(index, (_, kind)) => batch.push((index, kind)),
            }
        }
        more.extend(
            batch.chunks(BATCH).map(|items| DirectoryWork::Check(items.to_vec(), scope.clone())),
        );
        Ok(())
    }

    fn descend_into_extra(
        &self,
        dir: &Dir,
        path: RelPath,
        kind: Kind,
        scope: &Option<Scope>,
        more: &mut Vec<DirectoryWork>,
    ) {
        let is_readable =
            |name| dir.stat_child(name).is_ok_and(|stat| stat.identity.mode & 0o500 == 0o500);
        if kind == Kind::Directory
            && path.as_bytes().len() < MAX_EXTRA_PATH_BYTES
            && path.name().is_some_and(is_readable)
        {
            more.push(DirectoryWork::List(path, 0..0, scope.clone()));
        }
    }

    fn removed(&mut self, range: Range<usize>) {
        let gone = self.job.entries[range].iter();
        self.found.extend(gone.map(|entry| (entry.path.clone(), Difference::removed(&entry.path))));
    }

    fn check(
        &mut self,
        cursor: &mut Cursor,
        (index, listed): (usize, Kind),
        scope: &Option<Scope>,
        more: &mut Vec<DirectoryWork>,
    ) -> Result<()> {
        let job = self.job;
        let entries = self.job.entries;
        let Entry { path, node } = &entries[index];
        let failure = |cause| job.failure(path, cause);
        let (dir, name) = cursor.parent_of(path).map_err(failure)?;
        let below = index + 1..Entry::end_of(entries, index);
        let fields = match node {
            // The kind is checked first, so that a FIFO or a device is never opened.
            _ if listed != kind_of(node) => {
                self.removed(below);
                self.descend_into_extra(dir, path.clone(), listed, scope, more);
                vec![Field::Kind]
            }
            Node::File(file) => self.file(dir, name, path, file)?,
            Node::Symlink { link } => Vec::from_iter(
                (dir.read_link(name).map_err(failure)? != *link).then_some(Field::Target),
            ),
            Node::Directory { mode } => {
                let found = dir.stat_child(name).map_err(failure)?.identity.mode;
                let found = listed_directory_mode(found);
                let differs = job.modes.is_some_and(|modes| modes.of_directory(*mode) != found);
                // If a changed mode denies us access, report the mode and not an I/O error.
                if !differs || found & 0o500 == 0o500 {
                    more.push(DirectoryWork::List(path.clone(), below, scope.clone()));
                }
                Vec::from_iter(differs.then_some(Field::Mode))
            }
        };
        self.found.extend(
            Difference::modified(path, fields).map(|difference| (path.clone(), difference)),
        );
        Ok(())
    }

    fn file(
        &mut self,
        dir: &Dir,
        name: Name,
        path: &RelPath,
        expected: &FileNode,
    ) -> Result<Vec<Field>> {
        let job = self.job;
        let failure = |cause| job.failure(path, cause);
        let mode_differs = |found: &Identity| match job.modes {
            // All twelve bits count here, so that a file that became setuid is reported.
            Some(Modes::Frozen) => found.mode & 0o7777 != Modes::Frozen.of_file(expected.mode),
            Some(Modes::Thawed) => found.permissions() != expected.mode,
            None => false,
        };
        if let Some((known, _)) = &mut self.cache {
            let now = dir.stat_child(name).map_err(failure)?.identity;
            let hash = known.file(path, &now).map(|file| file.hash);
            if hash == Some(expected.hash) && now.size == expected.size {
                return Ok(Vec::from_iter(mode_differs(&now).then_some(Field::Mode)));
            }
        }
        let file = match dir.open_file(name) {
            Err(OsError::Denied)
                if dir.stat_child(name).is_ok_and(|stat| mode_differs(&stat.identity)) =>
            {
                return Ok(vec![Field::Mode]);
            }
            opened => opened.map_err(failure)?,
        };
        let stat = file.stat().map_err(failure)?;
        let mut fields = if stat.identity.kind() != Kind::File {
            return Ok(vec![Field::Kind]);
        } else if stat.identity.size != expected.size {
            vec![Field::Content, Field::Size]
        } else if self.hash(Input { file: &file, stat: &stat, path })? != Some(expected.hash) {
            vec![Field::Content]
        } else {
            Vec::new()
        };
        fields.extend(mode_differs(&stat.identity).then_some(Field::Mode));
        Ok(fields)
    }

    fn hash(&mut self, input: Input) -> Result<Option<Hash>> {
        match &mut self.cache {
            Some((_, learner)) => learner.hash(input, &mut self.reader),
            None => self.reader.hash(input),
        }
    }
}
