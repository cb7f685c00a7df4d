//! Watches, which stand in for stamps that move for an innocent reason.
//!
//! A directory's stamps move when an excluded log is made in it, and a file's ctime
//! moves when another tree makes a hard link to it. Such stamps prove nothing. Two
//! equal sightings do not either: a name can go and come back between them, and so
//! can a mode. So the directory is watched. An entry then passes if it is as it was,
//! and no event has named it since before the instant.
//!
//! A watch sees what is done through this directory. It misses a chmod that is made
//! through a hard link elsewhere, so a file that passes this way is not proved.

use std::collections::{HashMap, HashSet};
use std::io::{self, PipeWriter};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};

use crate::base::RelPath;
use crate::select::{Filter, IGNORE_FILE, Scope};
use crate::sys::inotify::{Event, Inotify, WatchId, Writes};
use crate::sys::{Dir, Kind};

/// Started on first use, because closing inotify takes milliseconds.
#[derive(Default)]
pub(super) struct Watches(OnceLock<Option<Running>>);

/// A directory to watch, and the rules that say which of its names matter.
#[derive(Clone)]
pub(super) struct Watched {
    pub(super) path: RelPath,
    /// Absent for a mount point, where no name matters.
    pub(super) rules: Option<(Arc<Filter>, Scope)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Watch {
    /// It was there before the instant that is being confirmed.
    Established,
    /// Changes made before it began were missed, so another pass is needed.
    New,
    Unavailable,
}

/// What has happened since [`Watches::restart`].
#[derive(Clone, Default)]
pub(super) struct Events {
    /// The entries that were made, removed, renamed, written or given new attributes.
    pub(super) touched: HashSet<RelPath>,
    /// For each directory, the selected names that came or went in it.
    pub(super) renamed: HashMap<RelPath, HashSet<RelPath>>,
    /// The kernel's queue overflowed, so anything may have happened.
    pub(super) lost: bool,
}

struct Running {
    shared: Arc<Shared>,
    /// Empties the kernel's queue, which a busy writer would fill during a long pass.
    drainer: Option<(PipeWriter, JoinHandle<()>)>,
}

struct Shared {
    inotify: Inotify,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Several roots may watch one directory, each under its own rules.
    users: HashMap<WatchId, Vec<User>>,
    events: Events,
}

struct User {
    root: usize,
    watched: Watched,
    /// What the watch reports now.
    writes: Writes,
    /// What it reported at the last restart, if it existed then.
    established: Option<Writes>,
}

impl Watches {
    /// Watches `dir` for the root with the index `root`, unless that is being done.
    pub(super) fn watch(&self, dir: &Dir, root: usize, watched: Watched, writes: Writes) -> Watch {
        let Some(running) = self.0.get_or_init(|| Running::start().ok()) else {
            return Watch::Unavailable;
        };
        let mut state = running.shared.lock();
        let Ok(id) = running.shared.inotify.watch(dir, writes) else { return Watch::Unavailable };
        let users = state.users.entry(id).or_default();
        let is_same = |user: &&mut User| user.root == root && user.watched.path == watched.path;
        let Some(user) = users.iter_mut().find(is_same) else {
            users.push(User { root, watched, writes, established: None });
            return Watch::New;
        };
        user.writes = user.writes.max(writes);
        user.watched = watched;
        if user.established >= Some(writes) { Watch::Established } else { Watch::New }
    }

    pub(super) fn events(&self) -> Events {
        self.drained().map(|state| state.events.clone()).unwrap_or_default()
    }

    /// Forgets all events so far, because the instant to be confirmed lies ahead.
    pub(super) fn restart(&self) {
        let Some(mut state) = self.drained() else { return };
        state.events = Events::default();
        state.users.values_mut().flatten().for_each(|user| user.established = Some(user.writes));
    }

    /// Events were sorted by rules that no longer hold, so every watch starts anew.
    pub(super) fn rules_changed(&self) {
        if let Some(mut state) = self.drained() {
            state.users.clear();
        }
    }

    fn drained(&self) -> Option<MutexGuard<'_, State>> {
        Some(self.0.get()?.as_ref()?.shared.drain())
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
        if self.inotify.drain(|event| state.record(event)).is_err() {
            state.record(Event::Lost);
        }
        state
    }
}

impl State {
    fn record(&mut self, event: Event) {
        let Self { users, events } = self;
        let watching = |id| users.get(&id).into_iter().flatten().map(|user| &user.watched);
        match event {
            Event::Lost => events.lost = true,
            Event::Itself { watch } => {
                events.touched.extend(watching(watch).map(|watched| watched.path.clone()));
            }
            Event::Entry { watch, name } => {
                for watched in watching(watch) {
                    let path = watched.path.child(name);
                    events.touched.extend(watched.matters(&path, Kind::File).then_some(path));
                }
            }
            Event::Name { watch, name, is_directory } => {
                let kind = if is_directory { Kind::Directory } else { Kind::File };
                for watched in watching(watch) {
                    let path = watched.path.child(name);
                    if watched.matters(&path, kind) {
                        events.touched.insert(path.clone());
                        events.renamed.entry(watched.path.clone()).or_default().insert(path);
                    }
                }
            }
        }
    }
}

impl Watched {
    /// An ignore file decides what is taken, even if it ignores itself.
    fn matters(&self, path: &RelPath, kind: Kind) -> bool {
        self.rules.as_ref().is_some_and(|(filter, scope)| {
            filter.selects(scope, path, kind)
                || (filter.selection.gitignore && path.name() == Some(IGNORE_FILE))
        })
    }
}
