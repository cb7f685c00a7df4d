//! The variables that `setup` may use, and whose values no result may hold.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use aho_corasick::AhoCorasick;

use crate::base::{Code, Context, Control, Error, RelPath, Result, text};
use crate::fs::Cursor;
use crate::sys::{Dir, Kind};

pub(super) struct Secrets {
    pub(super) variables: Vec<(OsString, OsString)>,
    values: AhoCorasick,
}

impl Secrets {
    pub(super) fn from_env(names: &[OsString]) -> Result<Self> {
        let variable = |name: &OsString| match env::vars_os()
            .find(|(set, value)| set == name && !value.is_empty())
        {
            Some(variable) => Ok(variable),
            // The word may be `NAME=VALUE`, and the value must not be shown.
            None => Err(Error::new(
                Code::Usage,
                format!(
                    "the secret {} is not set",
                    text::quote(name.to_string_lossy().split('=').next().unwrap_or_default())
                ),
            )
            .with_hint("export the variable, and give --secret its name alone")),
        };
        let variables = names.iter().map(variable).collect::<Result<Vec<_>>>()?;
        let values = AhoCorasick::new(variables.iter().map(|(_, value)| value.as_bytes()));
        let values = values.map_err(|cause| {
            Error::new(Code::Usage, format!("cannot search for the secrets: {cause}"))
        })?;
        Ok(Self { variables, values })
    }

    /// `text` with each secret's name in place of its value.
    pub(super) fn redact(&self, text: &[u8]) -> Vec<u8> {
        let names = self.variables.iter().map(|(name, _)| [b"[", name.as_bytes(), b"]"].concat());
        self.values.replace_all_bytes(text, &names.collect::<Vec<_>>())
    }

    /// Refuses a tree that has a secret in a file, a name or a link. `place` names the tree.
    pub(super) fn refuse_in(&self, top: &Dir, place: &str, control: &Control) -> Result<()> {
        let mut cursor = Cursor::new(top);
        let mut pending = Vec::from_iter((!self.variables.is_empty()).then(RelPath::root));
        while let Some(path) = pending.pop() {
            control.check()?;
            let mut found = self.values.find(path.as_bytes());
            match cursor.stat(&path).cannot("stat", &path)?.identity.kind() {
                _ if found.is_some() => {}
                Kind::Directory => {
                    let names =
                        cursor.enter(path.borrowed()).and_then(Dir::names).cannot("list", &path)?;
                    pending.extend(names.iter().map(|name| path.join(name.borrowed())));
                }
                Kind::Symlink => {
                    let link = cursor.parent_of(&path).and_then(|(dir, name)| dir.read_link(name));
                    found = self.values.find(&link.cannot("read", &path)?);
                }
                Kind::File => {
                    let file = cursor.parent_of(&path).and_then(|(dir, name)| dir.open_file(name));
                    let file = file.cannot("read", &path)?;
                    found = self
                        .values
                        .stream_find_iter(&file)
                        .next()
                        .transpose()
                        .cannot("read", &path)?;
                }
                Kind::Special => {}
            }
            if let Some(found) = found {
                let name = text::brief(&self.variables[found.pattern().as_usize()].0);
                let shown = self.redact(path.as_bytes());
                let problem = format!("in the task's {place} holds the secret {name}");
                return Err(Error::about(
                    Code::HiddenContent,
                    std::ffi::OsStr::from_bytes(&shown),
                    problem,
                )
                .with_hint("remove that file in the same step that writes it"));
            }
        }
        Ok(())
    }
}
