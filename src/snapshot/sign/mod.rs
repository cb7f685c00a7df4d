//! OpenSSH signatures (SSHSIG) over a manifest's canonical bytes.
//!
//! We sign with SHA-256 as the inner hash, which is the snapshot's id, so the
//! manifest is encoded once. Signatures with SHA-512, as `ssh-keygen` makes
//! them, are read too.

mod allowed_signers;
mod first_use;
#[cfg(any(fuzzing, test))]
pub(super) mod fuzzing;
mod key;
mod keygen;
mod list;
mod list_file;
mod public_key;
mod signature;
mod signed;
mod signer;
mod trust;
mod verdict;

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

pub use allowed_signers::{AllowedSigner, AllowedSigners, EditedSigners, ListedSigners};
pub use key::{Key, Signing};
pub(crate) use signature::{MAX_SIGNATURE_BYTES, Signature};
pub(crate) use signed::Signed;
pub(crate) use signer::Signer;
pub use trust::Trust;

use crate::base::{Code, Context, Error, Name, Result, text};
use crate::fs::paths;

const NAMESPACE: &str = "stillframe";
const ALLOWED_SIGNERS: Name = Name::literal("allowed_signers");

/// For a list of signers, or a file of public keys.
const MAX_KEY_FILE_BYTES: u64 = 16 << 20;
/// For the file of one key to sign with, and for one key on a line.
const MAX_KEY_BYTES: u64 = 1 << 20;

/// The folder of the user's own key and list of signers.
pub(crate) fn config_dir() -> Option<PathBuf> {
    Some(paths::xdg("XDG_CONFIG_HOME", ".config")?.join("stillframe"))
}

fn own_list() -> Option<PathBuf> {
    Some(config_dir()?.join(ALLOWED_SIGNERS))
}

/// Reads public keys or a list that the user named, which may be a pipe.
fn read_key_file(path: &Path) -> Result<Vec<u8>> {
    paths::read_input(path, MAX_KEY_FILE_BYTES, Code::InvalidKey)
}

/// A missing list is an empty one.
fn read_own_list(path: &Path) -> Result<Vec<u8>> {
    if !exists(path).cannot("stat", path)? {
        return Ok(Vec::new());
    }
    refuse_fifo(path).and_then(|()| read_key_file(path))
}

/// Nobody writes to a FIFO in the place of one of our own files, so a read would never end.
fn refuse_fifo(path: &Path) -> Result<()> {
    if path.metadata().is_ok_and(|found| found.file_type().is_fifo()) {
        return Err(Error::about(Code::InvalidKey, path, "is a FIFO").with_hint("remove it"));
    }
    Ok(())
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

/// `ssh-keygen` reads bytes, so a comment that is not UTF-8 must not hide the keys.
fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    text::decode(bytes).unwrap_or_else(|_| masked(bytes).into())
}

/// Puts DEL for each byte that is not UTF-8, so that the text has the same offsets and size.
fn masked(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|_| text.push('\x7f'));
    }
    text
}

fn is_private_key(text: &str) -> bool {
    let is_armour =
        |line: &str| line.trim_start().starts_with("--") && line.contains("PRIVATE KEY");
    text.contains("PRIVATE KEY") && text.split(['\n', '\r']).any(is_armour)
}

/// Armoured text with its lines trimmed and its blank lines dropped, as the parser needs it.
fn tidy(bytes: &[u8]) -> String {
    let text = text_of(bytes);
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    lines.flat_map(|line| [line, "\n"]).collect()
}
