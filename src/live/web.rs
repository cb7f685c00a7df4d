//! Refuses a web of links that multiplies a tree past the limits, before anything is copied.
//!
//! Thirty folders with two links each make a billion entries. A walk would spend minutes on the
//! first millions. So each real directory is listed once, and the walk is acted out in memory.
//! This proves nothing: the job's own passes count whatever it misses.

use std::collections::HashMap;
use std::sync::Arc;

use super::resolve::Trail;
use super::survey::{Purpose, Refusal, Refused};
use super::{Live, failure};
use crate::base::{RelPath, Result};
use crate::fs::Cursor;
use crate::select::{RootPlan, Symlinks};
use crate::sys::{Identity, Kind, ListBuffer};

/// A real directory.
struct Folder {
    path: RelPath,
    /// Unset until it is first entered.
    children: Option<Vec<Child>>,
    /// Whether the walk is in it now.
    is_entered: bool,
}

struct Child {
    name: RelPath,
    /// Both are of what a link leads to.
    kind: Kind,
    bytes: u64,
    folder: Option<usize>,
}

struct Web<'a> {
    live: &'a Live,
    root: &'a Arc<RootPlan>,
    cursor: Cursor<'a>,
    folders: Vec<Folder>,
    indices: HashMap<RelPath, usize>,
    /// How many entries the listed folders have.
    real_entries: u64,
}

impl Live {
    pub(super) fn refuse_webs(&self) -> Result<()> {
        let plan = &self.survey.plan;
        for root in plan.roots.iter().filter(|root| root.symlinks == Symlinks::Follow) {
            let cursor = Cursor::new(&plan.top);
            let (folders, indices, real_entries) = Default::default();
            let mut web = Web { live: self, root, cursor, folders, indices, real_entries };
            if let Some((path, refusal)) = web.walk()? {
                let refused = vec![Refused { path, refusal, stands: true }];
                return Err(failure::refusal(refused, &plan.limits));
            }
        }
        Ok(())
    }
}

impl Web<'_> {
    /// Gives the entry that passes a limit, or else a loop that was met before that.
    fn walk(&mut self) -> Result<Option<(RelPath, Refusal)>> {
        let plan = &self.live.survey.plan;
        let source = &self.root.source;
        let Some((top, _)) = self.resolve(&RelPath::root(), source.as_bytes()) else {
            return Ok(None);
        };
        let top = self.index_of(top);
        self.enter(top)?;
        // Each level has its path through the links, its folder, and its next child.
        let mut levels = vec![(source.clone(), top, 0)];
        let mut first_loop = None;
        let mut entries = 0u64;
        let mut bytes = 0u64;
        while let Some((above, folder, next)) = levels.last_mut() {
            let Some(child) =
                self.folders[*folder].children.as_ref().and_then(|all| all.get(*next))
            else {
                self.folders[*folder].is_entered = false;
                levels.pop();
                continue;
            };
            *next += 1;
            let path = above.join(child.name.borrowed());
            if self.live.filter.omission_by_pattern(self.root, &path, child.kind).is_some() {
                continue;
            }
            entries += 1;
            bytes = bytes.saturating_add(child.bytes);
            let counts_bytes = plan.purpose == Purpose::Content;
            let excess = (entries > plan.limits.max_entries)
                .then_some(Refusal::TooManyEntries)
                .or((counts_bytes && bytes > plan.limits.max_bytes)
                    .then_some(Refusal::TooManyBytes));
            if let Some(excess) = excess {
                // A tree that is merely large is left to the passes, which allow for renames.
                let is_multiplied = entries > 2 * self.real_entries;
                return Ok(is_multiplied.then(|| first_loop.unwrap_or((path, excess))));
            }
            match child.folder {
                Some(index) if self.folders[index].is_entered => {
                    first_loop.get_or_insert((path, Refusal::Loops));
                }
                Some(index) if path.as_bytes().len() <= plan.limits.max_path_bytes => {
                    self.enter(index)?;
                    levels.push((path, index, 0));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn enter(&mut self, index: usize) -> Result<()> {
        self.live.survey.plan.control.check()?;
        self.folders[index].is_entered = true;
        if self.folders[index].children.is_none() {
            let children = self.list(&self.folders[index].path.clone())?;
            self.real_entries += children.len() as u64;
            self.folders[index].children = Some(children);
        }
        Ok(())
    }

    /// What cannot be read or followed counts for nothing here.
    fn list(&mut self, path: &RelPath) -> Result<Vec<Child>> {
        let filter = &self.live.filter;
        let root = self.root;
        let outer = filter.scope_of_target(&mut self.cursor, root, path, Kind::Directory)?;
        let (Some((outer, _)), Ok(dir)) = (outer, self.cursor.enter(path.borrowed())) else {
            return Ok(Vec::new());
        };
        let (scope, _) = filter.enter(&outer, Some(dir), path)?;
        let mut names = Vec::new();
        let _ = dir.list(&mut ListBuffer::default(), |name, kind, _| {
            if filter.selects_real(&scope, &path.child(name), kind) {
                names.push((RelPath::from(name), kind));
            }
        });
        let mut children = Vec::new();
        for (name, listed) in names {
            self.live.survey.plan.control.check()?;
            let Some((real, found)) = self.resolve(path, name.as_bytes()) else { continue };
            let kind = found.kind();
            if listed != Kind::Symlink
                || filter.scope_of_target(&mut self.cursor, root, &real, kind)?.is_some()
            {
                let bytes = if kind == Kind::File { found.size } else { 0 };
                let folder = (kind == Kind::Directory).then(|| self.index_of(real));
                children.push(Child { name, kind, bytes, folder });
            }
        }
        Ok(children)
    }

    fn resolve(&mut self, start: &RelPath, text: &[u8]) -> Option<(RelPath, Identity)> {
        let (real, stat) = Trail::default().resolve(&mut self.cursor, start, text).ok()?.ok()?;
        Some((real, stat.identity))
    }

    fn index_of(&mut self, path: RelPath) -> usize {
        *self.indices.entry(path).or_insert_with_key(|path| {
            self.folders.push(Folder { path: path.clone(), children: None, is_entered: false });
            self.folders.len() - 1
        })
    }
}
