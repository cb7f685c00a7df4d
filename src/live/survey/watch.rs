//! Directories whose stamps move because of names that are left out.
//!
//! Their stamps prove nothing, and nor do two equal listings: a file can move
//! away and back between them. So they are watched, and any event that names a
//! selected entry is a disturbance.

use std::collections::{HashMap, HashSet};
use std::io::{self, PipeWriter};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};

use super::{Cause, Disturbance};
use crate::base::RelPath;
use crate::select::{Filter, Scope};
use crate::sys::inotify::{Event, Inotify, WatchId};
use crate::sys::{Dir, Kind, Volume};

/// Started on first use, because closing inotify takes milliseconds.
#[derive(Default)]
pub(super) struct Watches(OnceLock<Option<Running>>);

struct Running {
    shared: Arc<Shared>,
    /// Empties the kernel's queue, which churn would fill during a long pass.
    drainer: Option<(PipeWriter, JoinHandle<()>)>,
}

struct Shared {
    inotify: Inotify,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Several roots may watch one directory.
    watched: HashMap<WatchId, Vec<Watched>>,
    disturbed: HashSet<(RelPath, bool)>,
}

struct Watched {
    path: RelPath,
    filter: Arc<Filter>,
    scope: Scope,
    /// Whether the present pass has come by.
    renewed: bool,
}

impl Watches {
    /// Starts or renews a watch. Gives nothing where none is to be had.
    pub(super) fn watch(
        &self,
        dir: &Dir,
        path: &RelPath,
        filter: &Arc<Filter>,
        scope: &Scope,
    ) -> Option<WatchId> {
        dir.volume().is_ok_and(Volume::can_be_watched).then_some(())?;
        let shared = &self.0.get_or_init(|| Running::start().ok()).as_ref()?.shared;
        let mut state = shared.lock();
        let id = shared.inotify.watch(dir).ok()?;
        let (path, filter, scope) = (path.clone(), Arc::clone(filter), scope.clone());
        state.watched.entry(id).or_default().push(Watched { path, filter, scope, renewed: true });
        Some(id)
    }

    /// What happened to selected names since the end of the last pass.
    pub(super) fn end_of_pass(&self) -> Vec<Disturbance> {
        let Some(Some(running)) = self.0.get() else { return Vec::new() };
        let mut state = running.shared.drain();
        for watchers in state.watched.values_mut() {
            watchers.retain_mut(|watched| std::mem::take(&mut watched.renewed));
        }
        let disturbance = |(path, is_named)| {
            let cause = if is_named { Cause::Changed } else { Cause::Stirred };
            Disturbance { path, cause, inode: None }
        };
        state.disturbed.drain().map(disturbance).collect()
    }
}

impl Running {
    fn start() -> io::Result<Self> {
        let shared = Arc::new(Shared { inotify: Inotify::new()?, state: Mutex::default() });
        let (stopped, stop) = io::pipe()?;
        let theirs = Arc::clone(&shared);
        let thread = thread::Builder::new().spawn(move || {
            while theirs.inotify.wait(&stopped) {
                drop(theirs.drain());
            }
        })?;
        Ok(Self { shared, drainer: Some((stop, thread)) })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.drainer.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn drain(&self) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        if self.inotify.drain(|event| state.judge(event)).is_err() {
            state.judge(Event::Lost);
        }
        state
    }
}

impl State {
    fn judge(&mut self, event: Event) {
        let Event::Named { watch, name, is_directory } = event else {
            let all = self.watched.values().flatten();
            return self.disturbed.extend(all.map(|watched| (watched.path.clone(), false)));
        };
        let kind = if is_directory { Kind::Directory } else { Kind::File };
        for watched in self.watched.get(&watch).into_iter().flatten() {
            let path = watched.path.child(name);
            if watched.filter.selects(&watched.scope, &path, kind) {
                self.disturbed.insert((path, true));
            }
        }
    }
}
