//! Starts bubblewrap, and tells its own failures from the command's.
//!
//! Bubblewrap exits 1 when it fails, as a command may, and it shares the command's stderr.
//! But it reports an exit code only for a command that it has started. If it reports none,
//! it is run again with a command that cannot start, and then all that it prints is its own.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, iter};

use super::RESET_HINT;
use super::hints::is_executable;
use super::program::{self, Program};
use super::supervise::supervise;
use super::view::{Access, Mount, View};
use crate::base::{Code, Context, Control, Error, Result, text};
use crate::sys::signal::Relay;
use crate::sys::{self, Dir, Job, MemoryFile, process};

/// Files that a command makes get the same modes whoever runs it.
const UMASK: u32 = 0o022;

const ISOLATION: [&str; 8] = [
    "--unshare-pid",
    "--unshare-ipc",
    "--unshare-uts",
    "--unshare-cgroup-try",
    "--new-session",
    "--die-with-parent",
    // Root could otherwise unmount a mask.
    "--cap-drop",
    "ALL",
];

const WITHOUT_A_SANDBOX: &str = "make the workspace with `stillframe restore --copy-mounts SNAPSHOT DIR`, and run the command there";

pub(crate) struct Bubblewrap(PathBuf);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Network {
    Shared,
    Private,
}

#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    pub(crate) view: &'a View,
    pub(crate) home: &'a Path,
    pub(crate) workdir: &'a Path,
    pub(crate) network: Network,
    /// The workspace, whose lock must last as long as any process of the command.
    pub(crate) locked: &'a Dir,
    pub(crate) control: &'a Control,
}

pub(crate) enum Outcome {
    /// The command ran, and this is its status as a shell gives it.
    Ended(u8),
    /// The sandbox was made, but the command could not be started in it.
    CannotExecute,
    /// The sandbox can be made only without its overlays, for this reason.
    NoOverlay(String),
}

impl Bubblewrap {
    /// A relative entry of `PATH` is passed over, since it could lead into a workspace.
    pub(crate) fn find() -> Result<Self> {
        let mut candidates = Program::new("bwrap".into()).candidates().into_iter();
        let found = candidates.find(|path| path.is_absolute() && is_executable(path));
        found.map(Self).ok_or_else(|| {
            Error::new(Code::CannotConfine, "exec needs bubblewrap, and there is no bwrap on PATH")
                .with_hint(format!("install bubblewrap; or {WITHOUT_A_SANDBOX}"))
        })
    }

    pub(crate) fn has_overlays(&self, control: &Control) -> Result<bool> {
        let help = sys::program::run(Command::new(&self.0).arg("--help"), |_| Ok(()), control);
        control.check()?;
        Ok(String::from_utf8_lossy(&help.cannot("run", &self.0)?.stdout).contains("--overlay-src"))
    }

    pub(crate) fn run(&self, launch: &Launch, program: &Program) -> Result<Outcome> {
        if let Some(status) = self.start(launch, program)? {
            return Ok(Outcome::Ended(status));
        }
        let Some(failure) = self.failure_of(launch)? else { return Ok(Outcome::CannotExecute) };
        let has_overlay = launch.view.mounts().any(|(_, at)| matches!(at, Mount::Overlay { .. }));
        let view = &launch.view.without_overlays();
        if has_overlay && self.failure_of(&Launch { view, ..*launch })?.is_none() {
            return Ok(Outcome::NoOverlay(format!("the overlay was refused ({failure})")));
        }
        // The last command may have taken its own right to enter the workspace.
        let hint = match failure.contains("chdir") {
            true => RESET_HINT.to_owned(),
            false => format!("where a container forbids namespaces, {WITHOUT_A_SANDBOX}"),
        };
        let message = format!("cannot make the sandbox: {failure}");
        Err(Error::new(Code::CannotConfine, message).with_hint(hint))
    }

    /// What bubblewrap says if it cannot make this sandbox.
    fn failure_of(&self, launch: &Launch) -> Result<Option<String>> {
        let output = MemoryFile::new(b"").cannot("run", &self.0)?;
        let mut directory = Program::new("/".into());
        directory.stderr = Some(output.rewound().cannot("run", &self.0)?.into());
        self.start(launch, &directory)?;
        let said = contents(&output).cannot("run", &self.0)?;
        Ok((!said.contains("execvp /:")).then(|| match said.trim() {
            "" => "bwrap failed without a message".to_owned(),
            said => text::one_line(said.as_bytes()),
        }))
    }

