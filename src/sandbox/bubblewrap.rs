//! Starts bubblewrap, and tells its own failures from the command's.
//!
//! Bubblewrap exits 1 when it fails, as a command may, and it shares the command's stderr.
//! But it reports an exit code only for a command that it has started. If it reports none,
//! it is run again with a command that cannot start, and then all that it prints is its own.

use std::env;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use serde::Deserialize;

use super::arguments::Options;
use super::hints::{self, is_executable};
use super::ports::PortRelay;
use super::supervise::{Supervised, await_input, supervise};
use super::{Host, Mount, Program, RESET_HINT, View, environment};
use crate::base::{Code, Context, Control, Error, Result, text};
use crate::sys::procfs::{self, Pid};
use crate::sys::signal::Relay;
use crate::sys::{self, Dir, Job, MemoryFile};

/// Files that a command makes get the same modes whoever runs it.
pub(super) const UMASK: u32 = 0o022;

const WITHOUT_A_SANDBOX: &str = "make the workspace with `stillframe restore --copy-mounts SNAPSHOT DIR`, and run the command there";

const APPARMOR: &str = "on Ubuntu, AppArmor denies bubblewrap its user namespace: install apparmor-profiles, link /usr/share/apparmor/extra-profiles/bwrap-userns-restrict into /etc/apparmor.d, and load it with `apparmor_parser -r`";

pub(crate) struct Bubblewrap {
    pub(super) path: PathBuf,
    has_overlays: OnceLock<bool>,
}

#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    pub(crate) view: &'a View,
    pub(crate) host: &'a Host,
    /// The workspace, whose lock must last as long as any process of the command.
    pub(crate) locked: &'a Dir,
    pub(crate) control: &'a Control,
}

pub(crate) enum Ended {
    /// The command ran, and this is its status as a shell gives it.
    Exited(u8),
    TimedOut,
    /// The sandbox was made, but the command could not be started in it.
    NotStarted,
    NoOverlay(NoOverlay),
}

/// The sandbox can be made only without its overlay, for this reason.
pub(crate) struct NoOverlay(pub(crate) String);

impl Bubblewrap {
    /// A relative entry of `PATH` is passed over, since it could lead into a workspace.
    pub(crate) fn find() -> Result<Self> {
        let folders = environment::search_path(env::var_os("PATH").as_ref());
        let mut candidates = folders.iter().map(|folder| folder.join("bwrap"));
        let found = candidates.find(|path| path.is_absolute() && is_executable(path));
        found.map(|path| Self { path, has_overlays: OnceLock::new() }).ok_or_else(|| {
            Error::new(Code::CannotConfine, "exec needs bubblewrap, and there is no bwrap on PATH")
                .with_hint(format!("install bubblewrap; or {WITHOUT_A_SANDBOX}"))
        })
    }

    pub(crate) fn has_overlays(&self, control: &Control) -> Result<bool> {
        if let Some(known) = self.has_overlays.get() {
            return Ok(*known);
        }
        let help = sys::program::run(Command::new(&self.path).arg("--help"), |_| Ok(()), control);
        control.check()?;
        let help = help.cannot("run", &self.path)?.stdout;
        Ok(*self
            .has_overlays
            .get_or_init(|| String::from_utf8_lossy(&help).contains("--overlay-src")))
    }

    pub(crate) fn run(&self, launch: &Launch, program: &Program) -> Result<Ended> {
        if let Some(ended) = self.start(launch, program)? {
            return Ok(ended);
        }
        Ok(self
            .try_out(launch, program.cwd.as_deref())?
            .map_or(Ended::NotStarted, Ended::NoOverlay))
    }

    /// Makes the sandbox without running anything in it.
    pub(crate) fn try_out(&self, launch: &Launch, cwd: Option<&Path>) -> Result<Option<NoOverlay>> {
        let Some(failure) = self.failure_of(launch, cwd.map(Path::to_owned))? else {
            return Ok(None);
        };
        if failure.contains("chdir") {
            return Err(match cwd {
                Some(cwd) if self.failure_of(launch, None)?.is_none() => hints::no_cwd(cwd),
                // The last command has taken its own right to enter the workspace.
                _ => cannot_confine(&failure).with_hint(RESET_HINT),
            });
        }
        let has_overlay = launch.view.mounts().any(|(_, at)| matches!(at, Mount::Overlay { .. }));
        let view = &launch.view.without_overlays();
        if has_overlay && self.failure_of(&Launch { view, ..*launch }, None)?.is_none() {
            return Ok(Some(NoOverlay(format!("the overlay was refused ({failure})"))));
        }
        Err(cannot_confine(&failure))
    }

    /// What bubblewrap says if it cannot make this sandbox.
    fn failure_of(&self, launch: &Launch, cwd: Option<PathBuf>) -> Result<Option<String>> {
        let output = MemoryFile::new(b"").cannot("run", &self.path)?;
        let stderr = Some(output.rewound().cannot("run", &self.path)?.into());
        let directory = Program { cwd, stderr, ..Program::new("/".into()) };
        self.start(launch, &directory)?;
        let said = contents(&output).cannot("run", &self.path)?;
        Ok((!said.contains("execvp /:")).then(|| match said.trim() {
            "" => "bwrap failed without a message".to_owned(),
            said => text::one_line(said.as_bytes()),
        }))
    }

