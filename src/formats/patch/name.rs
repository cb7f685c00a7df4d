//! Paths in a patch: which of them git accepts, and how it spells them.

use gix_validate::path::component;

use super::Mode;
use crate::base::RelPath;

/// Git refuses a whole patch if one path has a name that some file system takes
/// for `.git`, or for `.gitmodules` in the case of a link.
pub(crate) fn is_allowed(path: &RelPath, mode: Mode) -> bool {
    // These are git's defaults on Linux.
    let options =
        component::Options { protect_windows: false, protect_hfs: false, protect_ntfs: true };
    let mode = (mode == Mode::Link).then_some(component::Mode::Symlink);
    path.as_bytes().split(|byte| b"/\\".contains(byte)).all(|name| {
        let verdict = component(name.into(), mode, options);
        !matches!(verdict, Err(component::Error::DotGitDir | component::Error::SymlinkedGitModules))
    })
}

/// A path in ASCII, in C-style quotes if it needs them. Unlike git, we also quote for
/// a space, since older versions cannot always tell where such a path ends.
pub(super) fn quoted(prefix: &str, path: &RelPath) -> String {
    let mut text = prefix.to_owned();
    for &byte in path.as_bytes() {
        match byte {
            b'"' | b'\\' => text.extend(['\\', byte.into()]),
            b' '..=b'~' => text.push(byte.into()),
            _ => text.push_str(&format!("\\{byte:03o}")),
        }
    }
    if text.contains([' ', '\\']) { format!("\"{text}\"") } else { text }
}
