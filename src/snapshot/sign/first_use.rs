//! The key that the first capture makes, and the file that trusts it.

use std::io;
use std::path::Path;
use std::time::Duration;

use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use super::{MAX_KEY_FILE_BYTES, exists};
use crate::base::{Context, Control, Name, Result};
use crate::fs::{self, paths, replace_file};
use crate::sys::{self, Dir, Lock};

pub(super) const KEY: Name = Name::literal("key");
const PUBLIC_KEY: Name = Name::literal("key.pub");
pub(super) const ALLOWED_SIGNERS: Name = Name::literal("allowed_signers");

/// Makes the key in `config` unless it is there.
pub(super) fn ensure_key(config: &Path) -> Result<()> {
    let has_key = || exists(&config.join(KEY)).cannot("stat", config.join(KEY));
    if has_key()? {
        return Ok(());
    }
    let dir = paths::create_dirs(&paths::resolve(config)?, 0o700, &mut Vec::new())?;
    // If two processes get here at once, the second waits and then finds the key.
    fs::lock(&dir, config, Lock::Exclusive, Duration::from_secs(60), &Control::new())?;
    if has_key()? { Ok(()) } else { create(&dir, config).cannot("create a key in", config) }
}

fn create(dir: &Dir, config: &Path) -> io::Result<()> {
    let key = PrivateKey::from(Ed25519Keypair::from_seed(&sys::random_seed()?));
    let public = key.public_key().to_openssh().map_err(io::Error::other)?;
    let private = key.to_openssh(LineEnding::LF).map_err(io::Error::other)?;

    let mut signers = match paths::read(&config.join(ALLOWED_SIGNERS), MAX_KEY_FILE_BYTES) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        signers => signers?,
    };
    if signers.last().is_some_and(|&byte| byte != b'\n') {
        signers.push(b'\n');
    }
    signers.extend(format!("self {public}\n").bytes());
    replace_file(dir, ALLOWED_SIGNERS, 0o644, true, |out| out.write_all(&signers))?;
    replace_file(dir, PUBLIC_KEY, 0o644, true, |out| writeln!(out, "{public}"))?;
    // The key is written last, so that it is already trusted when another process finds it.
    replace_file(dir, KEY, 0o600, true, |out| out.write_all(private.as_bytes()))
}
