//! Finds what a command needs but cannot see, and names the flag that would show it.
//!
//! Nothing here decides what runs or what is shown, so a wrong guess costs only a wrong hint.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::host::Host;
use super::program::Program;
use super::secrets::SecretKind;
use super::view::{View, below};
use crate::base::{Code, Error, text};
use crate::model::{Manifest, Node};

/// The kernel reads this much of a `#!` line.
const MAX_SHEBANG_BYTES: u64 = 256;

pub(crate) fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

/// A path that this machine has and the sandbox lacks.
struct OutOfSight {
    path: PathBuf,
    remedy: String,
}

/// Follows `path` in the sandbox, where a relative one starts at the workspace.
fn out_of_sight(path: &Path, view: &View, host: &Host) -> Option<OutOfSight> {
    let path = view.resolve(&host.workdir().join(path));
    if path.starts_with(host.workdir()) || view.shows(&path) {
        return None;
    }
    let real = path.canonicalize().ok()?;
    let flag = |flag, path: &Path| format!("{flag} {}", text::shell_word(&text::escape(path)));
    let remedy = match host.secret_holding(&real) {
        Some(secret) if secret.kind == SecretKind::Source => {
            format!(
                "show the workspace in its source's place, with {}",
                flag("--workdir", &secret.path)
            )
        }
        Some(secret) => secret.to_string(),
        None => format!("add {}", flag("--allow-read", installation_of(&path, host))),
    };
    Some(OutOfSight { path, remedy })
}

/// A program in `PREFIX/bin` mostly needs the rest of `PREFIX` too.
fn installation_of<'p>(path: &'p Path, host: &Host) -> &'p Path {
    let bin = path.parent().filter(|folder| folder.ends_with("bin"));
    let prefix = bin.and_then(Path::parent).filter(|prefix| !host.home().starts_with(prefix));
    prefix.unwrap_or(path)
}

/// A warning for each flag that the snapshot's links need.
pub(crate) fn links_out_of_sight(manifest: &Manifest, view: &View, host: &Host) -> Vec<String> {
    let mut by_remedy = BTreeMap::new();
    for entry in &manifest.entries {
        let Node::Symlink { link } = &entry.node else { continue };
        // A link that stays inside can leave only through another, which has its own turn.
        let climbs = link.split(|&byte| byte == b'/').filter(|name| name == b"..").count();
        if (link.starts_with(b"/") || climbs >= entry.path.borrowed().names().count())
            && let Some(OutOfSight { path, remedy }) =
                out_of_sight(&below(host.workdir(), &entry.path), view, host)
        {
            by_remedy.entry(remedy).or_insert((&entry.path, path));
        }
    }
    let warning = |(remedy, (link, path))| {
        format!("the link {link} leads to {}, which is out of sight; {remedy}", text::quote(path))
    };
    by_remedy.into_iter().take(text::SCREENFUL).map(warning).collect()
}

/// The host's entries at the candidates that the sandbox shows, with their paths there.
fn visible(program: &Program, view: &View, host: &Host) -> Vec<(PathBuf, PathBuf)> {
    let on_host = |path: PathBuf| {
        let found = view.on_host(&view.resolve(&host.workdir().join(&path)))?;
        Some((path, found))
    };
    program.candidates().into_iter().filter_map(on_host).collect()
}

/// Warns if `PATH` leads to another program in the sandbox than it does outside.
pub(crate) fn other_program(program: &Program, view: &View, host: &Host) -> Option<String> {
    let (used, _) = visible(program, view, host).into_iter().find(|(_, at)| is_executable(at))?;
    let mut earlier = program.candidates().into_iter().take_while(|path| *path != used);
    let OutOfSight { path, remedy } = earlier
        .find_map(|path| out_of_sight(&path, view, host).filter(|at| is_executable(&at.path)))?;
    let (used, path) = (text::quote(used), text::quote(path));
    Some(format!("{used} runs in place of {path}, which is out of sight; {remedy}"))
}

/// The error for a command that could not be started in a sandbox that was made.
pub(crate) fn not_run(program: &Program, view: &View, host: &Host) -> Error {
    let (name, visible) = (&program.name, visible(program, view, host));
    let missing = |problem: &str, paths: &[PathBuf]| {
        let error = Error::about(Code::CommandNotFound, name, problem);
        match paths.iter().find_map(|path| out_of_sight(path, view, host)) {
            Some(OutOfSight { path, remedy }) => {
                error.with_hint(format!("{} is out of sight; {remedy}", text::quote(path)))
            }
            None => error,
        }
    };
    let unusable = |problem| Error::about(Code::CommandNotExecutable, name, problem);
    let Some((_, file)) = visible.iter().find(|(_, file)| is_executable(file)) else {
        return match visible.is_empty() {
            true => missing("was not found in the sandbox", &program.candidates()),
            false => unusable("is not an executable file"),
        };
    };
    let is_absent = |path: &PathBuf| !view.shows(&view.resolve(&host.workdir().join(path)));
    match interpreter_of(file).filter(is_absent) {
        Some(path) => {
            let problem = format!("needs {}, which the sandbox does not have", text::quote(&path));
            missing(&problem, &[path])
        }
        None => unusable("cannot be executed in the sandbox"),
    }
}

fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    std::fs::File::open(script).ok()?.take(MAX_SHEBANG_BYTES).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let word = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty())?;
    Some(OsStr::from_bytes(word).into())
}
