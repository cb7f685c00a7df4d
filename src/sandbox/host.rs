//! Decides what a command sees of this machine: nothing but what is listed, and never a secret.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::secrets::{self, Secret};
use super::view::{self, Access, Mount, View};
use crate::base::{Code, Context, Error, Result, text};
use crate::fs::paths;
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::sys::{self, Inode, process};

/// Shown read-only where they exist. `resolv.conf` is often a link into `/run`.
const SYSTEM: [&str; 12] = [
    "/bin",
    "/etc",
    "/etc/resolv.conf",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/opt",
    "/sbin",
    "/sys",
    "/usr",
];
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];
/// The home of a user whose own cannot be made private.
const SPARE_HOME: &str = "/tmp/home";

pub(crate) struct Host {
    /// All but the workspace and its mounts.
    view: View,
    home: PathBuf,
    /// Where the workspace goes, resolved in the view.
    workdir: PathBuf,
    secrets: Vec<Secret>,
}

/// A view in the making, and the links by which the user's paths lead into it.
#[derive(Default)]
struct Builder {
    view: View,
    links: BTreeMap<PathBuf, PathBuf>,
}

impl Host {
    pub(crate) fn new(
        store: &Store,
        snapshot: &Snapshot,
        allowed: &[(PathBuf, Access)],
        workdir: &Path,
    ) -> Result<Self> {
        let (secrets, mut builder) = (secrets::of(store, snapshot), Builder::default());
        builder.add_system();
        let home = builder.add_private(workdir);
        let mut allowed = allowed.to_vec();
        // A path that is named both ways is writable.
        allowed.sort_by_key(|(_, access)| *access);
        for (path, access) in &mut allowed {
            *path = builder.allow(path, *access, &secrets)?;
        }
        builder.mask(&secrets);
        let mut view = builder.finish();

        let workdir = view.resolve(workdir);
        if let Some((path, _)) = allowed.iter().find(|(path, _)| path.starts_with(&workdir)) {
            let problem =
                format!("would be covered by the workspace, at {}", text::quote(&workdir));
            return Err(Error::about(Code::Usage, path, problem)
                .with_hint("leave that path out, or move the workspace with --workdir"));
        }
        view.remove_within(&workdir);
        view.make_room(&workdir);
        Ok(Self { view, home, workdir, secrets })
    }

    /// The whole view. `add_workspace` is told where the workspace goes.
    pub(crate) fn view(&self, add_workspace: impl FnOnce(&mut View, &Path)) -> View {
        let mut view = self.view.clone();
        add_workspace(&mut view, &self.workdir);
        view
    }

    pub(crate) fn home(&self) -> &Path {
        &self.home
    }

    pub(crate) fn workdir(&self) -> &Path {
        &self.workdir
    }

    pub(crate) fn secret_holding(&self, resolved: &Path) -> Option<&Secret> {
        secrets::holding(&self.secrets, resolved)
    }
}

impl Builder {
    /// Resolves an absolute path on the host, and notes the links on the way.
    fn resolve(&mut self, path: &Path) -> PathBuf {
        view::follow(path, |step| {
            let text = step.read_link().ok()?;
            self.links.insert(step.to_owned(), text.clone());
            Some(text)
        })
    }

    fn is_bound(&self, resolved: &Path) -> bool {
        matches!(self.view.mount_of(resolved), Some((Mount::Bind { .. }, _)))
    }

    fn add_system(&mut self) {
        for path in SYSTEM.iter().map(Path::new).filter(|path| path.exists()) {
            let source = self.resolve(path);
            if !self.is_bound(&source) {
                self.view.insert(source.clone(), Mount::Bind { source, access: Access::ReadOnly });
            }
        }
        self.view.insert("/proc".into(), Mount::Proc);
        self.view.insert("/dev".into(), Mount::Dev);
    }

    /// Returns the home. It is at the user's own path if it can be, so that a path
    /// such as `~/.npmrc` works once it is allowed.
    fn add_private(&mut self, workdir: &Path) -> PathBuf {
        let is_usable = |home: &PathBuf| {
            let Ok(real) = home.canonicalize() else { return false };
            let is_ours = real.metadata().is_ok_and(|found| found.uid() == process::user());
            // A system account's home can be `/` or `/bin`, which must not be covered.
            let is_the_systems = self.view.mounts().any(|(at, _)| at.starts_with(&real))
                || (self.is_bound(&real) && !is_ours);
            home.is_absolute() && real.is_dir() && !is_the_systems && !real.starts_with(workdir)
        };
        let home = paths::from_env("HOME").filter(is_usable).unwrap_or_else(|| SPARE_HOME.into());
        for path in TEMPORARY.iter().map(Path::new).chain([&*home]) {
            let resolved = self.resolve(path);
            self.view.insert(resolved, Mount::Tmpfs(Access::Writable));
        }
        home
    }

    /// Returns the resolved path.
    fn allow(&mut self, path: &Path, access: Access, secrets: &[Secret]) -> Result<PathBuf> {
        path.metadata().map_err(|cause| Error::input("show", path, cause))?;
        let source = self.resolve(&std::path::absolute(path).cannot("resolve", path)?);
        if let Some(secret) = secrets::holding(secrets, &source) {
            return Err(Error::about(Code::Usage, path, format!("cannot be shown: {secret}"))
                .with_hint("copy what the command needs to another place, and allow that"));
        }
        if source.starts_with("/proc") {
            let problem = "cannot be shown: other processes' files would lead around every mask";
            return Err(Error::about(Code::Usage, path, problem));
        }
        self.view.insert(source.clone(), Mount::Bind { source: source.clone(), access });
        Ok(source)
    }

    /// Covers each secret wherever a bind shows it. Inodes are compared, not names, since
    /// a bound directory may itself be a bind mount of one that holds the secret.
    fn mask(&mut self, secrets: &[Secret]) {
        let mut bound = HashMap::<Inode, Vec<PathBuf>>::new();
        for (path, _) in self.view.mounts().filter(|(path, _)| self.is_bound(path)) {
            if let Ok(inode) = sys::inode_at(path) {
                bound.entry(inode).or_default().push(path.to_owned());
            }
        }
        let mut shown = Vec::new();
        for Secret { path, .. } in secrets {
            for above in path.ancestors() {
                let tops = sys::inode_at(above).ok().and_then(|inode| bound.get(&inode));
                let rest = path.strip_prefix(above).unwrap_or(path);
                let places = tops.into_iter().flatten().map(|top| top.join(rest));
                shown.extend(places.map(|place| place.components().collect::<PathBuf>()));
            }
        }
        // Outer ones come first, and then cover the inner ones.
        shown.sort();
        for path in shown {
            if self.is_bound(&path) && path.exists() {
                let is_directory = path.is_dir();
                let mask =
                    if is_directory { Mount::Tmpfs(Access::ReadOnly) } else { Mount::Unreadable };
                self.view.insert(path, mask);
            }
        }
    }

    fn finish(mut self) -> View {
        for (path, text) in std::mem::take(&mut self.links) {
            if !self.is_bound(&path) && !self.view.has(&path) {
                self.view.insert(path, Mount::Link(text));
            }
        }
        self.view
    }
}