    /// Returns `None` if the program was not started.
    fn start(&self, launch: &Launch, program: &Program) -> Result<Option<Ended>> {
        let mut relay = Relay::new();
        let mut options = Options::new(launch, program).cannot("run", &self.path)?;
        options.add_variables(&launch.host.variables);
        // A NUL would end its word early, and what follows would be read as options.
        if let Some(word) = options.words.iter().find(|word| word.as_bytes().contains(&0)) {
            return Err(Error::about(Code::Usage, word, "holds a NUL"));
        }
        let report = MemoryFile::new(b"").cannot("run", &self.path)?;
        options.add_descriptor("--json-status-fd", report.rewound().cannot("run", &self.path)?);
        launch.control.check()?;
        let (job, _ports) = match launch.host.ports.is_empty() {
            true => (self.spawn(options, program, launch.locked)?, None),
            false => self.spawn_with_ports(options, program, launch)?,
        };
        let ending =
            match supervise(job, program, &mut relay, launch.control).cannot("run", &self.path)? {
                Supervised::TimedOut => return Ok(Some(Ended::TimedOut)),
                Supervised::Ended(ending) => ending,
            };
        let status = exit_code_in(&contents(&report).cannot("run", &self.path)?);
        if status.is_none() {
            launch.control.check()?;
            if ending.code().is_none() {
                return Err(Error::new(Code::Io, format!("bubblewrap was killed ({ending})")));
            }
        }
        Ok(status.map(Ended::Exited))
    }

    /// Bubblewrap holds the command back until the ports answer.
    fn spawn_with_ports(
        &self,
        mut options: Options,
        program: &Program,
        launch: &Launch,
    ) -> Result<(Job, Option<PortRelay>)> {
        let (held_back, release) = io::pipe().cannot("run", &self.path)?;
        options.add_descriptor("--block-fd", held_back);
        let (job, first) = self.spawn_and_find(options, program, launch)?;
        let ports = first.and_then(|first| match PortRelay::start(first, &launch.host.ports) {
            // Bubblewrap has failed, and will say why.
            Err(_) if !procfs::is_running(first) => None,
            started => Some(started),
        });
        // After an error the job goes first, so the command never starts.
        let ports = ports.transpose()?;
        drop(release);
        Ok((job, ports))
    }

    /// Also returns the first process in the sandbox, unless bubblewrap fails before it has one.
    pub(super) fn spawn_and_find(
        &self,
        mut options: Options,
        program: &Program,
        launch: &Launch,
    ) -> Result<(Job, Option<Pid>)> {
        #[derive(Deserialize)]
        struct Info {
            #[serde(rename = "child-pid")]
            first: Pid,
        }
        let (info, writer) = io::pipe().cannot("run", &self.path)?;
        options.add_descriptor("--info-fd", writer);
        let job = self.spawn(options, program, launch.locked)?;
        // This reads to the end, since bubblewrap fails if it cannot write all that it has to say.
        let mut json = Vec::new();
        let mut piece = [0; 512];
        while await_input(&info, &job, launch.control)?
            && let Ok(count @ 1..) = (&info).read(&mut piece)
        {
            json.extend(&piece[..count]);
        }
        Ok((job, serde_json::from_slice::<Info>(&json).ok().map(|info| info.first)))
    }

    fn spawn(&self, options: Options, program: &Program, locked: &Dir) -> Result<Job> {
        self.try_spawn(options, program, locked).cannot("run", &self.path)
    }

    fn try_spawn(&self, mut options: Options, program: &Program, locked: &Dir) -> io::Result<Job> {
        // `/proc` would show the command bubblewrap's environment and its arguments. So the
        // first is empty, and the options are in a file.
        let words = options.words.iter().flat_map(|word| word.as_bytes().iter().chain(&[0]));
        let descriptor = options.pass(&words.copied().collect::<Vec<_>>())?;
        let mut command = Command::new(&self.path);
        command.env_clear().current_dir("/");
        command.args(["--args", &descriptor, "--"]);
        command.args(options.command_line(program));
        command.stdin(stream(&program.stdin)?);
        command.stdout(stream(&program.stdout)?);
        command.stderr(stream(&program.stderr)?);
        let passed = options.files.iter().map(AsRawFd::as_raw_fd).collect();
        Job::start_detached(command, UMASK, passed, locked)
    }
}

pub(super) fn cannot_confine(failure: &str) -> Error {
    let is_apparmor =
        ["uid map: Permission denied", "RTM_NEWADDR"].iter().any(|sign| failure.contains(sign));
    let hint = match failure {
        _ if is_apparmor => APPARMOR.to_owned(),
        _ if failure.contains("Unknown option") => "install bubblewrap 0.5 or later".to_owned(),
        _ => format!("where a container forbids namespaces, {WITHOUT_A_SANDBOX}"),
    };
    Error::new(Code::CannotConfine, format!("cannot make the sandbox: {failure}")).with_hint(hint)
}

fn stream(given: &Option<OwnedFd>) -> io::Result<Stdio> {
    given.as_ref().map_or(Ok(Stdio::inherit()), |given| Ok(given.try_clone()?.into()))
}

pub(super) fn contents(file: &MemoryFile) -> io::Result<String> {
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
