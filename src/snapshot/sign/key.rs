//! Signing keys.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ssh_key::{HashAlg, LineEnding, PrivateKey};

use super::public_key::PublicKey;
use super::{
    MAX_KEY_BYTES, MAX_KEY_FILE_BYTES, NAMESPACE, Signature, config_dir, exists, first_use, keygen,
};
use super::{is_private_key, refuse_fifo, text_of, tidy};
use crate::base::{Code, Error, Result};
use crate::fs::paths;
use crate::model::{Algorithm, Hash, Id, Manifest};

const HINT: &str = "name a key with --key, or capture with --unsigned";

/// How to sign a snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signing {
    /// With `$STILLFRAME_KEY`, or else the user's own key, made on first use.
    #[default]
    Default,
    /// With an OpenSSH private key. A public key or a certificate stands for its private
    /// key, which is in an agent or in the file beside it.
    Key(PathBuf),
    /// Not at all.
    Unsigned,
}

impl Signing {
    pub(crate) fn load(&self) -> Result<Option<Key>> {
        let key = match self {
            Self::Default => Key::own(),
            Self::Key(path) => Key::read(path),
            Self::Unsigned => return Ok(None),
        };
        key.map(Some)
    }

    /// Where private keys are, or are about to be: the one named and the user's own.
    pub(crate) fn key_paths(&self) -> Vec<PathBuf> {
        let own = config_dir().map(|config| config.join(first_use::KEY));
        let will_be_made = *self == Self::Default && self.named().is_none();
        let own = own.filter(|path| will_be_made || exists(path).unwrap_or(true));
        let named = [self.named(), paths::from_env("STILLFRAME_KEY")].into_iter().flatten();
        let named = named.flat_map(|path| [private_key_beside(&path), Some(path)]).flatten();
        own.into_iter().chain(named.filter(|path| may_be_secret(path))).collect()
    }

    /// The hashes of those keys' files, so that a copy or a hard link of one is recognised.
    pub(crate) fn key_hashes(&self, algorithm: Algorithm) -> Vec<Hash> {
        self.key_paths().iter().filter_map(|path| secret_hash(path, algorithm)).collect()
    }

    fn named(&self) -> Option<PathBuf> {
        match self {
            Self::Key(path) => Some(path.clone()),
            Self::Default => paths::from_env("STILLFRAME_KEY"),
            Self::Unsigned => None,
        }
    }
}

/// Where `ssh-keygen` looks for the private key of a public key or a certificate.
fn private_key_beside(path: &Path) -> Option<PathBuf> {
    let name = path.as_os_str().as_bytes();
    let stem = name.strip_suffix(b"-cert.pub").or(name.strip_suffix(b".pub"))?;
    Some(OsStr::from_bytes(stem).into())
}

/// A public key stands for one in an agent, and is no secret. A file that cannot be
/// examined may be one. A pipe is not read, since it gives its key only once.
fn may_be_secret(path: &Path) -> bool {
    match path.metadata() {
        Ok(found) if found.is_file() => paths::read(path, MAX_KEY_FILE_BYTES)
            .map_or(true, |bytes| is_private_key(&text_of(&bytes))),
        Ok(_) => false,
        Err(_) => exists(path).unwrap_or(true),
    }
}

fn secret_hash(path: &Path, algorithm: Algorithm) -> Option<Hash> {
    let bytes = paths::read(path, MAX_KEY_FILE_BYTES).ok()?;
    is_private_key(&text_of(&bytes)).then(|| algorithm.hash(&bytes))
}

/// A key that can sign.
pub struct Key {
    path: PathBuf,
    public: PublicKey,
    /// Absent for a key that needs a passphrase, an agent or a token.
    private: Option<PrivateKey>,
}

impl Key {
    /// The public key, as a line for `--signer` or `authorized_keys`.
    pub fn public_key(&self) -> String {
        self.public.line()
    }

    /// The fingerprint, as `ssh-keygen -l` prints it.
    pub fn fingerprint(&self) -> String {
        self.public.fingerprint()
    }

    pub(super) fn identity(&self) -> String {
        self.public.identity()
    }

    /// The key at `$STILLFRAME_KEY`, or else the user's own, which is made on first use.
    pub fn own() -> Result<Self> {
        if let Some(path) = Signing::Default.named() {
            return Self::read(&path);
        }
        let config = config_dir().ok_or_else(|| {
            let problem = "there is no place for a signing key: HOME and XDG_CONFIG_HOME are unset";
            Error::new(Code::InvalidKey, problem).with_hint(HINT)
        })?;
        first_use::ensure_key(&config).map_err(|error| error.with_hint(HINT))?;
        let path = config.join(first_use::KEY);
        refuse_fifo(&path).and_then(|()| Self::read(&path))
    }

    /// Reads an OpenSSH private key, or a public key or a certificate that stands for one.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = paths::read_input(path, MAX_KEY_BYTES, Code::InvalidKey);
        let text = tidy(&bytes.map_err(|error| error.with_hint(HINT))?);
        let (public, private) = match PrivateKey::from_openssh(&text) {
            Ok(key) => {
                let needs_keygen =
                    key.is_encrypted() || key.algorithm().as_str().starts_with("sk-");
                (PublicKey(key.public_key().key_data().clone()), (!needs_keygen).then_some(key))
            }
            Err(_) => {
                PublicKey::refuse_misnamed(&text, path)?;
                let public = PublicKey::parse(&text).ok_or_else(|| {
                    Error::about(Code::InvalidKey, path, "is not an OpenSSH key")
                        .with_hint("make one with `ssh-keygen -t ed25519`, or convert a PEM key with `ssh-keygen -p`")
                })?;
                (public, None)
            }
        };
        Ok(Self { path: path.to_owned(), public, private })
    }

    pub(crate) fn sign(&self, manifest: &Manifest, id: Id) -> Result<Vec<u8>> {
        let failed = |problem: String| {
            Error::about(Code::InvalidKey, &self.path, format!("could not sign: {problem}"))
                .with_hint(HINT)
        };
        let Some(private) = &self.private else {
            let signature = keygen::sign(&self.path, manifest).map_err(failed)?;
            return match Signature::check(&signature, manifest, id) {
                Ok(sound) if sound.key == self.public => Ok(signature),
                Ok(_) => Err(failed("ssh-keygen used another key".to_owned())),
                Err(problem) => Err(failed(format!("the signature {problem}"))),
            };
        };
        let signature = private.sign_prehash(NAMESPACE, HashAlg::Sha256, &id.0.0);
        let armoured = signature.and_then(|signature| signature.to_pem(LineEnding::LF));
        armoured.map(String::into_bytes).map_err(|cause| failed(cause.to_string()))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Key").field(&self.fingerprint()).finish()
    }
}
