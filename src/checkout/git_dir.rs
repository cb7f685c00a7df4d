//! Makes a `.git` for a commit. Every file in it is written here, and none is
//! copied from the source, so nothing of the source can come along.

use super::budget::Budget;
use super::listing::CommitEntry;
use super::output::{self, Output, Target};
use super::packs::{PackFile, Tips};
use super::view::{self, View};
use crate::base::{Name, RelPath, Result};
use crate::git::DOT_GIT;
use crate::model::Entry;

const FILE_MODE: u32 = 0o644;
const DIRECTORIES: [&str; 6] = [".", "objects", "objects/pack", "refs", "refs/heads", "refs/tags"];

/// Without this, git would compare each Git LFS file with its pointer. It is not
/// `required`, so that git still works where `git-lfs` is not installed.
const LFS_FILTER: &str = "\
[filter \"lfs\"]
\tclean = git-lfs clean -- %f
\tsmudge = git-lfs smudge -- %f
";

/// Gives the entries in manifest order.
pub(super) fn write(
    view: &View,
    rows: &[CommitEntry],
    tips: &Tips,
    packs: &[PackFile],
    mut output: Output,
    budget: &mut Budget,
) -> Result<Vec<Entry>> {
    let inside = |path: &str| {
        let names = path.split('/').filter_map(|name| Name::new(name.as_bytes()));
        names.fold(RelPath::from(DOT_GIT), |path, name| path.child(name))
    };
    for path in DIRECTORIES.map(inside) {
        budget.add_entry(&path)?;
        output.entries.push(Entry::supplied(path));
    }
    let mut admit = |name: &str, size| {
        let path = inside(name);
        budget.add_entry(&path)?;
        budget.add_bytes(&path, size).map(|()| Target { path, mode: FILE_MODE, size })
    };

    let filter = if rows.iter().any(|row| row.attributes.uses_lfs) { LFS_FILTER } else { "" };
    let tags = tips.tags.iter().map(|tag| [tag.object.as_bytes(), b" ", &tag.name, b"\n"].concat());
    let texts = [
        // A branch's name would be the source's, or an invented one.
        ("HEAD", format!("{}\n", view.commit).into_bytes()),
        ("config", (view.format_config() + filter).into_bytes()),
        ("packed-refs", tags.flatten().collect()),
        ("shallow", view::one_per_line(tips.shallow.iter()).0),
    ];
    for (name, text) in texts.iter().filter(|(_, text)| !text.is_empty()) {
        output.write(&admit(name, text.len() as u64)?, |take| take(0, text))?;
    }

    for PackFile { name, recipe } in packs {
        let from = view.path.join(name);
        let path = format!("objects/pack/{name}");
        let earlier = output.made.earlier(recipe).filter(|file| file.path == inside(&path));
        let size = earlier.map_or_else(|| output::size_of(&from), |file| Ok(file.size))?;
        let target = admit(&path, size)?;
        if !output.reuse(&target, *recipe) {
            output.copy_temporary(&target, &from)?;
        }
    }
    // Git filled this index from the commit alone, so it holds no stat data.
    let index = view.path.join(".git/index");
    output.copy_temporary(&admit("index", output::size_of(&index)?)?, &index)?;
    output.entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(output.entries)
}
