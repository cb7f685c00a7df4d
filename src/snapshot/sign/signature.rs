//! A signature that is known to match its manifest. `Trust` decides if its key counts.

use std::io;

use sha2::Digest;
use ssh_key::{Algorithm, Error, HashAlg, SshSig, encoding};

use super::public_key::{NOT_UTF8, PublicKey};
use super::{NAMESPACE, Signed, tidy};
use crate::base::text;
use crate::model::Id;

pub(crate) const MAX_SIGNATURE_BYTES: u64 = 64 << 10;

const SIGNED_WITH_SHA1: &str = "has a certificate that its authority signed with SHA-1 (ssh-rsa), \
    which can be forged; issue it again with `ssh-keygen -s CA -t rsa-sha2-512`";

pub(crate) struct Signature {
    pub(super) key: PublicKey,
    /// The armoured text, as `ssh-keygen` reads it.
    pub(super) text: String,
}

impl Signature {
    /// On failure, says what is wrong with the signature.
    pub(crate) fn check(bytes: &[u8], manifest: &dyn Signed, id: Id) -> Result<Self, String> {
        let text = tidy(bytes);
        let parsed = SshSig::from_pem(&text).map_err(|cause| match cause {
            _ if text.is_empty() => "is empty".to_owned(),
            Error::Encoding(encoding::Error::CharacterEncoding) => {
                format!("has a certificate {NOT_UTF8}")
            }
            _ => "is not an OpenSSH signature".to_owned(),
        })?;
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
        let key = PublicKey(parsed.public_key().clone());
        let parsed = match key.certificate() {
            None => parsed,
            Some(certificate) => {
                if certificate.signature().algorithm() == (Algorithm::Rsa { hash: None }) {
                    return Err(SIGNED_WITH_SHA1.to_owned());
                }
                certificate.verify_signature().map_err(|_| "has a certificate that was altered")?;
                // The crate verifies only with a bare key. The signed bytes do not include it.
                let hash = parsed.hash_alg();
                let signature = parsed.signature().clone();
                SshSig::new(key.bare().clone(), NAMESPACE, hash, signature)
                    .map_err(|cause| cause.to_string())?
            }
        };
        ssh_key::PublicKey::from(key.bare().clone())
            .verify_prehash(NAMESPACE, &prehash, &parsed)
            .map_err(|_| "does not match the manifest")?;
        Ok(Self { key, text })
    }

    /// Equal for two signatures only if every list of signers judges them alike.
    pub(crate) fn identity(&self) -> String {
        self.key.identity()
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
