//! Decides what is swapped into a destination, builds all of it, then swaps it.

use std::collections::BTreeMap;
use std::path::Path;

use super::delivery::Delivery;
use super::swap::{self, Berth, Swap};
use crate::base::{Code, Context, Error, Name, RelPath, Result};
use crate::fs::{self, Cursor, OutputDir, Staging, Tree, paths};
use crate::model::{Entry, Modes, Node, Placed, SUPPLIED_MODE};
use crate::snapshot::TREE;
use crate::sys::{Dir, Kind, ListBuffer, OsError};

/// A subtree of the delivery, and the name that it takes in its directory.
struct Part<'a> {
    top: RelPath,
    name: Name<'a>,
    entries: &'a [Entry],
    replaces: bool,
}

/// Gives warnings.
pub(super) fn fill(delivery: &Delivery, dest: &Path) -> Result<Vec<String>> {
    match (Dir::open(dest), paths::split(dest)) {
        (Err(OsError::NotFound), Some((parent, name))) => create(delivery, parent, name, dest),
        (opened, _) => {
            update(delivery, &opened.map_err(|cause| Error::input("open", dest, cause))?, dest)
        }
    }
}

/// A new destination appears whole, and no more open than the snapshot is.
fn create(delivery: &Delivery, parent: &Path, name: Name, dest: &Path) -> Result<Vec<String>> {
    let folder = delivery.snapshot.dir.stat().cannot("stat", delivery.snapshot.path())?;
    let mode = SUPPLIED_MODE & (folder.identity.permissions() | 0o700);
    let top = Entry { path: RelPath::root(), node: Node::Directory { mode } };
    let entries: Vec<_> = [top].into_iter().chain(delivery.entries.iter().cloned()).collect();
    let whole = Part { top: RelPath::root(), name, entries: &entries, replaces: false };
    build_and_swap(delivery, &[(Berth::as_it_is(OutputDir::create(parent)?), vec![whole])], dest)
}

fn update(delivery: &Delivery, top: &Dir, dest: &Path) -> Result<Vec<String>> {
    let entries = &delivery.entries[..];
    let mut cursor = Cursor::new(top);
    let points: Vec<(usize, bool)> = if delivery.roots.iter().any(|root| root.target.is_root()) {
        refuse_occupied(top, dest, delivery.control.threads())?;
        Entry::children(entries, 0..entries.len()).map(|index| (index, false)).collect()
    } else {
        let points = delivery.roots.iter().map(|root| swap_point(&mut cursor, &root.target, dest));
        let mut points = points.collect::<Result<Vec<_>>>()?;
        points.dedup();
        points
            .into_iter()
            .filter_map(|(path, replaces)| Some((Entry::find(entries, &path)?, replaces)))
            .collect()
    };

    let mut by_parent = BTreeMap::<_, Vec<_>>::new();
    for (index, replaces) in points {
        let (top, entries) = (&entries[index].path, &entries[index..Entry::end_of(entries, index)]);
        let Some((parent, name)) = top.split_last() else { continue };
        by_parent.entry(parent.to_path()).or_default().push(Part {
            top: top.clone(),
            name,
            entries,
            replaces,
        });
    }
    let berths = by_parent.into_iter().map(|(parent, parts)| {
        let path = dest.join(&parent).components().collect();
        let dir = cursor.enter(parent.borrowed()).and_then(Dir::reopen).cannot("open", &path)?;
        Ok((Berth::writable(OutputDir::existing(dir, path))?, parts))
    });
    build_and_swap(delivery, &berths.collect::<Result<Vec<_>>>()?, dest)
}

/// The topmost path on the way to `target` that is not a directory to be kept,
/// and whether something is there.
fn swap_point(cursor: &mut Cursor, target: &RelPath, dest: &Path) -> Result<(RelPath, bool)> {
    for step in target.descent() {
        let found = cursor.parent_of(&step).and_then(|(dir, name)| dir.stat_child(name));
        match found.map(|stat| stat.identity.kind()) {
            Err(OsError::NotFound) => return Ok((step, false)),
            Err(cause) => return Err(cause).cannot("stat", dest.join(&step)),
            Ok(Kind::Symlink) if step != *target => {
                let problem =
                    format!("is a link on the way to the target {target}, and is not followed");
                return Err(Error::about(Code::Symlink, step, problem)
                    .with_hint("remove the link from the destination"));
            }
            Ok(Kind::Directory) => {}
            Ok(_) => return Ok((step, true)),
        }
    }
    Ok((target.clone(), true))
}

/// A root at `.` would replace everything, a clone's history included.
fn refuse_occupied(top: &Dir, dest: &Path, threads: usize) -> Result<()> {
    fs::sweep(top, threads);
    let mut is_empty = true;
    top.list(&mut ListBuffer::default(), |_, _, _| is_empty = false).cannot("list", dest)?;
    if is_empty {
        return Ok(());
    }
    Err(Error::about(
        Code::OutputExists,
        dest,
        "is not empty, and the snapshot is of a whole directory",
    )
    .with_hint("name a new or empty folder, or capture the paths to replace by name"))
}

fn build_and_swap(
    delivery: &Delivery,
    berths: &[(Berth, Vec<Part>)],
    dest: &Path,
) -> Result<Vec<String>> {
    let (control, threads) = (delivery.control, delivery.control.threads());
    // Declared first, so that the locks outlive what they guard.
    let mut guards = Vec::new();
    let mut swaps = Vec::new();
    for (berth, parts) in berths {
        let output_dir = &berth.output_dir;
        fs::sweep(&output_dir.dir, threads);
        let guard = Staging::create(output_dir, threads)?;
        let ((_, umask), guard_name) = (guard.create_dir(TREE)?, guard.name.clone());
        guards.push(guard);
        for (number, part) in parts.iter().enumerate() {
            // Beside its target: a directory without its write bit cannot change parents.
            let staged = guard_name.companion(number);
            let moved = Some((part.top.clone(), staged.as_name().into()));
            swaps.push(Swap {
                output_dir,
                staged,
                name: part.name,
                replaces: part.replaces,
                threads,
            });
            let tree = Tree {
                dir: &output_dir.dir,
                shown: dest,
                moved,
                modes: Modes::Thawed,
                umask,
                flusher: None,
                control,
            };
            delivery.write(part.entries, &tree)?;
        }
    }
    control.check()?;
    swap::all(&swaps)
}
