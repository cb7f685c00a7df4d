//! Adding, removing and listing the signers that a user trusts.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::list::{self, Line};
use super::list_file::{self, ListFile};
use super::public_key::PublicKey;
use super::{exists, own_list, read_key_file, read_own_list, text_of};
use crate::base::{Code, Context, Control, Error, Result, json, text};
use crate::fs::paths;

const MAX_NAME_BYTES: usize = 256;
/// In a list these separate names, quote them, or make them patterns.
const RESERVED: [char; 6] = [',', '"', '\\', '*', '?', '!'];

/// A file that lists trusted signers, in the format that `ssh-keygen -Y verify` reads.
///
/// ```no_run
/// use stillframe::{AllowedSigners, Control};
///
/// # fn main() -> stillframe::Result<()> {
/// let list = AllowedSigners::from_env()?;
/// list.add("builder", "builder.pub", &Control::new())?;
/// for line in list.list()?.signers {
///     println!("{} {}", line.name, line.signer);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllowedSigners {
    path: PathBuf,
    is_own: bool,
}

/// One line of a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AllowedSigner {
    /// Its name. A line that was written by hand may have several, or patterns.
    pub name: String,
    /// The key's fingerprint.
    pub signer: String,
    /// The key, as `stillframe key` prints it.
    pub public_key: String,
    /// Its options, such as `cert-authority`.
    pub options: Option<String>,
}

/// What a list holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ListedSigners {
    /// The list's file, as an absolute path.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// In the file's order.
    pub signers: Vec<AllowedSigner>,
    /// What a person should know.
    pub warnings: Vec<String>,
}

/// What was added to a list, or removed from it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EditedSigners {
    /// The list's file, as an absolute path.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// False if the list was already as asked.
    pub changed: bool,
    /// The keys that were given to be added, or the lines that had the removed name.
    pub signers: Vec<AllowedSigner>,
    /// What a person should know.
    pub warnings: Vec<String>,
}

impl AllowedSigner {
    fn new(name: &str, options: Option<&str>, key: &PublicKey) -> Self {
        let name = name.to_owned();
        let options = options.map(str::to_owned);
        Self { name, signer: key.fingerprint(), public_key: key.line(), options }
    }

    fn of(line: &Line) -> Option<Self> {
        line.options_and_key().map(|(options, key)| Self::new(line.name_list(), options, &key))
    }
}

