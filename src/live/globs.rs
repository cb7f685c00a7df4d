//! Finds the matches of globs, and starts a job again if they change under it.
//!
//! The set of matches is part of the instant. See [`Search`] for how it is proved.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Asset, Source};
use crate::base::{Code, Context, Control, Error, RelPath, Result, text};
use crate::fs::{Cursor, paths};
use crate::model::Role;
use crate::select::{Filter, Glob, HiddenIndex, RootPlan, Search, Selection, Wanted};
use crate::sys::{Dir, Kind, ListBuffer, OsError};

/// How long to let the matches settle before a job starts again.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

impl Source {
    /// Runs `job` on the expanded source. If the job fails because a glob's
    /// matches have changed, it starts again for as long as it may wait.
    pub(crate) fn with_matches<T>(
        &self,
        control: &Control,
        mut job: impl FnMut(&Self) -> Result<T>,
    ) -> Result<T> {
        if let Some(file) = self.of_file_root()? {
            return job(&file.expanded(control)?);
        }
        let start = Instant::now();
        let mut source = self.expanded(control)?;
        loop {
            let error = match job(&source) {
                Err(error) if source.search.is_some() && error.code() != Code::Interrupted => error,
                outcome => return outcome,
            };
            let Ok(now) = self.expanded(control) else { return Err(error) };
            let before = source.matches();
            let after = now.matches();
            let changed: Vec<_> = before.symmetric_difference(&after).copied().collect();
            let time_left = self.stillness.wait.saturating_sub(start.elapsed());
            if changed.is_empty() && (time_left.is_zero() || !error.code().is_busy()) {
                return Err(error);
            } else if time_left.is_zero() {
                return Err(matches_changed(&changed, self.stillness.wait));
            }
            control.sleep(RETRY_PAUSE.min(time_left))?;
            source = self.expanded(control)?;
            source.stillness.wait = time_left.saturating_sub(RETRY_PAUSE);
        }
    }

    fn matches(&self) -> BTreeSet<&RelPath> {
        let search = self.search.as_ref().and_then(|plan| plan.search.as_ref());
        search.into_iter().flat_map(|search| &search.known).collect()
    }

    /// Returns the roots with each glob replaced by its matches, and the search for others.
    pub(super) fn expand_globs(
        &self,
        declared: Vec<Asset>,
        hidden: &HiddenIndex,
        control: &Control,
    ) -> Result<(Vec<Asset>, Option<RootPlan>)> {
        if declared.iter().all(|asset| glob_of(asset).is_none()) {
            return Ok((declared, None));
        }
        let top = paths::open_dir(&self.root)?;
        let mut assets = Vec::new();
        let mut globs = Vec::new();
        let mut wanted = Vec::new();
        for asset in declared {
            match glob_of(&asset) {
                Some(glob) if kind_at(&top, &asset.source)?.is_none() => {
                    refuse_single_root_keys(&asset)?;
                    wanted.push(Wanted { base: asset.base.clone(), glob, role: asset.role });
                    globs.push(asset);
                }
                _ => assets.push(asset),
            }
        }
        if globs.is_empty() {
            return Ok((assets, None));
        }
        let mounts = assets.iter().filter(|a| a.role == Role::Mount && a.source == a.target);
        let mounts = mounts.map(|asset| asset.source.clone()).collect();
        let mut search = Search { wanted, mounts, known: Vec::new() };
        let hidden = hidden.paths(&self.root, &RelPath::root())?;
        let plan = |search| RootPlan {
            search: Some(search),
            hidden: hidden.clone(),
            ..RootPlan::plain(RelPath::root())
        };
        search.known =
            find_matches(&top, &self.filter_without_git()?, plan(search.clone()), control)?;

        // A root that is named outright keeps its own role and keys.
        let named: BTreeSet<_> = assets.iter().map(|asset| asset.target.clone()).collect();
        let mut taken = HashSet::new();
        for (glob, wanted) in globs.iter().zip(&search.wanted) {
            control.check()?;
            let mut matches = search.known.iter().filter(|path| wanted.matches(path)).peekable();
            if matches.peek().is_none() {
                return Err(no_match(&glob.source));
            }
            for path in matches {
                let target = path.rebased(&glob.base, &RelPath::root()).unwrap_or_default();
                if !named.contains(&target) && taken.insert((path, glob.role)) {
                    assets.push(Asset { source: path.clone(), target, ..glob.clone() });
                }
            }
        }
        Ok((assets, Some(plan(search))))
    }

