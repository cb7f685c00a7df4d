//! OpenSSH signatures (SSHSIG) over a manifest's canonical bytes.
//!
//! We sign with SHA-256 as the inner hash, which is the snapshot's id, so the
//! manifest is encoded once. Signatures with SHA-512, as `ssh-keygen` makes
//! them, are read too.

mod first_use;
mod key;
mod keygen;
mod signature;
mod signer;
mod trust;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub use key::{Key, Signing};
pub(crate) use signature::{MAX_SIGNATURE_BYTES, Signature};
pub(crate) use signer::Signer;
pub use trust::Trust;

const NAMESPACE: &str = "stillframe";

/// More than any key or list of signers takes.
const MAX_KEY_FILE_BYTES: u64 = 16 << 20;

/// The folder of the user's own key and list of signers.
pub(crate) fn config_dir() -> Option<PathBuf> {
    Some(crate::fs::paths::xdg("XDG_CONFIG_HOME", ".config")?.join("stillframe"))
}

/// Unlike `Path::exists`, this does not take a failed stat for a missing file.
fn exists(path: &Path) -> io::Result<bool> {
    match path.symlink_metadata() {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(false)
        }
        found => found.map(|_| true),
    }
}

/// Armoured text with its lines trimmed and its blank lines dropped, as the parser needs it.
fn tidy(bytes: &[u8]) -> String {
    let text = crate::base::text::decode(bytes).unwrap_or_default();
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    lines.flat_map(|line| [line, "\n"]).collect()
}
