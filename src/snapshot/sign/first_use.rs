//! The key that the first capture makes, and the line that trusts it.

use std::io;
use std::path::Path;

use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use super::list_file::{self, ListFile};
use super::{ALLOWED_SIGNERS, exists};
use crate::base::{Context, Control, Name, Result};
use crate::fs::Durability;
use crate::fs::{paths, replace_file};
use crate::sys;

pub(super) const KEY: Name = Name::literal("key");
const PUBLIC_KEY: Name = Name::literal("key.pub");

/// Makes the key in `config` unless it is there.
pub(super) fn ensure_key(config: &Path) -> Result<()> {
    let has_key = || exists(&config.join(KEY)).cannot("stat", config.join(KEY));
    if has_key()? {
        return Ok(());
    }
    let dir = paths::create_dirs(&paths::resolve(config)?, 0o700, &mut Vec::new())?;
    // If two processes get here at once, the second waits and then finds the key.
    let list = ListFile::lock(&config.join(ALLOWED_SIGNERS), 0o700, &Control::new())?;
    if has_key()? {
        return Ok(());
    }
    let seed = sys::random_seed().cannot("create a key in", config)?;
    let key = PrivateKey::from(Ed25519Keypair::from_seed(&seed));
    let public = key.public_key().to_string();
    let mut signers = list.read()?;
    list_file::append(&mut signers, "self", &public);
    list.write(&signers)?;
    let write = || {
        let private = key.to_openssh(LineEnding::LF).map_err(io::Error::other)?;
        replace_file(&dir, PUBLIC_KEY, 0o644, Durability::Synced, |out| writeln!(out, "{public}"))?;
        // The key is written last, so that it is already trusted when another process finds it.
        replace_file(&dir, KEY, 0o600, Durability::Synced, |out| out.write_all(private.as_bytes()))
    };
    write().cannot("create a key in", config)
}
