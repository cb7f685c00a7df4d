//! Writes patches in git's format, which `git apply` takes.
//!
//! A patch holds the bytes that the files have on disk, with no line ending converted.
//! Memory does not grow with a file's size, provided that a large one is streamed.

mod binary;
mod blob;
mod name;
mod text;

use std::io::Write;
use std::path::Path;

use self::blob::Traits;
pub(crate) use self::blob::{Blob, Visit};
pub(crate) use self::name::is_allowed;
use crate::base::{Context, Control, RelPath, Result};
use crate::git::objects::ObjectFormat;

/// `git apply` refuses a patch of this size or more.
pub(crate) const MAX_APPLIED_BYTES: u64 = 1023 << 20;

/// All that git knows of an entry's kind and permissions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Regular,
    Executable,
    Link,
}

impl Mode {
    pub(crate) fn of_file(permissions: u32) -> Self {
        if permissions & 0o100 == 0 { Self::Regular } else { Self::Executable }
    }

    fn octal(self) -> &'static str {
        match self {
            Self::Regular => "100644",
            Self::Executable => "100755",
            Self::Link => "120000",
        }
    }
}

/// A file or link, before or after a change.
pub(crate) struct Version<'a> {
    pub(crate) mode: Mode,
    pub(crate) blob: Blob<'a>,
}

/// One side of a file's patch. An absent file has no mode, and is empty.
struct Side<'a> {
    mode: Option<Mode>,
    blob: Blob<'a>,
    traits: Traits,
}

pub(crate) struct PatchWriter<'a> {
    out: &'a mut dyn Write,
    /// Names `out` in errors.
    shown: &'a Path,
    format: ObjectFormat,
    control: &'a Control,
    written: u64,
}

impl<'a> PatchWriter<'a> {
    pub(crate) fn new(
        out: &'a mut dyn Write,
        shown: &'a Path,
        format: ObjectFormat,
        control: &'a Control,
    ) -> Self {
        Self { out, shown, format, control, written: 0 }
    }

    pub(crate) fn written(&self) -> u64 {
        self.written
    }

    /// Adds a change of mode alone, for which no content is needed.
    pub(crate) fn change_mode(&mut self, path: &RelPath, old: Mode, new: Mode) -> Result<()> {
        self.heading(path, Some(old), Some(new))
    }

    /// Adds a file or link that was created, deleted or given other content.
    pub(crate) fn change(
        &mut self,
        path: &RelPath,
        old: Option<Version>,
        new: Option<Version>,
    ) -> Result<()> {
        let old = &mut self.side(old)?;
        let new = &mut self.side(new)?;
        let changes_kind = (old.mode == Some(Mode::Link)) != (new.mode == Some(Mode::Link));
        // Under a `text` attribute, git strips the old file's CRs unless a text hunk
        // shows them. A binary patch would then not find the blob id that it names.
        let hides_crs = old.traits.has_cr && !old.traits.is_binary && new.traits.is_binary;
        if old.mode.is_some() && new.mode.is_some() && (changes_kind || hides_crs) {
            self.file(path, old, &mut self.side(None)?)?;
            return self.file(path, &mut self.side(None)?, new);
        }
        self.file(path, old, new)
    }

    fn side<'v>(&self, version: Option<Version<'v>>) -> Result<Side<'v>> {
        let Some(Version { mode, mut blob }) = version else {
            let blob = Blob::Loaded(Vec::new());
            return Ok(Side { mode: None, blob, traits: Traits::of_absent(self.format) });
        };
        Ok(Side { mode: Some(mode), traits: blob.traits(self.format)?, blob })
    }

    fn file(&mut self, path: &RelPath, old: &mut Side, new: &mut Side) -> Result<()> {
        self.heading(path, old.mode, new.mode)?;
        let kept = old.mode.filter(|_| old.mode == new.mode);
        let kept = kept.map(|mode| format!(" {}", mode.octal())).unwrap_or_default();
        self.put(format!("index {}..{}{kept}\n", old.traits.id, new.traits.id))?;
        if old.traits.is_binary || new.traits.is_binary {
            self.put("GIT binary patch\n")?;
            // The second is for `git apply --reverse`.
            binary::literal(self, &mut new.blob)?;
            binary::literal(self, &mut old.blob)
        } else if old.traits.lines + new.traits.lines == 0 {
            Ok(())
        } else {
            let label = |prefix, side: &Side| match side.mode {
                Some(_) => name::quoted(prefix, path),
                None => "/dev/null".to_owned(),
            };
            self.put(format!("--- {}\n+++ {}\n", label("a/", old), label("b/", new)))?;
            text::hunks(self, old, new)
        }
    }

    fn heading(&mut self, path: &RelPath, old: Option<Mode>, new: Option<Mode>) -> Result<()> {
        let modes = match (old.map(Mode::octal), new.map(Mode::octal)) {
            (None, Some(new)) => format!("new file mode {new}\n"),
            (Some(old), None) => format!("deleted file mode {old}\n"),
            (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
            _ => String::new(),
        };
        let a = name::quoted("a/", path);
        let b = name::quoted("b/", path);
        self.put(format!("diff --git {a} {b}\n{modes}"))
    }

    fn put(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.control.check()?;
        self.written += bytes.as_ref().len() as u64;
        self.out.write_all(bytes.as_ref()).cannot("write", self.shown)
    }
}
