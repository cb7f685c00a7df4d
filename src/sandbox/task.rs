//! The sandbox that a built task brings with it. It is the same on every machine, but for
//! the host's `/usr` and `/etc` in a task that has no system.

use std::fs;
use std::path::{Path, PathBuf};

use super::environment::Variables;
use super::{Mount, Network, View};
use crate::base::{Code, Error, Result};
use crate::model::TaskSandbox;

pub(super) const HOST_NAME: &str = "stillframe";
const SEARCH_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const PASSWD: &str = "\
root:x:0:0:root:/root:/bin/sh
user:x:1000:1000:user:/home/user:/bin/sh
nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin
";
const GROUP: &str = "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n";
const APT_SETTINGS: &str = "/etc/apt/apt.conf.d";

/// Whom a task's commands run as.
#[derive(Clone, Copy)]
pub(super) struct Account {
    /// Both the uid and the gid.
    pub(super) id: u32,
    name: &'static str,
    pub(super) home: &'static str,
}

impl Account {
    /// Installing into a system takes root.
    pub(super) fn new(has_system: bool) -> Self {
        match has_system {
            true => Self { id: 0, name: "root", home: "/root" },
            false => Self { id: 1000, name: "user", home: "/home/user" },
        }
    }
}

/// A task's settings, and the folders that hold its home and its system for one sandbox.
#[derive(Clone)]
pub(crate) struct TaskPlaces<'a> {
    pub(crate) sandbox: &'a TaskSandbox,
    pub(crate) home: Mount,
    pub(crate) system: Option<Mount>,
}

impl TaskPlaces<'_> {
    pub(super) fn account(&self) -> Account {
        Account::new(self.system.is_some())
    }

    pub(super) fn variables(&self, workdir: &Path) -> Variables {
        let Account { name, home, .. } = self.account();
        let search_path = format!("{home}/.local/bin:{SEARCH_PATH}");
        let fixed = [
            ("PATH", &*search_path),
            ("HOME", home),
            ("USER", name),
            ("LOGNAME", name),
            ("LANG", "C.UTF-8"),
            ("TZ", "UTC"),
            ("PYTHONHASHSEED", "0"),
            ("GIT_AUTHOR_NAME", "stillframe"),
            ("GIT_AUTHOR_EMAIL", "stillframe@localhost"),
            ("GIT_COMMITTER_NAME", "stillframe"),
            ("GIT_COMMITTER_EMAIL", "stillframe@localhost"),
        ];
        let mut variables: Variables =
            fixed.iter().map(|(name, value)| (name.into(), value.into())).collect();
        for (name, value) in &self.sandbox.env {
            let parts: Vec<_> = value.split("{workdir}").map(std::ffi::OsStr::new).collect();
            variables.insert(name.into(), parts.join(workdir.as_os_str()));
        }
        variables
    }

    /// Puts the task's own folders under `host`, which is what the command sees of this machine.
    /// Each mount of `host` goes where its path leads in them, so bubblewrap follows no link.
    pub(super) fn view(&self, mut host: View, network: Network) -> Result<View> {
        let mut view = View::default();
        let home = Path::new(self.account().home);
        if let Some(system) = &self.system {
            view.insert("/".into(), system.clone());
        }
        view.insert(view.resolve_fully(home)?, self.home.clone());
        host.make_room(home);
        for (path, mount) in host.mounts() {
            if matches!(mount, Mount::Link(_)) && view.shows(&view.resolve(path)) {
                continue;
            }
            let resolved = view.resolve_fully(path)?;
            if view.has(&resolved) {
                return Err(Error::about(
                    Code::Usage,
                    path,
                    "would cover the task's home or system",
                )
                .with_hint("allow only the paths in it that the command needs"));
            }
            view.insert(resolved, mount.clone());
        }
        for (path, text) in self.files_in_etc(&view, network) {
            let resolved = view.resolve_fully(&path)?;
            // The host's `/etc` is read-only, so no mount point can be made there.
            if self.system.is_some() || view.shows(&resolved) {
                view.insert(resolved, Mount::Text(text));
            }
        }
        Ok(view)
    }

    fn files_in_etc(&self, view: &View, network: Network) -> Vec<(PathBuf, String)> {
        // On our network, the task must find the hosts that we can.
        let ours = |path| fs::read_to_string(path).ok().filter(|_| network == Network::Shared);
        let hosts = format!("127.0.0.1 localhost {HOST_NAME}\n::1 localhost\n");
        let mut files = vec![
            ("/etc/hosts".into(), hosts + &ours("/etc/hosts").unwrap_or_default()),
            ("/etc/hostname".into(), format!("{HOST_NAME}\n")),
        ];
        if self.system.is_none() {
            files.push(("/etc/passwd".into(), PASSWD.to_owned()));
            files.push(("/etc/group".into(), GROUP.to_owned()));
            return files;
        }
        files.extend(ours("/etc/resolv.conf").map(|text| ("/etc/resolv.conf".into(), text)));
        if view.shows(&view.resolve(Path::new(APT_SETTINGS))) {
            // apt downloads as another user, and the sandbox has only one.
            let setting = "APT::Sandbox::User \"root\";\n".to_owned();
            files.push((Path::new(APT_SETTINGS).join("99stillframe"), setting));
        }
        files
    }
}
