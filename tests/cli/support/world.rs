//! A temporary folder with its own home, in which commands run.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

use super::{Mounted, chmod, is_root, write};

const NOBODY: u32 = 65534;

/// Arguments of mixed types: `args!["verify", path]`.
macro_rules! args {
    ($($argument:expr),* $(,)?) => { [$(std::ffi::OsString::from(&$argument)),*] };
}
pub(crate) use args;

/// Stands for the binary, and runs each `exec` in a sandbox that `start` has made for it.
const JOINING: &str = r#"#!/bin/bash
real=${0%/*}/real; own=() shared=() json=()
[ "$1" = exec ] || [ "$1 $2" = "--json exec" ] || exec "$real" "$@"
while [ "$1" != -- ]; do
    case $1 in
        exec) ;;
        --json) json=(--json) ;;
        --reset) reset=--reset ;;
        -q) own+=(-q) ;;
        --timeout | --kill-after | --cwd) own+=("$1" "$2"); shift ;;
        --store) store=(--store "$2"); shared+=("$1" "$2"); shift ;;
        *) shared+=("$1") ;;
    esac
    shift
done
started=$("$real" start -q "${json[@]}" "${shared[@]}" $reset --while $$) || { echo "$started"; exit 125; }
"$real" exec "${json[@]}" "${shared[@]}" "${own[@]}" --must-join "$@"
status=$?
"$real" stop -q "${store[@]}" "${shared[1]}" && exit $status
"#;

thread_local! {
    /// Otherwise another test's child would hold our files open for writing from
    /// its fork to its exec, and a capture would rightly call them busy.
    static OWN_DESCRIPTORS: () = {
        // Deprecated since descriptors cannot then pass between tests, and none do.
        #[allow(deprecated)]
        let _ = rustix::thread::unshare(rustix::thread::UnshareFlags::FILES);
    };
}

pub struct World {
    root: PathBuf,
    /// Set if commands drop to another user.
    user: Option<u32>,
    /// Whether each `exec` joins a running sandbox.
    is_joining: bool,
    /// Set if this world is on a volume of its own, with the world that holds its image.
    volume: Option<(Mounted, Box<World>)>,
}

impl World {
    /// Beside the build, which is on a real disk more often than `/tmp` is.
    pub fn new() -> Self {
        Self::under(Path::new(env!("CARGO_TARGET_TMPDIR")))
    }

    /// A world where stamps are proof, and which can hold an overlay's upper layer. In a
    /// container the build is on an overlay itself, so this takes a volume of its own.
    pub fn stamping() -> Option<Self> {
        Self::stamping_under(Path::new(env!("CARGO_TARGET_TMPDIR")))
    }

    /// Both [`Self::stamping`] and [`Self::unprivileged`].
    pub fn stamping_unprivileged() -> Option<Self> {
        Self::stamping_under(Path::new("/var/tmp")).map(Self::without_privilege)
    }

    pub fn stamping_under(parent: &Path) -> Option<Self> {
        let outer = Self::under(parent);
        let kind = outer.command("stat").args(["--file-system", "--format=%T", "."]).succeeds();
        if ["ext2/ext3", "xfs", "btrfs"].contains(&kind.trim()) {
            return Some(outer);
        }
        let mounted = Mounted::image(&outer, "volume", 512, "mkfs.ext4 -q -I 256")?;
        let mut world = Self::under(&mounted.0);
        world.volume = Some((mounted, Box::new(outer)));
        Some(world)
    }

    pub fn under(parent: &Path) -> Self {
        OWN_DESCRIPTORS.with(|()| ());
        let root = tempfile::tempdir_in(parent).unwrap().keep().canonicalize().unwrap();
        chmod(&root, 0o755);
        for folder in ["home", "src"] {
            fs::create_dir(root.join(folder)).unwrap();
        }
        // The tests of a lone command are compiled a second time, in modules of this name.
        let is_joining =
            std::thread::current().name().is_some_and(|test| test.contains("::joined::"));
        if is_joining {
            write(&root.join("joining"), JOINING);
            chmod(&root.join("joining"), 0o755);
            super::symlink(env!("CARGO_BIN_EXE_stillframe"), &root.join("real"));
        }
        Self { root, user: None, is_joining, volume: None }
    }

    /// A world whose commands do not run as root, and own all its files when they start.
    pub fn unprivileged() -> Self {
        Self::under(Path::new("/var/tmp")).without_privilege()
    }

    fn without_privilege(mut self) -> Self {
        if is_root() {
            // The build may be in a folder that only root can enter. `cp` holds
            // the copy open for writing, so that no fork of ours does.
            Command::new("cp")
                .arg(env!("CARGO_BIN_EXE_stillframe"))
                .arg(self.path("stillframe"))
                .succeeds();
            self.user = Some(NOBODY);
            if self.is_joining {
                fs::rename(self.path("stillframe"), self.path("real")).unwrap();
            }
        }
        self
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// Writes a file, and its parents.
    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        write(&self.path(&relative), content);
        self.path(relative)
    }

    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Fills `src` with one entry of each kind.
    pub fn with_sample(self) -> Self {
        self.write("src/data.txt", "hello");
        chmod(&self.write("src/bin/run", "#!/bin/sh\necho hi\n"), 0o755);
        chmod(&self.path("src/data.txt"), 0o644);
        chmod(&self.path("src/bin"), 0o755);
        super::symlink("bin/run", &self.path("src/latest"));
        self
    }

    pub fn binary(&self) -> PathBuf {
        match self.user {
            _ if self.is_joining => self.path("joining"),
            Some(_) => self.path("stillframe"),
            None => env!("CARGO_BIN_EXE_stillframe").into(),
        }
    }

    /// Any program, run in this world with nothing of the real environment but `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.path("home")).env("STILLFRAME", self.binary());
        command
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CEILING_DIRECTORIES", self.root.parent().unwrap());
        // Otherwise a commit leaves a process behind, which changes `.git` while the test goes on.
        command.envs([
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "maintenance.auto"),
            ("GIT_CONFIG_VALUE_0", "false"),
        ]);
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "test")
                .env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
        }
        if let Some(user) = self.user {
            // A sandbox that is ending may remove files meanwhile, so this can fail.
            let _ = Command::new("chown")
                .arg("-hR")
                .arg(format!("{user}:{user}"))
                .arg(&self.root)
                .output();
            command.uid(user).gid(user);
        }
        command
    }

    pub fn stillframe(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = self.command(self.binary());
        command.args(arguments);
        command
    }

    /// Runs stillframe with `--json` and the words of `line`.
    pub fn run(&self, line: &str) -> Outcome {
        self.run_args(line.split_whitespace())
    }

    pub fn run_args(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Outcome {
        self.stillframe(["--json"]).args(arguments).outcome()
    }

    /// Runs a script that must succeed, and gives its stdout. `$STILLFRAME` is the binary.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        // With a whole path, `Command` need not fork this large process to search `PATH`.
        self.command("/bin/bash").args(["-euo", "pipefail", "-c", script]).succeeds()
    }

    /// Captures `src` to `snap`.
    #[track_caller]
    pub fn capture(&self) -> Value {
        self.run("capture src -o snap --no-sync").ok()
    }

    /// The paths in a snapshot's manifest, in its order.
    pub fn manifest_paths(&self, snapshot: impl AsRef<Path>) -> Vec<String> {
        let entries = self.manifest(snapshot)["entries"].as_array().unwrap().clone();
        entries.iter().map(|entry| entry["path"].as_str().unwrap().to_owned()).collect()
    }

    pub fn manifest(&self, snapshot: impl AsRef<Path>) -> Value {
        serde_json::from_str(&self.read(snapshot.as_ref().join("manifest.json"))).unwrap()
    }

    /// Asserts that there is nothing at `out`, and no staging anywhere.
    #[track_caller]
    pub fn assert_nothing_at(&self, out: &str) {
        assert!(self.path(out).symlink_metadata().is_err(), "{out} exists");
        self.assert_no_staging();
    }

    #[track_caller]
    pub fn assert_no_staging(&self) {
        let found =
            Command::new("find").arg(&self.root).args(["-name", ".stillframe-*"]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&found.stdout), "");
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if fs::remove_dir_all(&self.root).is_err() {
            let _ = Command::new("chmod").args(["-R", "u+rwx"]).arg(&self.root).output();
            let _ = Command::new("rm").arg("-rf").arg(&self.root).output();
        }
    }
}

/// Ways to finish a command.
pub trait Run {
    /// Gives the stdout of a command that must succeed.
    fn succeeds(&mut self) -> String;

    /// For stillframe with `--json`.
    fn outcome(&mut self) -> Outcome;
}

impl Run for Command {
    #[track_caller]
    fn succeeds(&mut self) -> String {
        let output = self.output().unwrap();
        let (stdout, stderr) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(
            output.status.success(),
            "{:?}: {}\n{stdout}{stderr}",
            self.get_args(),
            output.status
        );
        stdout.into_owned()
    }

    fn outcome(&mut self) -> Outcome {
        self.output().unwrap().into()
    }
}

/// How a run with `--json` ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub json: Value,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let json = serde_json::from_slice(&output.stdout);
        let json = json.unwrap_or_else(|_| panic!("stdout is not one JSON object: {output:?}"));
        assert!(!output.stderr.windows(8).any(|word| word == b"panicked"), "{output:?}");
        Self { status: output.status.code(), json }
    }
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.status == Some(0) && self.json["ok"] == true, "{self:#?}");
        self.json
    }

    #[track_caller]
    pub fn fails(self, status: i32, code: &str) -> Self {
        assert!(
            self.status == Some(status)
                && self.json["ok"] == false
                && self.json["error"]["code"] == code,
            "{self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn naming(self, paths: &[&str]) -> Self {
        assert_eq!(self.json["error"]["paths"], serde_json::json!(paths), "{self:#?}");
        self
    }

    /// Asserts that the message or the hint holds `words`.
    #[track_caller]
    pub fn saying(self, words: &str) -> Self {
        let says =
            |key: &str| self.json["error"][key].as_str().is_some_and(|text| text.contains(words));
        assert!(says("message") || says("hint"), "no {words:?} in {self:#?}");
        self
    }

    /// Each difference as `modified a content,size`.
    pub fn differences(&self) -> Vec<String> {
        let line = |found: &Value| {
            let fields: Vec<_> =
                found["fields"].as_array().unwrap().iter().map(|f| f.as_str().unwrap()).collect();
            let (change, path) =
                (found["change"].as_str().unwrap(), found["path"].as_str().unwrap());
            format!("{change} {path} {}", fields.join(",")).trim_end().to_owned()
        };
        self.json["differences"].as_array().map_or(Vec::new(), |all| all.iter().map(line).collect())
    }
}
