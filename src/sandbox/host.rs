//! Decides what a command sees of this machine: nothing but what is listed, and never a secret.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::environment::{self, Variables};
use super::machine::folder_in_opt;
use super::secrets::Secrets;
use super::task::{Account, TaskPlaces};
use super::view::{self, Access, Mount, Resolver, View};
use super::{Machine, Network, SandboxOptions, accounts};
use crate::base::{Code, Context, Error, Result, text};
use crate::fs::paths;
use crate::model::{Manifest, Node};
use crate::snapshot::Template;
use crate::store::Store;
use crate::sys::{self, Inode, process, seccomp};

/// Shown read-only where they exist. `/usr` is first, because the others often lead into it.
const SYSTEM: [&str; 9] =
    ["/usr", "/bin", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/sbin"];
/// People keep checkouts here, and one of them may hold the fix.
const SOURCE_FOLDERS: [&str; 2] = ["/usr/src", "/usr/local/src"];
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];
/// The home of a user whose own cannot be made private.
const SPARE_HOME: &str = "/tmp/home";
/// Each mask costs bubblewrap four of its 9,000 arguments, and more time than the last.
const MAX_MASKS: usize = 500;

/// A sandbox, but for its workspace.
pub(crate) struct Host {
    view: View,
    pub(super) home: PathBuf,
    /// Where the workspace goes, as it was named.
    pub(super) named_workdir: PathBuf,
    /// The same, resolved in the view.
    pub(super) workdir: PathBuf,
    pub(crate) network: Network,
    pub(super) ports: BTreeSet<u16>,
    /// Set for a built task.
    pub(super) account: Option<Account>,
    pub(super) variables: Variables,
    /// Those of `variables` that a command gets even without the usual ones.
    pub(super) fixed_variables: Variables,
    pub(super) search_path: Vec<PathBuf>,
    pub(super) secrets: Secrets,
    /// The folders that are masked whole, because they held too many secrets.
    pub(super) masked_whole: Vec<PathBuf>,
}

/// What a sandbox is for.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) store: &'a Store,
    pub(crate) template: Template<'a>,
    /// The workspace, resolved.
    pub(crate) dir: &'a Path,
    /// Where the command will see it.
    pub(crate) workdir: &'a Path,
}

impl Host {
    pub(crate) fn new(
        machine: &Machine,
        options: &SandboxOptions,
        subject: Subject,
        task: Option<&TaskPlaces>,
    ) -> Result<Self> {
        let Subject { store, template, dir, workdir } = subject;
        let of_task = task.map(|task| {
            machine.with_variables(environment::of_task(task.variables(workdir), options))
        });
        let machine = of_task.as_ref().unwrap_or(machine);
        let account = task.map(TaskPlaces::account);
        let network = network_for(options, task.is_some())?;
        let secrets = Secrets::find(store, template, dir)?;
        let mut builder = Builder::default();
        builder.add_kernel();
        if task.is_none_or(|task| task.system.is_none()) {
            builder.add_system(machine);
            builder.add_opt(machine, template.manifest, &secrets, workdir);
        }
        let home = account.map_or_else(|| builder.add_home(workdir), |account| account.home.into());
        builder.add_temporary();
        let mut allowed = options.allowed.clone();
        // A path that is named both ways is writable.
        allowed.sort_by_key(|(_, access)| *access);
        for (path, access) in &mut allowed {
            *path = builder.allow(path, *access, &secrets)?;
        }
        let allowed: Vec<_> = allowed.into_iter().map(|(path, _)| path).collect();
        builder.hide_private_files(machine, network);
        if task.is_none() {
            builder.add_accounts(machine, network, &home, &allowed);
        }
        let masked_whole = builder.mask(&secrets);
        let mut view = builder.finish();
        if let Some(task) = task {
            view = task.view(view, network)?;
        }
        let resolved = view.resolve_fully(workdir)?;
        if task.is_some() && view.resolve(&home).starts_with(&resolved) {
            return Err(Error::about(Code::Usage, workdir, "would cover the task's home")
                .with_hint("choose another workdir, such as /workspace"));
        }
        if let Some(path) = allowed.iter().find(|path| path.starts_with(&resolved)) {
            let problem =
                format!("would be covered by the workspace, at {}", text::quote(&resolved));
            return Err(Error::about(Code::Usage, path, problem)
                .with_hint("leave that path out, or move the workspace with --workdir"));
        }
        view.remove_within(&resolved);
        view.make_room(&resolved);
        let mut variables = machine.variables.clone();
        variables.entry("HOME".into()).or_insert_with(|| home.clone().into());
        let mut fixed_variables = task.map(|task| task.variables(workdir)).unwrap_or_default();
        fixed_variables.entry("HOME".into()).or_insert_with(|| home.clone().into());
        Ok(Self {
            ports: options.ports.clone(),
            fixed_variables,
            view,
            home,
            named_workdir: workdir.to_owned(),
            workdir: resolved,
            network,
            account,
            variables,
            search_path: machine.search_path.clone(),
            secrets,
            masked_whole,
        })
    }

