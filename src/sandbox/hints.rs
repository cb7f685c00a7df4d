//! Finds what a command needs but cannot see, and names the flag that would show it.
//!
//! Nothing here decides what runs or what is shown, so a wrong guess costs only a wrong hint.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::secrets::SecretKind;
use super::view::Resolver;
use super::{Host, Program, View, below};
use crate::base::{Code, Error, text};
use crate::fs::paths;
use crate::model::{Manifest, Node};

/// This many programs of a folder on `PATH` are looked at, to find where they are installed.
const MAX_PROGRAMS: usize = 200;

/// The kernel reads this much of a `#!` line.
const MAX_SHEBANG_BYTES: u64 = 256;

pub(super) fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

/// What to tell the user before the command starts.
pub(crate) fn warnings(manifest: &Manifest, view: &View, host: &Host) -> Vec<String> {
    let sight = Sight { view, host };
    let masked = host.masked_whole.iter().take(text::SCREENFUL);
    let masked = masked.map(|path| {
        format!("all of {} is masked, since it holds so many secrets", text::quote(path))
    });
    masked.chain(sight.of_links(manifest)).chain(sight.of_search_path()).collect()
}

/// The error for a command that could not be started in a sandbox that was made.
pub(crate) fn not_run(program: &Program, view: &View, host: &Host) -> Error {
    let sight = Sight { view, host };
    let name = &program.name;
    let candidates = program.candidates(&host.search_path);
    let missing = |problem: &str, paths: &[PathBuf]| {
        let error = Error::about(Code::CommandNotFound, name, problem);
        let Some(path) = paths.iter().find_map(|path| sight.lacks(path)) else { return error };
        error.with_hint(format!("{} is out of sight; {}", text::quote(&path), sight.remedy(&path)))
    };
    let unusable = |problem| Error::about(Code::CommandNotExecutable, name, problem);
    let visible: Vec<_> =
        candidates.iter().filter_map(|path| view.on_host(&sight.resolve(path))).collect();
    let Some(file) = visible.iter().find(|file| is_executable(file)) else {
        let is_made_up = candidates.iter().any(|path| view.has(&sight.resolve(path)));
        return match visible.is_empty() && !is_made_up {
            true => missing("was not found in the sandbox", &candidates),
            false => unusable("is not an executable file"),
        };
    };
    match interpreter_of(file).filter(|path| !view.shows(&sight.resolve(path))) {
        Some(path) => {
            let problem = format!("needs {}, which the sandbox does not have", text::quote(&path));
            missing(&problem, &[path])
        }
        None => unusable("cannot be executed in the sandbox"),
    }
}

pub(super) fn no_cwd(cwd: &Path) -> Error {
    Error::about(Code::NotFound, cwd, "is no directory that the command can enter")
        .with_hint("give --cwd a directory, relative to the workdir")
}

#[derive(Clone, Copy)]
struct Sight<'a> {
    view: &'a View,
    host: &'a Host,
}

