//! The files in `/etc` that must describe the sandbox, and not the machine.
//!
//! Each function takes the machine's file, and returns `None` if that will do.

use std::path::Path;

use crate::sys::process;

/// `ssh`, Java and others ask this file for the home, and fail for a user whom it lacks.
/// `keeps_home` is asked whether the home that the file names should stay.
pub(super) fn passwd(
    original: &str,
    user: &str,
    home: &Path,
    keeps_home: impl Fn(&Path) -> bool,
) -> Option<String> {
    let home = home.to_str().filter(|home| is_field(home))?;
    let uid = process::user().to_string();
    let own = original.lines().find(|line| line.split(':').nth(2) == Some(&uid));
    let Some(own) = own else {
        let user = if is_field(user) { user } else { "user" };
        return Some(appended(
            original,
            format!("{user}:x:{uid}:{}::{home}:/bin/sh", process::group()),
        ));
    };
    let mut fields: Vec<_> = own.split(':').collect();
    let listed =
        fields.get_mut(5).filter(|listed| **listed != home && !keeps_home(Path::new(listed)))?;
    *listed = home;
    let lines =
        original.lines().map(|line| if line == own { fields.join(":") } else { line.into() });
    Some(lines.map(|line| line + "\n").collect())
}

pub(super) fn group(original: &str) -> Option<String> {
    let gid = process::group().to_string();
    let is_listed = original.lines().any(|line| line.split(':').nth(2) == Some(&gid));
    (!is_listed).then(|| appended(original, format!("group{gid}:x:{gid}:")))
}

/// For a private network. The machine's own address does not exist there, so a server could
/// not bind to the host's name.
pub(super) fn hosts(original: &str, host_name: &str) -> Option<String> {
    let names_host = |line: &&str| {
        let entry = line.split('#').next().unwrap_or_default();
        entry.split_whitespace().skip(1).any(|name| name == host_name)
    };
    let is_loopback =
        |line: &str| ["127.", "::1"].iter().any(|start| line.trim_start().starts_with(start));
    let (own, others): (Vec<_>, Vec<_>) = original.lines().partition(names_host);
    if !own.is_empty() && own.iter().all(|line| is_loopback(line)) {
        return None;
    }
    let moved = |line: &str| match line.trim_start().split_once(char::is_whitespace) {
        Some((_, names)) if !is_loopback(line) => format!("127.0.0.1 {names}\n"),
        _ => format!("{line}\n"),
    };
    let others = others.into_iter().map(|line| format!("{line}\n"));
    let lines: String = others.chain(own.iter().copied().map(moved)).collect();
    Some(if own.is_empty() { appended(&lines, format!("127.0.0.1 {host_name}")) } else { lines })
}

fn is_field(text: &str) -> bool {
    !text.is_empty() && !text.contains([':', '\n'])
}

fn appended(text: &str, line: String) -> String {
    text.lines().chain([&*line]).map(|line| format!("{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_own_name_leads_to_the_loopback() {
        let docker = "127.0.0.1 localhost\n172.17.0.2\tbox.example box # ours";
        let expected = "127.0.0.1 localhost\n127.0.0.1 box.example box # ours\n";
        assert_eq!(hosts(docker, "box").unwrap(), expected);
        assert_eq!(
            hosts("::1 localhost # box", "box").unwrap(),
            "::1 localhost # box\n127.0.0.1 box\n"
        );
        assert_eq!(hosts("127.0.1.1 box\n", "box"), None);
    }
}
