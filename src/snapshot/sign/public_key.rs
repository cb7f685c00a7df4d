//! Public keys and certificates, as OpenSSH writes them on a line.

use std::path::Path;

use ssh_key::public::KeyData;
use ssh_key::{Certificate, HashAlg, encoding};

use super::{MAX_KEY_BYTES, is_private_key, read_key_file, text_of};
use crate::base::{Code, Error, Result};

/// OpenSSH allows any bytes in a certificate's names, but the crate that reads them does not.
pub(super) const NOT_UTF8: &str = "whose key id or principal is not UTF-8";

/// A key, with the certificate that it came in if there was one.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct PublicKey(pub(super) KeyData);

impl PublicKey {
    /// Reads `TYPE BASE64 [COMMENT]`, with any white space between.
    pub(super) fn parse(line: &str) -> Option<Self> {
        let mut words =
            line.split_whitespace().take_while(|word| word.len() as u64 <= MAX_KEY_BYTES);
        let text = format!("{} {}", words.next()?, words.next()?);
        match Certificate::from_openssh(&text) {
            Ok(certificate) => Some(Self(certificate.into())),
            Err(_) => ssh_key::PublicKey::from_openssh(&text).ok().map(|key| Self(key.into())),
        }
    }

    /// The error for the file at `path`, if `text` is a certificate that fails for its names.
    pub(super) fn refuse_misnamed(text: &str, path: &Path) -> Result<()> {
        match Certificate::from_openssh(text.trim()) {
            Err(ssh_key::Error::Encoding(encoding::Error::CharacterEncoding)) => {
                Err(Error::about(Code::InvalidKey, path, format!("is a certificate {NOT_UTF8}"))
                    .with_hint("issue it again, with -I and -n in UTF-8"))
            }
            _ => Ok(()),
        }
    }

    /// Every key in a file that holds one on each line.
    pub(super) fn read_all(path: &Path) -> Result<Vec<Self>> {
        let bytes = read_key_file(path)?;
        let text = text_of(&bytes);
        Self::refuse_misnamed(&text, path)?;
        let lines = text.split(['\n', '\r']).map(str::trim);
        let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        let keys: Option<Vec<_>> = lines.map(Self::parse).collect();
        keys.filter(|keys| !keys.is_empty()).ok_or_else(|| match is_private_key(&text) {
            true => Error::about(Code::InvalidKey, path, "is a private key, not a public one")
                .with_hint("use its .pub file, or what `stillframe key --key FILE` prints"),
            false if text.trim().is_empty() => Error::about(Code::InvalidKey, path, "is empty"),
            false => Error::about(Code::InvalidKey, path, "is not an OpenSSH public key")
                .with_hint(
                    "a public key is one line, as `stillframe key` prints it; \
                 pass a list of \"NAME KEY\" lines with --allowed-signers",
                ),
        })
    }

    pub(super) fn certificate(&self) -> Option<&Certificate> {
        self.0.certificate()
    }

    /// The key of the authority that issued the certificate.
    pub(super) fn authority(&self) -> Option<Self> {
        Some(Self(self.certificate()?.signature_key().clone()))
    }

    /// The key without its certificate.
    pub(super) fn bare(&self) -> &KeyData {
        self.certificate().map_or(&self.0, Certificate::public_key)
    }

    /// As `ssh-keygen -l` prints it, which is the same with a certificate or without.
    pub(super) fn fingerprint(&self) -> String {
        self.bare().fingerprint(HashAlg::Sha256).to_string()
    }

    /// Tells signers apart. A list can accept one certificate of a key and refuse
    /// another, so each is a signer of its own.
    pub(super) fn identity(&self) -> String {
        if self.certificate().is_some() { self.line() } else { self.fingerprint() }
    }

    /// `TYPE BASE64`.
    pub(super) fn line(&self) -> String {
        let line = match self.certificate() {
            Some(certificate) => certificate.to_openssh(),
            None => ssh_key::PublicKey::from(self.0.clone()).to_openssh(),
        };
        // Encoding fails only for lengths that no key file has room for.
        line.unwrap_or_default()
    }
}
