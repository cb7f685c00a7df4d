//! A signature that is known to match its manifest. `Trust` decides if its key counts.

use std::io;

use sha2::Digest;
use ssh_key::{HashAlg, PublicKey, SshSig};

use super::{NAMESPACE, tidy};
use crate::base::text;
use crate::model::{Id, Manifest};

pub(crate) const MAX_SIGNATURE_BYTES: u64 = 64 << 10;

pub(crate) struct Signature {
    pub(super) key: PublicKey,
    /// The armoured text, as `ssh-keygen` reads it.
    pub(super) text: String,
}

impl Signature {
    /// On failure, says what is wrong with the signature.
    pub(crate) fn check(bytes: &[u8], manifest: &Manifest, id: Id) -> Result<Self, String> {
        let text = tidy(bytes);
        let parsed = SshSig::from_pem(&text).map_err(|_| "is not an OpenSSH signature")?;
        if parsed.namespace() != NAMESPACE {
            return Err(format!(
                "was made for {}, not for {NAMESPACE}",
                text::quote(parsed.namespace())
            ));
        }
        let prehash = match parsed.hash_alg() {
            HashAlg::Sha256 => id.0.0.to_vec(),
            _ => {
                let mut hasher = Sha512(sha2::Sha512::new());
                manifest.write_to(&mut hasher).map_err(|cause| cause.to_string())?;
                hasher.0.finalize().to_vec()
            }
        };
        let key = PublicKey::from(parsed.public_key().clone());
        key.verify_prehash(NAMESPACE, &prehash, &parsed)
            .map_err(|_| "does not match the manifest")?;
        Ok(Self { key, text })
    }

    pub(crate) fn fingerprint(&self) -> String {
        self.key.fingerprint(HashAlg::Sha256).to_string()
    }

    pub(super) fn is_by(&self, key: &PublicKey) -> bool {
        self.key.key_data() == key.key_data()
    }
}

struct Sha512(sha2::Sha512);

impl io::Write for Sha512 {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