    /// Returns `None` if the program was not started.
    fn start(&self, launch: &Launch, program: &Program) -> Result<Option<u8>> {
        let (options, mut relay) = (options(launch, program)?, Relay::new());
        launch.control.check()?;
        let mut run = || -> io::Result<_> {
            // In a file, the options can be many, and `/proc` does not show them to the command.
            let (options, report) = (MemoryFile::new(&options)?.rewound()?, MemoryFile::new(b"")?);
            let report_to = report.rewound()?;
            let passed = [options.as_raw_fd(), report_to.as_raw_fd()];
            let mut command = Command::new(&self.0);
            command.args(["--args", &passed[0].to_string()]);
            command.args(["--json-status-fd", &passed[1].to_string(), "--"]);
            command.arg(&program.name).args(&program.arguments).current_dir("/");
            // Not `--clearenv`: the sandbox can read bubblewrap's own environment in `/proc`.
            if !program.inherits_variables {
                command.env_clear();
            }
            for (name, _) in env::vars_os().filter(|(name, _)| program::is_withheld(name)) {
                command.env_remove(name);
            }
            command.stdin(stream(&program.stdin)?);
            command.stdout(stream(&program.stdout)?).stderr(stream(&program.stderr)?);
            let job = Job::start_detached(command, UMASK, passed.into(), launch.locked)?;
            let ending = supervise(job, &mut relay, launch.control)?;
            Ok((ending, exit_code_in(&contents(&report)?)))
        };
        let (ending, status) = run().cannot("run", &self.0)?;
        if status.is_none() {
            launch.control.check()?;
            if ending.code().is_none() {
                return Err(Error::new(Code::Io, format!("bubblewrap was killed ({ending})")));
            }
        }
        Ok(status)
    }
}

fn stream(given: &Option<OwnedFd>) -> io::Result<Stdio> {
    given.as_ref().map_or(Ok(Stdio::inherit()), |given| Ok(given.try_clone()?.into()))
}

fn contents(file: &MemoryFile) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewound()?.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The report is a JSON object on each line.
fn exit_code_in(report: &str) -> Option<u8> {
    report.lines().find_map(|line| {
        let object: serde_json::Value = serde_json::from_str(line).ok()?;
        object.get("exit-code")?.as_u64()?.try_into().ok()
    })
}

/// Bubblewrap's options, each ended by a NUL.
fn options(launch: &Launch, program: &Program) -> Result<Vec<u8>> {
    let mut words: Vec<OsString> = ISOLATION.map(OsString::from).into();
    let mut add = |option: &str, values: &[&dyn AsRef<OsStr>]| {
        words.extend(iter::once(option.into()).chain(values.iter().map(|v| v.as_ref().to_owned())));
    };
    // Bubblewrap does this by itself for other users, but root in a container needs it too.
    if process::user() == 0 && !process::can_mount() {
        add("--unshare-user", &[]);
    }
    if launch.network == Network::Private {
        add("--unshare-net", &[]);
    }
    for (at, mount) in launch.view.mounts() {
        match mount {
            Mount::Bind { source, access: Access::ReadOnly } => add("--ro-bind", &[source, &at]),
            Mount::Bind { source, access: Access::Writable } => add("--bind", &[source, &at]),
            Mount::Overlay { lower, upper, work } => {
                add("--overlay-src", &[lower]);
                add("--overlay", &[upper, work, &at]);
            }
            Mount::Tmpfs(_) => add("--tmpfs", &[&at]),
            // A plain bind allows no devices, so opening this one is denied.
            Mount::Unreadable => add("--ro-bind", &[&"/dev/null", &at]),
            Mount::Link(text) => add("--symlink", &[text, &at]),
            Mount::Proc => {
                add("--proc", &[&at]);
                // Root needs no capability to change the kernel's settings through these.
                for name in ["sys", "sysrq-trigger"] {
                    add("--ro-bind-try", &[&at.join(name), &at.join(name)]);
                }
            }
            Mount::Dev => add("--dev", &[&at]),
        }
    }
    // These come last, since mount points had to be made in them.
    let sealed = launch.view.mounts().filter(|(_, at)| **at == Mount::Tmpfs(Access::ReadOnly));
    sealed.for_each(|(at, _)| add("--remount-ro", &[&at]));
    if !launch.view.has(Path::new("/")) {
        add("--remount-ro", &[&"/"]);
    }
    add("--chdir", &[&launch.workdir]);
    add("--setenv", &[&"HOME", &launch.home]);
    program.variables.iter().for_each(|(name, value)| add("--setenv", &[name, value]));

    // A NUL would end its word early, and what follows would be read as options.
    if let Some(word) = words.iter().find(|word| word.as_bytes().contains(&0)) {
        return Err(Error::about(Code::Usage, word, "holds a NUL"));
    }
    Ok(words.iter().flat_map(|word| word.as_bytes().iter().copied().chain([0])).collect())
}
