//! What is left to `ssh-keygen`: passphrases, agents, tokens and signer options.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Output};

use super::{NAMESPACE, Signature};
use crate::base::text;
use crate::model::Manifest;
use crate::sys::{MemoryFile, program};

pub(super) fn sign(key: &Path, manifest: &Manifest) -> Result<Vec<u8>, String> {
    let output = run(keygen("sign").args(["-q", "-n", NAMESPACE, "-f"]).arg(key), Some(manifest))
        .map_err(|cause| format!("it needs ssh-keygen, which did not run: {cause}"))?;
    if output.status.success() { Ok(output.stdout) } else { Err(text::one_line(&output.stderr)) }
}

/// Whether `signers` allows the signature, for any of `principals` or any that
/// `ssh-keygen` itself finds.
pub(super) fn allows(
    signers: &str,
    principals: &[&str],
    signature: &Signature,
    manifest: &Manifest,
) -> io::Result<bool> {
    let (signers, signature) =
        (MemoryFile::new(signers.as_bytes())?, MemoryFile::new(signature.text.as_bytes())?);
    let ask = |operation| {
        let mut command = keygen(operation);
        command.arg("-f").arg(signers.path()).arg("-s").arg(signature.path());
        command
    };
    // `find-principals` ignores `namespaces=`, so `verify` must confirm each one.
    let found = run(&mut ask("find-principals"), None)?.stdout;
    let found = String::from_utf8_lossy(&found);
    for principal in found.lines().chain(principals.iter().copied()) {
        if run(ask("verify").args(["-n", NAMESPACE, "-I", principal]), Some(manifest))?
            .status
            .success()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn keygen(operation: &str) -> Command {
    let mut command = Command::new("ssh-keygen");
    command.args(["-Y", operation]);
    command
}

fn run(command: &mut Command, message: Option<&Manifest>) -> io::Result<Output> {
    let feed = |stdin: &mut dyn Write| message.map_or(Ok(()), |manifest| manifest.write_to(stdin));
    program::run(command, feed, &crate::base::Control::new())
}
