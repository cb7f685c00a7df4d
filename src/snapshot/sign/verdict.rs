//! Whether a list of signers allows a signature, and if not, why.
//!
//! A plain line with the signer's key decides at once. Other lines that have that key,
//! or the key of its certificate's authority, go to `ssh-keygen`.

use std::collections::HashSet;
use std::path::Path;

use super::list::{self, Line};
use super::public_key::PublicKey;
use super::{Signature, Signed, keygen};
use crate::base::{Code, Context, Error, Result};

/// Each name costs a run of `ssh-keygen`. A certificate has at most this many.
const MAX_NAMES: usize = 256;
const MAX_LINES: usize = 256;
/// A longer name is not tried, since it has to fit on a command line.
const MAX_NAME_BYTES: usize = 1024;

pub(super) enum Verdict {
    Allowed,
    Empty,
    NotListed,
    /// This line has a key, but no name before it.
    Nameless {
        line: usize,
    },
    /// A line is about the signer, and `ssh-keygen` gave this reason not to accept it.
    Refused {
        line: usize,
        reason: String,
    },
}

/// `path` names the list in errors.
pub(super) fn judge(
    text: &str,
    path: &Path,
    signature: &Signature,
    manifest: &dyn Signed,
) -> Result<Verdict> {
    // Comparing text spares us from decoding every key of a long list.
    let keys = [Some(signature.key.clone()), signature.key.authority()];
    let encoded: Vec<_> = keys.iter().flatten().map(base64).collect();
    let has_key = |text: &str| encoded.iter().any(|key| text.contains(key));
    let about_signer = || list::lines_where(text, has_key);
    if about_signer().any(|line| line.plainly_allows(&signature.key)) {
        return Ok(Verdict::Allowed);
    }
    let lines: Vec<_> =
        about_signer().filter(|line| !line.lacks_name()).take(MAX_LINES + 1).collect();
    if list::lines(text).next().is_none() {
        return Ok(Verdict::Empty);
    } else if lines.is_empty() {
        let nameless = about_signer().chain(list::lines(text).take(1)).find(Line::lacks_name);
        return Ok(nameless.map_or(Verdict::NotListed, |it| Verdict::Nameless { line: it.number }));
    }

    let names = names_to_try(&lines, &signature.key);
    let excerpt: String = lines.iter().flat_map(|line| [line.text, "\n"]).collect();
    let tried = &names[..names.len().min(MAX_NAMES)];
    let refusal = match keygen::verify(&excerpt, tried, signature, manifest)
        .cannot("run ssh-keygen for the options in", path)?
    {
        Ok(()) => return Ok(Verdict::Allowed),
        Err(refusal) => refusal,
    };
    if lines.len() > MAX_LINES || names.len() > MAX_NAMES {
        let problem = format!("has over {MAX_LINES} lines or {MAX_NAMES} names for one signer");
        return Err(Error::about(Code::InvalidKey, path, problem)
            .with_hint("use a pattern such as *@example.com in the place of many names"));
    }
    let (index, reason) =
        refusal.unwrap_or((0, "its names or options do not fit the signature".to_owned()));
    Ok(Verdict::Refused { line: lines.get(index).unwrap_or(&lines[0]).number, reason })
}

fn base64(key: &PublicKey) -> String {
    let line = key.line();
    line.split_once(' ').map_or(&*line, |(_, base64)| base64).to_owned()
}

/// `ssh-keygen` verifies for one name at a time. An authority's line can only accept a
/// name that is in the certificate, and any other line accepts a name of its own.
fn names_to_try<'a>(lines: &[Line<'a>], signer: &'a PublicKey) -> Vec<&'a str> {
    let certified = signer.certificate().into_iter().flat_map(|it| it.valid_principals());
    let own = base64(signer);
    let listed = lines.iter().filter(|line| line.text.contains(&own)).flat_map(Line::names);
    let mut seen = HashSet::new();
    let names = certified.map(String::as_str).chain(listed.filter(|name| !name.starts_with('!')));
    let names = names.filter(|name| name.len() <= MAX_NAME_BYTES && !name.contains('\0'));
    names.filter(|name| seen.insert(*name)).take(MAX_NAMES + 1).collect()
}
