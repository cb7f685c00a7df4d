//! Turns a view and a program into bubblewrap's arguments.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::environment::Variables;
use super::task::{self, Account};
use super::{Access, Launch, Mount, Network, Program};
use crate::sys::{MemoryFile, process};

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

/// Bubblewrap refuses more arguments than this, the command's included.
const MAX_ARGUMENTS: usize = 8900;
/// Linux takes no longer argument than 128 KiB.
const MAX_CHUNK_BYTES: usize = 100 << 10;

/// Bubblewrap's options, and the files that they name by descriptor.
pub(super) struct Options {
    pub(super) words: Vec<OsString>,
    pub(super) files: Vec<File>,
}

impl Options {
    /// The program gets no variable yet.
    pub(super) fn new(launch: &Launch, program: &Program) -> io::Result<Self> {
        let mut options = Self { words: ISOLATION.map(OsString::from).into(), files: Vec::new() };
        options.add_user(launch.host.account);
        if let Some(filter) = launch.host.seccomp_filter() {
            let descriptor = options.pass(&filter)?;
            options.add("--seccomp", &[&descriptor]);
        }
        if launch.host.network == Network::Private {
            options.add("--unshare-net", &[]);
        }
        launch.view.mounts().try_for_each(|(at, mount)| options.add_mount(at, mount))?;
        // These come last, since mount points had to be made in them.
        for (at, _) in launch.view.mounts().filter(|(_, mount)| **mount == Mount::Mask) {
            options.add("--remount-ro", &[&at]);
        }
        if !launch.view.has(Path::new("/")) {
            options.add("--remount-ro", &[&"/"]);
        }
        options.add("--chdir", &[&launch.host.start_of(program.cwd.as_deref())]);
        Ok(options)
    }

    /// Set this way, a variable such as `LD_PRELOAD` has no effect on bubblewrap itself.
    pub(super) fn add_variables(&mut self, variables: &Variables) {
        variables.iter().for_each(|(name, value)| self.add("--setenv", &[name, value]));
    }

    /// Adds an option whose value is a descriptor.
    pub(super) fn add_descriptor(&mut self, option: &str, descriptor: impl Into<OwnedFd>) {
        let file = File::from(descriptor.into());
        self.add(option, &[&file.as_raw_fd().to_string()]);
        self.files.push(file);
    }

    pub(super) fn add(&mut self, option: &str, values: &[&dyn AsRef<OsStr>]) {
        self.words.push(option.into());
        self.words.extend(values.iter().map(|value| value.as_ref().to_owned()));
    }

    /// Returns the number of a descriptor from which bubblewrap can read `bytes`.
    pub(super) fn pass(&mut self, bytes: &[u8]) -> io::Result<String> {
        let file = MemoryFile::new(bytes)?.rewound()?;
        let number = file.as_raw_fd().to_string();
        self.files.push(file);
        Ok(number)
    }

    fn add_user(&mut self, account: Option<Account>) {
        match account {
            Some(account) => {
                let id = account.id.to_string();
                self.add("--unshare-user", &[&"--uid", &id, &"--gid", &id]);
                self.add("--hostname", &[&task::HOST_NAME]);
            }
            None if process::user() != 0 || process::can_mount() => {}
            // Bubblewrap does this by itself for other users, but root in a container needs it too.
            None => self.add("--unshare-user", &[]),
        }
    }

    fn add_mount(&mut self, at: &Path, mount: &Mount) -> io::Result<()> {
        match mount {
            Mount::Bind { source, access: Access::ReadOnly } => {
                self.add("--ro-bind", &[source, &at])
            }
            Mount::Bind { source, access: Access::Writable } => self.add("--bind", &[source, &at]),
            Mount::Device(source) => self.add("--dev-bind", &[source, &at]),
            Mount::Overlay { lower, upper, work } => {
                self.add("--overlay-src", &[lower]);
                self.add("--overlay", &[upper, work, &at]);
            }
            Mount::Private | Mount::Mask => self.add("--tmpfs", &[&at]),
            Mount::Temporary => self.add("--perms", &[&"1777", &"--tmpfs", &at]),
            // A plain bind allows no devices, so opening this one is denied.
            Mount::Unreadable => self.add("--ro-bind", &[&"/dev/null", &at]),
            Mount::Text(text) => {
                let descriptor = self.pass(text.as_bytes())?;
                self.add("--perms", &[&"0644", &"--ro-bind-data", &descriptor, &at]);
            }
            Mount::Link(text) => self.add("--symlink", &[text, &at]),
            Mount::Proc => {
                self.add("--proc", &[&at]);
                // Root needs no capability to change the kernel's settings through these. For
                // other users they stay uncovered, or no inner sandbox could mount `/proc`.
                for name in ["sys", "sysrq-trigger"].iter().filter(|_| process::user() == 0) {
                    self.add("--ro-bind-try", &[&at.join(name), &at.join(name)]);
                }
            }
            Mount::Dev => {
                self.add("--dev", &[&at]);
                self.add("--chmod", &[&"1777", &at.join("shm")]);
            }
        }
        Ok(())
    }

    /// The program's words, in a form that fits after these options.
    pub(super) fn command_line(&self, program: &Program) -> Vec<OsString> {
        let words: Vec<_> =
            [&program.name].into_iter().chain(&program.arguments).cloned().collect();
        match self.words.len() + words.len() > MAX_ARGUMENTS {
            true => packed(&words).unwrap_or(words),
            false => words,
        }
    }
}

/// Joins many words into a few, by a control character that none of them holds. In the
/// sandbox `sh` splits them again. They are data to it: the script is fixed, and globs are off.
fn packed(words: &[OsString]) -> Option<Vec<OsString>> {
    const SCRIPT: &str = "set -f; IFS=$1; shift; set -- \"$*\"; exec $1";
    let is_unused = |byte: &u8| words.iter().all(|word| !word.as_bytes().contains(byte));
    let separator = (0x0e..=0x1f).find(is_unused)?;
    let mut chunks = vec![vec![separator]];
    let mut room = 0;
    for word in words.iter().map(|word| word.as_bytes()) {
        match chunks.last_mut().filter(|_| word.len() < room) {
            Some(chunk) => chunk.extend([separator].iter().chain(word)),
            None => {
                chunks.push(word.to_vec());
                room = MAX_CHUNK_BYTES;
            }
        }
        room = room.saturating_sub(word.len() + 1);
    }
    // `$*` joins the chunks by the separator too. This one keeps an empty last word.
    chunks.push(Vec::new());
    let chunks = chunks.iter().map(|chunk| OsStr::from_bytes(chunk).to_owned());
    Some(["/bin/sh", "-c", SCRIPT, "sh"].map(OsString::from).into_iter().chain(chunks).collect())
}