    /// Git's rules do not bind a glob: what it names is most often ignored.
    pub(super) fn filter_without_git(&self) -> Result<Filter> {
        Filter::new(&Selection { gitignore: false, tracked: false, ..self.selection.clone() })
    }
}

fn glob_of(asset: &Asset) -> Option<Glob> {
    asset.source.below(&asset.base).and_then(Glob::new)
}

fn refuse_single_root_keys(asset: &Asset) -> Result<()> {
    let key = if asset.source != asset.base.join(asset.target.borrowed()) {
        "target"
    } else if asset.digest.is_some() {
        "digest"
    } else {
        return Ok(());
    };
    let problem = format!("does not exist, and as a glob it takes no {key}");
    Err(Error::about(Code::Usage, &asset.source, problem)
        .with_hint(format!("leave the {key} out, or name each path by itself")))
}

/// What is at `path`, if anything can be reached there without following a link.
pub(super) fn kind_at(top: &Dir, path: &RelPath) -> Result<Option<Kind>> {
    if path.is_root() {
        return Ok(Some(Kind::Directory));
    }
    match Cursor::new(top).parent_of(path).and_then(|(dir, name)| dir.stat_child(name)) {
        Ok(stat) => Ok(Some(stat.identity.kind())),
        Err(cause) if cause.is_gone_or_replaced() || cause == OsError::NameTooLong => Ok(None),
        Err(cause) => Err(cause).cannot("stat", path),
    }
}

/// The matches of the search in `plan`, in order. This walk proves nothing: the
/// job's own passes notice whatever it misses.
fn find_matches(
    top: &Dir,
    filter: &Filter,
    plan: RootPlan,
    control: &Control,
) -> Result<Vec<RelPath>> {
    let plan = Arc::new(plan);
    let Some(search) = &plan.search else { return Ok(Vec::new()) };
    let mut cursor = Cursor::new(top);
    let mut buffer = ListBuffer::default();
    let mut found = Vec::new();
    let mut pending = vec![(RelPath::root(), filter.scope(&plan))];
    while let Some((path, outer)) = pending.pop() {
        control.check()?;
        let dir = match cursor.enter(path.borrowed()) {
            Err(cause) if cause.is_gone_or_replaced() => continue,
            entered => entered.cannot("search", &path)?,
        };
        let (scope, _) = filter.enter(&outer, Some(dir), &path)?;
        let listed = dir.list(&mut buffer, |name, kind, _| {
            let child = path.child(name);
            if control.check().is_err() || !filter.selects(&scope, &child, kind) {
                return;
            }
            if kind == Kind::Directory && search.enters(&child) {
                pending.push((child.clone(), scope.clone()));
            }
            if search.wanted.iter().any(|wanted| wanted.matches(&child)) {
                found.push(child);
            }
        });
        control.check()?;
        match listed {
            Err(cause) if cause.is_gone_or_replaced() => {}
            listed => listed.cannot("search", &path)?,
        }
    }
    found.sort_unstable();
    found.dedup();
    Ok(found)
}

fn matches_changed(changed: &[&RelPath], waited: Duration) -> Error {
    let lines =
        changed.iter().map(|path| format!("{path} matches a glob, and appeared or vanished"));
    let (code, hint) = match waited.is_zero() {
        true => (Code::ChangedAfterCopying, "retry with --wait 30s"),
        false => (Code::NotQuiescent, "stop the writer or wait longer"),
    };
    Error::new(code, text::listing("paths are not at rest", lines))
        .with_paths(changed)
        .with_hint(hint)
}

fn no_match(glob: &RelPath) -> Error {
    Error::about(Code::NotFound, glob, "does not exist, and matches nothing")
        .with_hint("write the glob from the root; it passes over links and what is excluded")
}
