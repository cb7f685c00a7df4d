//! The variables that a command gets. Ours may hold tokens, so it gets only those listed.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_glob::wildmatch;

use super::SandboxOptions;
use crate::base::Control;
use crate::git::{Git, records, split_at_byte};

pub(super) type Variables = BTreeMap<OsString, OsString>;

const USUAL: [&str; 7] = ["PATH", "USER", "LOGNAME", "TERM", "LANG", "LC_*", "TZ"];

/// These name places that the sandbox lacks, so a program would fail there rather than use
/// its private home or `/tmp`. A glob does not pass them, but their own name does.
const PLACES: [&str; 9] = [
    "STILLFRAME_*",
    "XDG_*_HOME",
    "XDG_RUNTIME_DIR",
    "HOME",
    "PWD",
    "OLDPWD",
    "TEMP",
    "TMP",
    "TMPDIR",
];

/// Where `execvp` looks if `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// All but `HOME`, unless the caller has set that.
pub(super) fn variables(options: &SandboxOptions, control: &Control) -> Variables {
    match options.has_usual_variables {
        true => with_given(git_identity(control), &USUAL, options),
        false => given(options),
    }
}

/// A built task fixes all the usual variables but `TERM`.
pub(super) fn of_task(fixed: Variables, options: &SandboxOptions) -> Variables {
    with_given(fixed, if options.has_usual_variables { &["TERM"] } else { &[] }, options)
}

/// What the caller has asked for, and nothing else.
pub(super) fn given(options: &SandboxOptions) -> Variables {
    with_given(Variables::new(), &[], options)
}

/// Adds our variables that are `usual` or asked for, and those that the caller has set.
fn with_given(mut variables: Variables, usual: &[&str], options: &SandboxOptions) -> Variables {
    let is_passed = |name: &OsStr| {
        let matches = |glob: &OsStr| {
            wildmatch(glob.as_bytes().into(), name.as_bytes().into(), wildmatch::Mode::empty())
        };
        let is_among = |globs: &[&str]| globs.iter().any(|glob| matches(glob.as_ref()));
        let mut asked = options.passed_variables.iter();
        is_among(usual) || asked.any(|glob| glob == name || (matches(glob) && !is_among(&PLACES)))
    };
    variables.extend(env::vars_os().filter(|(name, _)| is_passed(name)));
    variables.extend(options.variables.clone());
    variables
}

/// The folders that `execvp` searches under this value of `PATH`.
pub(super) fn search_path(path: Option<&OsString>) -> Vec<PathBuf> {
    env::split_paths(path.map_or(DEFAULT_PATH.as_ref(), OsString::as_os_str)).collect()
}

/// The identity under which the user commits, or a made-up one. The user's config file is
/// not shown, since it may hold credentials.
fn git_identity(control: &Control) -> Variables {
    let query = ["config", "-z", "--get-regexp", r"^(user|author|committer)\.(name|email)$"];
    let answer = Git::new(Path::new("/"), control).ask(&query).unwrap_or_default();
    let config: BTreeMap<_, _> =
        records(&answer).filter_map(|row| split_at_byte(row, b'\n')).collect();
    let configured =
        |key: String| config.get(key.as_bytes()).map(|value| OsStr::from_bytes(value).to_owned());
    let mut identity = Variables::new();
    for role in ["author", "committer"] {
        for (field, fallback) in [("name", "stillframe"), ("email", "stillframe@localhost")] {
            let name = format!("GIT_{role}_{field}").to_uppercase();
            let sources = [
                env::var_os(&name),
                configured(format!("{role}.{field}")),
                configured(format!("user.{field}")),
            ];
            let value = sources.into_iter().flatten().find(|value| !value.is_empty());
            identity.insert(name.into(), value.unwrap_or_else(|| fallback.into()));
        }
    }
    identity
}
