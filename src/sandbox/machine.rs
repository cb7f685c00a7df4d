//! What this machine has to show a sandbox, and to hide from it, whatever the snapshot.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::SandboxOptions;
use super::environment::{self, Variables};
use super::view::Resolver;
use crate::base::Control;

/// Links in `/etc` are followed into these, where systems keep certificates and resolvers.
const STATE_FOLDERS: [&str; 2] = ["/run", "/var"];

#[derive(Clone, Default)]
pub(crate) struct Machine {
    pub(super) variables: Variables,
    pub(super) search_path: Vec<PathBuf>,
    /// The links in `/etc` whose targets must be shown too.
    pub(super) links_from_etc: Vec<PathBuf>,
    /// What we could read there, or behind those links, but other users cannot.
    pub(super) private_files: Vec<PathBuf>,
    /// The folders of `PATH`, and the targets of the links in them, that lead into `/opt`.
    pub(super) ways_into_opt: Vec<PathBuf>,
}

impl Machine {
    pub(crate) fn inspect(options: &SandboxOptions, control: &Control) -> Self {
        let mut machine = Self::default().with_variables(environment::variables(options, control));
        machine.walk_etc(&mut Resolver::default());
        machine
    }

    pub(super) fn with_variables(&self, variables: Variables) -> Self {
        let search_path = environment::search_path(variables.get(OsStr::new("PATH")));
        let ways_into_opt = ways_into_opt(&search_path, &mut Resolver::default());
        Self { variables, search_path, ways_into_opt, ..self.clone() }
    }

    fn walk_etc(&mut self, resolver: &mut Resolver) {
        let mut followed: Vec<PathBuf> = Path::new("/etc").canonicalize().into_iter().collect();
        let mut pending = followed.clone();
        while let Some(folder) = pending.pop() {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let path = entry.path();
                if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                    let Some(target) = public_state_behind(&path, resolver) else { continue };
                    self.links_from_etc.push(path);
                    if target.is_dir() && !followed.iter().any(|other| target.starts_with(other)) {
                        followed.push(target.clone());
                        pending.push(target);
                    }
                } else if let Ok(found) = entry.metadata() {
                    match is_public(&found) {
                        true if found.is_dir() => pending.push(path),
                        true => {}
                        false => self.private_files.push(path),
                    }
                }
            }
        }
    }
}

/// A socket is never public, since a read-only mount still lets a command connect to it.
fn is_public(found: &Metadata) -> bool {
    let needed = if found.is_dir() { 0o005 } else { 0o004 };
    found.mode() & needed == needed && (found.is_dir() || found.is_file())
}

/// Where `link` leads, if that is inside a state folder and every user can read it.
fn public_state_behind(link: &Path, resolver: &mut Resolver) -> Option<PathBuf> {
    // Most links are those of `alternatives`, which are not worth resolving.
    let way = way_out(link).filter(|way| !way.starts_with("/usr"))?;
    let target = resolver.resolve(&way);
    let inside = STATE_FOLDERS.iter().find_map(|folder| target.strip_prefix(folder).ok())?;
    let found = target.metadata().ok()?;
    // A link to all of `/var/lib`, say, would show too much.
    let is_narrow = found.is_file() || inside.components().count() > 1;
    let is_open = |above: &Path| above.metadata().is_ok_and(|found| found.mode() & 0o001 != 0);
    (is_narrow && is_public(&found) && target.ancestors().skip(1).all(is_open)).then_some(target)
}

/// Where `link` points. A link to a neighbour gives `None`: it can leave its folder only
/// through another link, which has its own turn.
fn way_out(link: &Path) -> Option<PathBuf> {
    let text = link.read_link().ok().filter(|text| text.components().count() > 1)?;
    Some(link.parent()?.join(text))
}

fn ways_into_opt(search_path: &[PathBuf], resolver: &mut Resolver) -> Vec<PathBuf> {
    if !fs::read_dir("/opt").is_ok_and(|mut entries| entries.next().is_some()) {
        return Vec::new();
    }
    let mut ways: Vec<_> =
        search_path.iter().filter(|folder| folder.is_absolute()).cloned().collect();
    let folders: BTreeSet<_> = ways.iter().map(|folder| resolver.resolve(folder)).collect();
    let entries = folders.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    ways.extend(links.filter_map(|link| way_out(&link.path())));
    ways.retain(|way| folder_in_opt(way, resolver).is_some());
    ways
}

/// The entry of `/opt` into which the absolute `path` leads.
pub(super) fn folder_in_opt(path: &Path, resolver: &mut Resolver) -> Option<PathBuf> {
    let opt = resolver.resolve(Path::new("/opt"));
    let resolved = resolver.resolve(path);
    let name = resolved.strip_prefix(&opt).ok()?.components().next()?;
    resolved.exists().then(|| opt.join(name))
}
