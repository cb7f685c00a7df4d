//! Which signers are accepted. A signature carries its own key, so a sound one
//! proves nothing until that key is found among the trusted.

use std::path::{Path, PathBuf};

use super::public_key::PublicKey;
use super::verdict::{self, Verdict};
use super::{Signature, Signed, own_list, read_key_file, read_own_list, text_of};
use crate::base::{Code, Error, Result, text};
use crate::model::Id;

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

/// Applies a [`Trust`] to signatures. It reads each file once, since one may be a pipe.
pub(crate) struct Judge<'a> {
    trust: &'a Trust,
    named_keys: Option<Result<Vec<PublicKey>>>,
    list: Option<Result<Vec<u8>>>,
}

impl Trust {
    /// Adds to [`signers`](field@Self::signers).
    pub fn signer(mut self, file: impl Into<PathBuf>) -> Self {
        self.signers.push(file.into());
        self
    }

    /// Sets [`allowed_signers`](field@Self::allowed_signers).
    pub fn allowed_signers(self, allowed_signers: impl Into<PathBuf>) -> Self {
        Self { allowed_signers: Some(allowed_signers.into()), ..self }
    }

    /// Sets [`id`](field@Self::id).
    pub fn id(self, id: Id) -> Self {
        Self { id: Some(id), ..self }
    }

    /// Sets [`allow_unsigned`](field@Self::allow_unsigned).
    pub fn allow_unsigned(self, allow_unsigned: bool) -> Self {
        Self { allow_unsigned, ..self }
    }

    /// As [`Judge::check`], for a single signature.
    pub(crate) fn check(
        &self,
        manifest: &dyn Signed,
        id: Id,
        signature: Option<&[u8]>,
        origin: &Path,
    ) -> Result<Option<String>> {
        self.judge().check(manifest, id, signature, origin)
    }

    pub(crate) fn judge(&self) -> Judge<'_> {
        Judge { trust: self, named_keys: None, list: None }
    }

    fn uses_own_list(&self) -> bool {
        self.signers.is_empty() && self.allowed_signers.is_none()
    }

    fn named_keys(&self) -> Result<Vec<PublicKey>> {
        let mut keys = Vec::new();
        for path in &self.signers {
            keys.extend(PublicKey::read_all(path)?);
        }
        Ok(keys)
    }

    fn list_path(&self) -> Option<PathBuf> {
        self.allowed_signers.clone().or_else(|| own_list().filter(|_| self.uses_own_list()))
    }

    fn unknown_signer(&self, key: &PublicKey, verdict: Verdict, origin: &Path) -> Error {
        let mut problem = format!("is by {}, which is not trusted", key.fingerprint());
        let list = text::quote(self.list_path().unwrap_or_default());
        let add = match &self.allowed_signers {
            Some(_) => format!("`stillframe trust add NAME KEY.pub --allowed-signers {list}`"),
            None if self.uses_own_list() => "`stillframe trust add NAME KEY.pub`".to_owned(),
            None => "`stillframe trust add NAME KEY.pub` and leave out --signer".to_owned(),
        };
        if matches!(verdict, Verdict::Empty) && self.allowed_signers.is_some() {
            problem += &format!(": {list} lists nobody");
        }
        let hint = match (verdict, key.authority()) {
            (Verdict::Nameless { line }, _) => format!(
                "line {line} of {list} has a key but no name: write \"NAME KEY\" there, \
                 or pass a bare public key with --signer"
            ),
            (Verdict::Refused { line, reason }, _) => {
                problem += &format!(": line {line} of {list} does not accept it: {reason}");
                format!("have it signed again, or change that line, or run {add}")
            }
            (_, Some(authority)) => format!(
                "it has a certificate from {}: list that key as \"NAME cert-authority KEY\", or \
                 get the certificate from its owner, then pass it with --signer, or run {add}",
                authority.fingerprint()
            ),
            (_, None) => format!(
                "get the public key from its owner (`stillframe key`), \
                 then pass it with --signer, or run {add}"
            ),
        };
        Error::about(Code::UnknownSigner, origin, problem).with_hint(hint)
    }
}

impl Judge<'_> {
    /// Gives the fingerprint of the signer, if one was checked and is trusted.
    /// `origin` names the signature, or its absence, in errors.
    pub(crate) fn check(
        &mut self,
        manifest: &dyn Signed,
        id: Id,
        signature: Option<&[u8]>,
        origin: &Path,
    ) -> Result<Option<String>> {
        let trust = self.trust;
        if let Some(pinned) = trust.id {
            check_id(pinned, manifest, id)?;
            if trust.uses_own_list() {
                return Ok(None);
            }
        }
        let named_keys = self.named_keys.get_or_insert_with(|| trust.named_keys());
        let named_keys = named_keys.as_ref().map_err(Error::clone)?;
        let signature = match signature {
            Some(bytes) => Signature::check(bytes, manifest, id).map_err(|problem| {
                Error::about(Code::BadSignature, origin, problem).with_hint(
                    "the snapshot was altered or damaged: do not use it, and get a fresh copy",
                )
            })?,
            None if trust.allow_unsigned => return Ok(None),
            None => {
                return Err(Error::about(
                    Code::Unsigned,
                    origin,
                    "is missing: the snapshot is not signed",
                )
                .with_hint("pin it with --id, or accept it with --allow-unsigned"));
            }
        };
        // A key that is named is trusted in its own right, whatever certificate it has.
        let verdict = match named_keys.iter().any(|key| key.bare() == signature.key.bare()) {
            true => Verdict::Allowed,
            false => self.ask_list(&signature, manifest)?,
        };
        match verdict {
            Verdict::Allowed => Ok(Some(signature.key.fingerprint())),
            refusal => Err(trust.unknown_signer(&signature.key, refusal, origin)),
        }
    }

    fn ask_list(&mut self, signature: &Signature, manifest: &dyn Signed) -> Result<Verdict> {
        let Some(path) = self.trust.list_path() else { return Ok(Verdict::NotListed) };
        let read = if self.trust.uses_own_list() { read_own_list } else { read_key_file };
        let bytes = self.list.get_or_insert_with(|| read(&path)).as_ref().map_err(Error::clone)?;
        verdict::judge(&text_of(bytes), &path, signature, manifest)
    }
}

fn check_id(pinned: Id, manifest: &dyn Signed, id: Id) -> Result<()> {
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