impl Sight<'_> {
    /// Follows `path` in the sandbox, where a relative one starts at the workspace.
    fn resolve(self, path: &Path) -> PathBuf {
        self.view.resolve(&self.host.workdir.join(path))
    }

    /// Where `path` leads, if this machine has that and the sandbox does not.
    fn lacks(self, path: &Path) -> Option<PathBuf> {
        let path = self.resolve(path);
        (!path.starts_with(&self.host.workdir) && !self.view.shows(&path) && path.exists())
            .then_some(path)
    }

    /// A warning for each flag that the snapshot's links need.
    fn of_links(self, manifest: &Manifest) -> impl Iterator<Item = String> {
        let mut by_remedy = BTreeMap::new();
        for entry in &manifest.entries {
            let Node::Symlink { link } = &entry.node else { continue };
            // A link that stays inside can leave only through another, which has its own turn.
            let climbs = link.split(|&byte| byte == b'/').filter(|name| name == b"..").count();
            if (link.starts_with(b"/") || climbs >= entry.path.borrowed().names().count())
                && let Some(path) = self.lacks(&below(&self.host.workdir, &entry.path))
            {
                by_remedy.entry(self.remedy(&path)).or_insert((&entry.path, path));
            }
        }
        let warning = |(remedy, (link, path))| {
            format!(
                "the link {link} leads to {}, which is out of sight; {remedy}",
                text::quote(path)
            )
        };
        by_remedy.into_iter().take(text::SCREENFUL).map(warning)
    }

    /// A warning for each folder of `PATH` that is out of sight. Any program that the command
    /// starts would silently get the system's version of a tool in it.
    fn of_search_path(self) -> impl Iterator<Item = String> {
        let folders: BTreeSet<_> =
            self.host.search_path.iter().filter_map(|path| self.lacks(path)).collect();
        let has_programs = |folder: &PathBuf| {
            folder
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .any(|entry| is_executable(&entry.path()))
        };
        folders.into_iter().filter(has_programs).map(move |folder| {
            format!(
                "{} is on PATH but out of sight, so another program, or none, runs in place of its own; {}",
                text::quote(&folder),
                self.remedy(&folder)
            )
        })
    }

    /// How to show `path`, with all that the programs there need.
    fn remedy(self, path: &Path) -> String {
        let flag = |flag, path: &Path| format!("{flag} {}", text::shell_word(&text::escape(path)));
        let secret_at = |path: &Path| self.host.secrets.holding(&path.canonicalize().ok()?);
        match secret_at(path) {
            Some(secret) if secret.kind == SecretKind::Source => {
                format!(
                    "show the workspace in its source's place, with {}",
                    flag("--workdir", &secret.path)
                )
            }
            Some(secret) => secret.to_string(),
            None => {
                let mut needed = Vec::from_iter(self.needs_of(path));
                needed.retain(|path| self.lacks(path).is_some() && secret_at(path).is_none());
                needed.dedup_by(|inner, outer| inner.starts_with(outer));
                let toolchains =
                    paths::from_env("RUSTUP_HOME").filter(|home| needed.contains(home));
                let flags = needed.iter().map(|path| flag("--allow-read", path));
                format!(
                    "add {}",
                    flags.chain(toolchains.map(|_| "--env RUSTUP_HOME".to_owned())).join(" ")
                )
            }
        }
    }

    /// The installations that a program, or a folder of programs, uses.
    fn needs_of(self, path: &Path) -> BTreeSet<PathBuf> {
        let listed = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let is_on_path = self.host.search_path.iter().any(|folder| self.resolve(folder) == path);
        let programs = listed.take(if is_on_path { MAX_PROGRAMS } else { 0 }).chain([path.into()]);
        let mut resolver = Resolver::default();
        let mut files = BTreeSet::new();
        for program in programs {
            for file in interpreter_of(&program).into_iter().chain([program]) {
                files.extend([resolver.resolve(&file), file]);
            }
        }
        // The programs of one `bin` share an installation, so one of them is enough.
        let is_same =
            |a: &PathBuf, b: &PathBuf| bin_of(a).is_some_and(|bin| bin_of(b) == Some(bin));
        files.into_iter().dedup_by(is_same).flat_map(|file| self.installation_of(&file)).collect()
    }

    /// A program in `PREFIX/bin` or `PREFIX/shims` mostly needs the rest of `PREFIX` too.
    fn installation_of(self, path: &Path) -> Vec<PathBuf> {
        let Some((bin, prefix)) = bin_of(path).and_then(|bin| Some((bin, bin.parent()?))) else {
            return vec![path.to_owned()];
        };
        let home = &self.host.home;
        if bin.join("rustup").exists() {
            // The rest of cargo's folder holds credentials, and the sources of released crates.
            vec![
                bin.to_owned(),
                paths::from_env("RUSTUP_HOME").unwrap_or_else(|| home.join(".rustup")),
            ]
        } else if prefix == home.join(".local") {
            vec![bin.to_owned(), prefix.join("lib")]
        } else if home.starts_with(prefix) {
            vec![bin.to_owned()]
        } else {
            vec![prefix.to_owned()]
        }
    }
}

/// The folder of programs that `path` is, or is in.
fn bin_of(path: &Path) -> Option<&Path> {
    path.ancestors().take(2).find(|folder| folder.ends_with("bin") || folder.ends_with("shims"))
}

fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    let file = std::fs::File::open(script.is_file().then_some(script)?).ok()?;
    file.take(MAX_SHEBANG_BYTES).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let word = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty())?;
    Some(OsStr::from_bytes(word).into())
}
