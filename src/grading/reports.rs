//! The report files in a workspace. The code under test has been there, so nothing but a
//! regular file is read, and no link is followed.

use crate::base::{Context, Control, MAX_KERNEL_PATH, RelPath, Result};
use crate::formats::junit::Report;
use crate::fs::{self, Cursor};
use crate::select::{Glob, Verdict};
use crate::sys::{Dir, Kind, ListBuffer, OsError};

const MAX_FILES: usize = 10_000;
/// For all files together.
const MAX_BYTES: u64 = 256 << 20;

/// Removes whatever could pass for a report of the next run.
pub(super) fn remove(top: &Dir, glob: &RelPath, control: &Control) -> Result<()> {
    let mut cursor = Cursor::new(top);
    // A special file may be an overlay's mark of a deleted one.
    for (path, _) in
        find(top, glob, usize::MAX, control)?.iter().filter(|(_, kind)| *kind != Kind::Special)
    {
        let (dir, name) = cursor.parent_of(path).cannot("remove", path)?;
        fs::remove(dir, name, 1)?;
    }
    Ok(())
}

/// The inner error says why there is no report.
pub(super) fn read(top: &Dir, glob: &RelPath, control: &Control) -> Result<Result<Report, String>> {
    let mut found = find(top, glob, MAX_FILES + 1, control)?;
    if found.len() > MAX_FILES {
        return Ok(Err(format!("over {MAX_FILES} files match {glob}")));
    }
    found.retain(|(_, kind)| *kind == Kind::File);
    if found.is_empty() {
        return Ok(Err(format!("no regular file matches {glob}")));
    }
    let mut report = Report::default();
    let mut room = MAX_BYTES;
    let mut cursor = Cursor::new(top);
    for (path, _) in &found {
        control.check()?;
        let bytes = match cursor
            .parent_of(path)
            .and_then(|(dir, name)| dir.open_file(name)?.read_whole(room))
        {
            Err(OsError::TooLarge) => {
                return Ok(Err(format!("{path} takes the reports past {MAX_BYTES} bytes")));
            }
            Err(OsError::Denied) => return Ok(Err(format!("{path} cannot be read"))),
            read => read.cannot("read", path)?,
        };
        room -= bytes.len() as u64;
        if let Err(problem) = report.add(&bytes) {
            return Ok(Err(format!("{path} is not JUnit XML: {problem}")));
        }
    }
    Ok(Ok(report))
}

/// Stops once it has `most` matches.
fn find(top: &Dir, glob: &RelPath, most: usize, control: &Control) -> Result<Vec<(RelPath, Kind)>> {
    let glob = Glob::or_path(glob);
    let mut found = Vec::new();
    let mut pending = vec![RelPath::root()];
    let mut cursor = Cursor::new(top);
    let mut buffer = ListBuffer::default();
    while let Some(directory) = pending.pop().filter(|_| found.len() < most) {
        control.check()?;
        let listed = cursor.enter(directory.borrowed()).and_then(|dir| {
            dir.list(&mut buffer, |name, kind, _| {
                let path = directory.child(name);
                match glob.judge(path.borrowed()) {
                    Verdict::Match if found.len() < most => found.push((path, kind)),
                    Verdict::Above
                        if kind == Kind::Directory && path.as_bytes().len() < MAX_KERNEL_PATH =>
                    {
                        pending.push(path)
                    }
                    _ => {}
                }
            })
        });
        // What a command has closed holds no report.
        if listed != Err(OsError::Denied) {
            listed.cannot("list", &directory)?;
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}
