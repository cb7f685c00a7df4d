//! What is left to `ssh-keygen`: passphrases, agents, tokens, certificates and signer options.

use std::env;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::{Command, Output};
use std::sync::atomic::Ordering::Relaxed;

use super::{NAMESPACE, Signature, Signed};
use crate::base::{Control, PROMPTS, text};
use crate::sys::{MemoryFile, program};

/// The index of a line in a list, and why `ssh-keygen` passed over it.
pub(super) type Objection = (usize, String);

pub(super) fn sign(key: &Path, manifest: &dyn Signed) -> Result<Vec<u8>, String> {
    let mut command = keygen("sign");
    command.args(["-q", "-f"]).arg(key);
    if should_ask_on_terminal() {
        // Its stdin is the manifest. With a display, it would take that for having no
        // terminal, and run an askpass program that may not be installed.
        command.env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
    }
    PROMPTS.fetch_add(1, Relaxed);
    let output = run(&mut command, manifest);
    PROMPTS.fetch_sub(1, Relaxed);
    let output =
        output.map_err(|cause| format!("it needs ssh-keygen, which did not run: {cause}"))?;
    if output.status.success() { Ok(output.stdout) } else { Err(text::one_line(&output.stderr)) }
}

/// True if there is a terminal, and the user has not chosen an askpass program instead.
fn should_ask_on_terminal() -> bool {
    env::var_os("SSH_ASKPASS_REQUIRE").is_none()
        && (io::stdin().is_terminal() || env::var_os("SSH_ASKPASS").is_none())
        && File::open("/dev/tty").is_ok()
}

/// Asks whether `list` allows the signature for any of `names`. A refusal has the
/// first objection that was raised, if there was one.
pub(super) fn verify(
    list: &str,
    names: &[&str],
    signature: &Signature,
    manifest: &dyn Signed,
) -> io::Result<Result<(), Option<Objection>>> {
    let list = MemoryFile::new(list.as_bytes())?;
    let signature = MemoryFile::new(signature.text.as_bytes())?;
    let mut first = None;
    for name in names {
        let mut command = keygen("verify");
        command.args(["-I", name, "-f"]).arg(list.path()).arg("-s").arg(signature.path());
        let output = run(&mut command, manifest)?;
        if output.status.success() {
            return Ok(Ok(()));
        }
        first = first.or_else(|| objection(&output.stderr, &list.path()));
    }
    Ok(Err(first))
}

/// Reads `LIST:LINE: REASON`.
fn objection(stderr: &[u8], list: &Path) -> Option<Objection> {
    let line = text::one_line(stderr);
    let (number, reason) =
        line.strip_prefix(list.to_str()?)?.strip_prefix(':')?.split_once(": ")?;
    Some((number.parse::<usize>().ok()?.checked_sub(1)?, reason.to_owned()))
}

fn keygen(operation: &str) -> Command {
    let mut command = Command::new("ssh-keygen");
    command.args(["-Y", operation, "-n", NAMESPACE]);
    command
}

fn run(command: &mut Command, manifest: &dyn Signed) -> io::Result<Output> {
    let control = Control::new();
    // A run is often too brief for `program::run` to look for a signal itself.
    control.check().map_err(|_| io::ErrorKind::Interrupted)?;
    program::run(command, |stdin: &mut dyn Write| manifest.write_to(stdin), &control)
}