impl AllowedSigners {
    /// The list at `path`, as [`Trust::allowed_signers`](super::Trust::allowed_signers) names one.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), is_own: false }
    }

    /// The user's own, which the default [`Trust`](super::Trust) reads:
    /// `$XDG_CONFIG_HOME/stillframe/allowed_signers`.
    pub fn from_env() -> Result<Self> {
        own_list().map(|path| Self { path, is_own: true }).ok_or_else(|| {
            let problem = "there is no place for your signers: HOME and XDG_CONFIG_HOME are unset";
            Error::new(Code::Usage, problem).with_hint("name a list with --allowed-signers")
        })
    }

    /// Reads the list. A line that holds no name and key gives a warning.
    pub fn list(&self) -> Result<ListedSigners> {
        let bytes = match self.is_own {
            true => read_own_list(&self.path)?,
            false => read_key_file(&self.path)?,
        };
        let mut signers = Vec::new();
        let mut unread = 0;
        let mut first_unread = None;
        for line in list::lines(&text_of(&bytes)) {
            match AllowedSigner::of(&line) {
                Some(signer) => signers.push(signer),
                None => (unread, first_unread) = (unread + 1, first_unread.or(Some(line.number))),
            }
        }
        let warning = first_unread.map(|number| match unread {
            1 => format!("line {number} is not \"NAME KEY\""),
            _ => format!("line {number} and {} more are not \"NAME KEY\"", unread - 1),
        });
        Ok(ListedSigners { path: self.absolute()?, signers, warnings: Vec::from_iter(warning) })
    }

    /// Trusts each public key in `key_file` as `name`, and makes the list if it is missing.
    /// Other keys of that name stay, so that what they have signed still verifies.
    pub fn add(
        &self,
        name: &str,
        key_file: impl AsRef<Path>,
        control: &Control,
    ) -> Result<EditedSigners> {
        check_name(name)?;
        let keys = PublicKey::read_all(key_file.as_ref())?;
        let file = self.lock(control)?;
        let mut bytes = file.read()?;
        let text = text_of(&bytes).into_owned();
        let length = bytes.len();
        let mut present = HashSet::new();
        let mut warnings = Vec::new();
        let given: HashSet<_> = keys.iter().map(PublicKey::line).collect();
        for line in list::lines(&text).filter(|line| line.names().any(|listed| listed == name)) {
            let Some((_, key)) = line.options_and_key() else { continue };
            let number = line.number;
            if !given.contains(&key.line()) {
                let other = key.fingerprint();
                warnings.push(format!("line {number} still trusts {other} as {name} too"));
            } else if line.plainly_allows(&key) {
                present.insert(key.line());
            } else {
                warnings.push(format!("the conditions on line {number} no longer bind {name}"));
            }
            warnings.truncate(text::SCREENFUL);
        }
        for key in keys.iter().map(PublicKey::line).filter(|key| present.insert(key.clone())) {
            list_file::append(&mut bytes, name, &key);
        }
        if keys.iter().any(|key| key.certificate().is_some()) {
            warnings.push(
                "a certificate that is listed itself is trusted even after it expires; \
                 to honour its dates, write a cert-authority line for its authority instead"
                    .to_owned(),
            );
        }
        let changed = bytes.len() != length;
        if changed {
            file.write(&bytes)?;
        }
        let signers = keys.iter().map(|key| AllowedSigner::new(name, None, key)).collect();
        Ok(EditedSigners { path: self.absolute()?, changed, signers, warnings })
    }

    /// Removes `name` from every line, and each line that then names nobody. A name that
    /// is not listed gives a warning.
    pub fn remove(&self, name: &str, control: &Control) -> Result<EditedSigners> {
        let path = self.absolute()?;
        let mut signers = Vec::new();
        let mut changed = false;
        let mut warnings = Vec::new();
        if exists(&self.path).cannot("stat", &self.path)? {
            let file = self.lock(control)?;
            let kept = list_file::without(&file.read()?, name, |line| {
                changed = true;
                signers.extend(AllowedSigner::of(line));
            });
            if changed {
                file.write(&kept)?;
                warnings = still_trusted(&text_of(&kept), &signers);
            }
        } else if !self.is_own {
            return Err(Error::about(Code::NotFound, &self.path, "does not exist")
                .with_hint("check the path"));
        }
        if !changed {
            warnings.push(format!("{} is not a name in {}", text::quote(name), text::quote(&path)));
        }
        Ok(EditedSigners { path, changed, signers, warnings })
    }

    fn lock(&self, control: &Control) -> Result<ListFile> {
        if self.path == Path::new("-") {
            return Err(Error::new(Code::Usage, "a list on stdin cannot be edited"));
        }
        ListFile::lock(&self.path, if self.is_own { 0o700 } else { 0o777 }, control)
    }

    fn absolute(&self) -> Result<PathBuf> {
        paths::resolve_parent(&self.path)
    }
}

/// Trust goes by the key, so a key that keeps another name is not shut out.
fn still_trusted(list: &str, removed: &[AllowedSigner]) -> Vec<String> {
    let removed: HashSet<_> = removed.iter().map(|it| &it.signer).collect();
    let left = list::lines(list).filter_map(|line| AllowedSigner::of(&line));
    let left = left.filter(|left| removed.contains(&left.signer)).take(text::SCREENFUL);
    left.map(|left| format!("{} is still trusted as {}", left.signer, text::quote(left.name)))
        .collect()
}

fn check_name(name: &str) -> Result<()> {
    let is_refused = |c: char| {
        RESERVED.contains(&c) || c.is_whitespace() || (c != '\'' && c.escape_debug().len() > 1)
    };
    let problem = if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        format!("it must have 1 to {MAX_NAME_BYTES} bytes")
    } else if let Some(refused) = name.chars().find(|&c| is_refused(c)) {
        format!("it holds {refused:?}")
    } else if name.starts_with('#') {
        "it would start a comment".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::new(Code::Usage, format!("{} cannot name a signer: {problem}", text::quote(name)))
        .with_hint("use one word, such as builder or ci@example.com"))
}