    /// Where a command starts, as it sees that.
    pub(super) fn start_of(&self, cwd: Option<&Path>) -> PathBuf {
        self.named_workdir.join(cwd.unwrap_or(Path::new(""))).components().collect()
    }

    /// As root, `tar` and `cp -a` insist on giving files away, which takes a capability.
    pub(super) fn seccomp_filter(&self) -> Option<Vec<u8>> {
        seccomp::ignoring_chown().filter(|_| self.account.is_some() || process::user() == 0)
    }

    /// The whole view. `add_workspace` is told where the workspace goes.
    pub(crate) fn view(&self, add_workspace: impl FnOnce(&mut View, &Path)) -> View {
        let mut view = self.view.clone();
        add_workspace(&mut view, &self.workdir);
        view
    }
}

fn network_for(options: &SandboxOptions, is_built: bool) -> Result<Network> {
    let is_private = is_built || !options.ports.is_empty();
    match options.network {
        _ if options.ports.contains(&0) => {
            Err(Error::new(Code::Usage, "there is no port 0 to allow"))
        }
        Some(Network::Shared) if !options.ports.is_empty() => {
            Err(Error::new(Code::Usage, "--allow-port gives a private network, and --network ours")
                .with_hint("leave out one of them"))
        }
        asked => Ok(asked.unwrap_or(if is_private { Network::Private } else { Network::Shared })),
    }
}

