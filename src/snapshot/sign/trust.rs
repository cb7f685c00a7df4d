//! Which signers are accepted. A signature carries its own key, so a sound one
//! proves nothing until that key is found among the trusted.

use std::path::{Path, PathBuf};

use ssh_key::PublicKey;

use super::{MAX_KEY_FILE_BYTES, Signature, config_dir, exists, first_use, keygen, tidy};
use crate::base::{Code, Context, Error, Result, text};
use crate::fs::paths;
use crate::model::{Id, Manifest};

/// What makes a snapshot acceptable. By default, a signature by a key in the
/// user's own `allowed_signers`, where the first capture lists its key.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Trust {
    /// Files of OpenSSH public keys, to trust instead of the user's own list.
    pub signers: Vec<PathBuf>,
    /// A list in `ssh-keygen`'s format, to trust instead of the user's own.
    pub allowed_signers: Option<PathBuf>,
    /// Accept only this snapshot. Unless signers are named too, no signature is needed.
    pub id: Option<Id>,
    /// Accept a snapshot that has no signature. One that is there is still checked.
    pub allow_unsigned: bool,
}

impl Trust {
    /// Gives the fingerprint of the signer, if one was checked and is trusted.
    /// `origin` names the signature, or its absence, in errors.
    pub(crate) fn check(
        &self,
        manifest: &Manifest,
        id: Id,
        signature: Option<&[u8]>,
        origin: &Path,
    ) -> Result<Option<String>> {
        if let Some(pinned) = self.id {
            check_id(pinned, manifest, id)?;
            if self.uses_own_list() {
                return Ok(None);
            }
        }
        let named_keys =
            self.signers.iter().map(|path| public_keys(path)).collect::<Result<Vec<_>>>()?;
        let signature = match signature {
            Some(bytes) => Signature::check(bytes, manifest, id).map_err(|problem| {
                Error::about(Code::BadSignature, origin, problem).with_hint(
                    "the snapshot was altered or damaged: do not use it, and get a fresh copy",
                )
            })?,
            None if self.allow_unsigned => return Ok(None),
            None => {
                return Err(Error::about(
                    Code::Unsigned,
                    origin,
                    "is missing: the snapshot is not signed",
                )
                .with_hint("pin it with --id, or accept it with --allow-unsigned"));
            }
        };
        let own_list = config_dir().map(|config| config.join(first_use::ALLOWED_SIGNERS));
        let own_list = match own_list.filter(|_| self.uses_own_list()) {
            Some(path) if exists(&path).cannot("stat", &path)? => Some(path),
            _ => None,
        };
        let is_named = named_keys.iter().flatten().any(|key| signature.is_by(key));
        match self.allowed_signers.as_ref().or(own_list.as_ref()) {
            _ if is_named => {}
            Some(list) if lists(list, &signature, manifest)? => {}
            _ => return Err(unknown_signer(&signature, origin)),
        }
        Ok(Some(signature.fingerprint()))
    }

    fn uses_own_list(&self) -> bool {
        self.signers.is_empty() && self.allowed_signers.is_none()
    }
}

fn check_id(pinned: Id, manifest: &Manifest, id: Id) -> Result<()> {
    let problem = if pinned == id {
        return Ok(());
    } else if pinned.0 == manifest.digest().hash {
        format!("{pinned} is the snapshot's digest, not its id, which is {id}")
    } else {
        format!("the snapshot's id is {id}, not {pinned}")
    };
    Err(Error::new(Code::UnexpectedDigest, problem)
        .with_hint("--id takes the id that capture reported"))
}

fn unknown_signer(signature: &Signature, origin: &Path) -> Error {
    let problem = format!("is by {}, which is not trusted", signature.fingerprint());
    let list = config_dir().unwrap_or_default().join(first_use::ALLOWED_SIGNERS);
    Error::about(Code::UnknownSigner, origin, problem).with_hint(format!(
        "get the public key from its owner (`stillframe key`), then pass it with --signer \
         or add it to {} as \"NAME KEY\"",
        text::quote(list)
    ))
}

/// The lines that are not comments.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.starts_with('#'))
}

/// Reads `TYPE BASE64 [COMMENT]`, with any white space between.
fn public_key<'a>(mut words: impl Iterator<Item = &'a str>) -> Option<PublicKey> {
    PublicKey::from_openssh(&format!("{} {}", words.next()?, words.next()?)).ok()
}

fn public_keys(path: &Path) -> Result<Vec<PublicKey>> {
    let text = tidy(&paths::read_input(path, MAX_KEY_FILE_BYTES, Code::InvalidKey)?);
    let keys: Option<Vec<_>> =
        lines(&text).map(|line| public_key(line.split_whitespace())).collect();
    keys.filter(|keys| !keys.is_empty()).ok_or_else(|| {
        Error::about(Code::InvalidKey, path, "is not an OpenSSH public key")
            .with_hint("--signer takes what `stillframe key` prints; --allowed-signers takes lines of \"NAME KEY\"")
    })
}

/// Whether the list at `path` allows the signature. Lines with options go to `ssh-keygen`.
fn lists(path: &Path, signature: &Signature, manifest: &Manifest) -> Result<bool> {
    let text = tidy(&paths::read_input(path, MAX_KEY_FILE_BYTES, Code::InvalidKey)?);
    let signer = signature.key.to_string();
    let encoded_key = signer.split(' ').nth(1).unwrap_or_default();
    let mut principals = Vec::new();
    for line in lines(&text) {
        let mut words = line.split_whitespace();
        let names = words.next().unwrap_or_default();
        match public_key(words).filter(|_| !names.contains(['!', '"'])) {
            Some(key) if signature.is_by(&key) => return Ok(true),
            None if line.contains(encoded_key)
                || line.to_lowercase().contains("cert-authority") =>
            {
                principals.extend(names.trim_matches('"').split(','));
            }
            _ => {}
        }
    }
    if principals.is_empty() {
        return Ok(false);
    }
    keygen::allows(&text, &principals, signature, manifest)
        .cannot("run ssh-keygen for the options in", path)
}
