//! Single files that readers must see whole or not at all.

use std::io::{self, BufWriter, Write};

use super::{Durability, StagingName};
use crate::base::Name;
use crate::sys::Dir;

/// Writes under a hidden name, and then renames over `name`.
pub(crate) fn replace_file(
    dir: &Dir,
    name: Name,
    mode: u32,
    durability: Durability,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let hidden = StagingName::random();
    let file = dir.create_file(hidden.as_name(), mode)?;
    let write = || {
        file.set_mode(mode)?;
        let mut out = BufWriter::with_capacity(64 << 10, &file);
        fill(&mut out)?;
        out.flush()?;
        durability.sync_file(&file)?;
        dir.rename_over(hidden.as_name(), dir, name)?;
        Ok(durability.sync_names(dir)?)
    };
    write().inspect_err(|_| _ = dir.remove_file(hidden.as_name()))
}