/// A view in the making, and the links by which paths lead into it.
#[derive(Default)]
struct Builder {
    view: View,
    links: BTreeMap<PathBuf, PathBuf>,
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
        matches!(self.view.mount_of(resolved), Some((Mount::Bind { .. } | Mount::Device(_), _)))
    }

    fn show(&mut self, path: &Path) {
        let source = self.resolve(path);
        if !self.is_bound(&source) {
            self.view.insert(source.clone(), Mount::Bind { source, access: Access::ReadOnly });
        }
    }

    fn add_system(&mut self, machine: &Machine) {
        SYSTEM.iter().map(Path::new).filter(|path| path.exists()).for_each(|path| self.show(path));
        // The resolver's file may lead anywhere.
        let resolver = Some(Path::new("/etc/resolv.conf")).filter(|path| path.is_file());
        let links = machine.links_from_etc.iter().map(PathBuf::as_path);
        links.chain(resolver).for_each(|link| self.show(link));
    }

    fn add_kernel(&mut self) {
        if Path::new("/sys").exists() {
            self.show(Path::new("/sys"));
        }
        self.view.insert("/proc".into(), Mount::Proc);
        self.view.insert("/dev".into(), Mount::Dev);
    }

    /// Shows the folders of `/opt` that hold programs which the command is meant to run.
    fn add_opt(
        &mut self,
        machine: &Machine,
        manifest: &Manifest,
        secrets: &Secrets,
        workdir: &Path,
    ) {
        let absolute_links = manifest.entries.iter().filter_map(|entry| match &entry.node {
            Node::Symlink { link } if link.starts_with(b"/") => {
                Some(Path::new(OsStr::from_bytes(link)))
            }
            _ => None,
        });
        let ways: BTreeSet<_> =
            machine.ways_into_opt.iter().map(PathBuf::as_path).chain(absolute_links).collect();
        let mut resolver = Resolver::default();
        for way in ways.into_iter().filter(|way| !way.starts_with(workdir)) {
            // A way into the source must not show the source's neighbours.
            if let Some(folder) = folder_in_opt(way, &mut resolver)
                && secrets.holding(&self.resolve(way)).is_none()
            {
                self.show(&folder);
            }
        }
    }

    /// Returns the home. It is at the user's own path if it can be, so that a path
    /// such as `~/.npmrc` works once it is allowed.
    fn add_home(&mut self, workdir: &Path) -> PathBuf {
        let is_usable = |home: &PathBuf| {
            let Ok(real) = home.canonicalize() else { return false };
            let is_ours = real.metadata().is_ok_and(|found| found.uid() == process::user());
            // A system account's home can be `/` or `/bin`, which must not be covered.
            let is_the_systems = self.view.mounts().any(|(at, _)| at.starts_with(&real))
                || (self.is_bound(&real) && !is_ours);
            home.is_absolute() && real.is_dir() && !is_the_systems && !real.starts_with(workdir)
        };
        let home = paths::from_env("HOME").filter(is_usable).unwrap_or_else(|| SPARE_HOME.into());
        let resolved = self.resolve(&home);
        self.view.insert(resolved, Mount::Private);
        home
    }

    fn add_temporary(&mut self) {
        for path in TEMPORARY {
            let resolved = self.resolve(Path::new(path));
            self.view.insert(resolved, Mount::Temporary);
        }
    }

    /// Returns the resolved path.
    fn allow(&mut self, path: &Path, access: Access, secrets: &Secrets) -> Result<PathBuf> {
        let kind = path.metadata().map_err(|cause| Error::input("show", path, cause))?.file_type();
        let source = self.resolve(&std::path::absolute(path).cannot("resolve", path)?);
        if let Some(secret) = secrets.holding(&source) {
            return Err(Error::about(Code::Usage, path, format!("cannot be shown: {secret}"))
                .with_hint("copy what the command needs to another place, and allow that"));
        }
        if source.starts_with("/proc") {
            let problem = "cannot be shown: other processes' files would lead around every mask";
            return Err(Error::about(Code::Usage, path, problem));
        }
        let has_devices =
            kind.is_char_device() || kind.is_block_device() || source.starts_with("/dev");
        let mount = match access {
            Access::Writable if has_devices => Mount::Device(source.clone()),
            _ => Mount::Bind { source: source.clone(), access },
        };
        self.view.insert(source.clone(), mount);
        Ok(source)
    }

    /// Covers what is out of sight unless the user has allowed that very path.
    fn hide_private_files(&mut self, machine: &Machine, network: Network) {
        let sources = SOURCE_FOLDERS.iter().filter_map(|path| Path::new(path).canonicalize().ok());
        // `/sys` shows the devices of the network in which it was mounted.
        let devices = Some(PathBuf::from("/sys/class/net"))
            .filter(|path| network == Network::Private && path.exists());
        if let Some(devices) = &devices
            && let Ok(text) = devices.join("lo").read_link()
        {
            self.links.insert(devices.join("lo"), text);
        }
        for path in sources.chain(machine.private_files.iter().cloned()).chain(devices) {
            if !self.view.has(&path) {
                self.cover(path);
            }
        }
    }

    fn add_accounts(
        &mut self,
        machine: &Machine,
        network: Network,
        home: &Path,
        allowed: &[PathBuf],
    ) {
        let user = machine.variables.get(OsStr::new("USER")).and_then(|user| user.to_str());
        // A tool that asks for the listed home must find what was allowed there.
        let keeps_home = |listed: &Path| {
            listed.parent().is_some()
                && allowed.iter().any(|path| path.starts_with(listed) && !path.starts_with(home))
        };
        self.rewrite("/etc/passwd", |text| {
            accounts::passwd(text, user.unwrap_or_default(), home, keeps_home)
        });
        self.rewrite("/etc/group", accounts::group);
        if network == Network::Private {
            self.rewrite("/etc/hosts", |text| accounts::hosts(text, &process::host_name()));
        }
    }

    fn rewrite(&mut self, path: &str, change: impl FnOnce(&str) -> Option<String>) {
        if let Some(text) = fs::read_to_string(path).ok().and_then(|text| change(&text)) {
            let resolved = self.resolve(Path::new(path));
            self.view.insert(resolved, Mount::Text(text));
        }
    }

    fn cover(&mut self, path: PathBuf) {
        if self.is_bound(&path) && path.exists() {
            let mask = if path.is_dir() { Mount::Mask } else { Mount::Unreadable };
            self.view.insert(path, mask);
        }
    }

    /// Covers each secret wherever a bind shows it. Returns the folders that had to be
    /// covered whole.
    fn mask(&mut self, secrets: &Secrets) -> Vec<PathBuf> {
        let exact = self.places_of(secrets);
        let mut places = exact.clone();
        while places.len() > MAX_MASKS {
            // A place cannot rise above the bind that shows it.
            let can_rise = |place: &&PathBuf| !self.view.has(place);
            let Some(depth) =
                places.iter().filter(can_rise).map(|place| place.iter().count()).max()
            else {
                break;
            };
            let risen = |place: &PathBuf| match place.parent() {
                Some(parent) if can_rise(&place) && place.iter().count() == depth => {
                    parent.to_owned()
                }
                _ => place.clone(),
            };
            places = places.iter().map(risen).collect();
        }
        let whole = places.difference(&exact).cloned().collect();
        // Outer ones come first, and then cover the inner ones.
        places.into_iter().for_each(|place| self.cover(place));
        whole
    }

    /// Inodes are compared, not names, since a bound directory may itself be a bind mount
    /// of one that holds a secret.
    fn places_of(&self, secrets: &Secrets) -> BTreeSet<PathBuf> {
        let mut bound = HashMap::<Inode, Vec<&Path>>::new();
        for (path, _) in self.view.mounts().filter(|(path, _)| self.is_bound(path)) {
            if let Ok(inode) = sys::inode_at(path) {
                bound.entry(inode).or_default().push(path);
            }
        }
        let mut inodes = HashMap::new();
        let mut places = BTreeSet::new();
        for path in secrets.paths() {
            for above in path.ancestors() {
                let inode = inodes.entry(above).or_insert_with(|| sys::inode_at(above).ok());
                let tops = inode.and_then(|inode| bound.get(&inode)).into_iter().flatten();
                let rest = path.strip_prefix(above).unwrap_or(path);
                places.extend(tops.map(|top| top.join(rest).components().collect::<PathBuf>()));
            }
        }
        places.retain(|place| self.is_bound(place));
        places
    }

    fn finish(mut self) -> View {
        // Programs spell paths through the system's own links, such as `/var/run`.
        let entries = ["/", "/var"].iter().flat_map(fs::read_dir).flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            if link.path().canonicalize().is_ok_and(|target| self.view.shows(&target)) {
                self.resolve(&link.path());
            }
        }
        for (path, text) in std::mem::take(&mut self.links) {
            if !self.is_bound(&path) && !self.view.has(&path) {
                self.view.insert(path, Mount::Link(text));
            }
        }
        self.view
    }
}
