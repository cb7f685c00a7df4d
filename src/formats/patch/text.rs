//! Text hunks. A line ends at each LF, and any CR before that is part of it.

use std::ops::Range;

use gix_imara_diff::{Algorithm, Diff, Hunk, InternedInput, Token};

use super::{Blob, PatchWriter, Side};
use crate::base::Result;

const CONTEXT: u32 = 3;
/// The search takes time up to the power 1.5 of the lines, and cannot be interrupted.
const MAX_COMPARED_LINES: u64 = 500_000;
const NO_FINAL_BREAK: &str = "\n\\ No newline at end of file\n";

pub(super) fn hunks(out: &mut PatchWriter, old: &mut Side, new: &mut Side) -> Result<()> {
    let lines = [old.traits.lines, new.traits.lines];
    let is_comparable = lines.iter().all(|count| (1..=MAX_COMPARED_LINES).contains(count));
    if let (Blob::Loaded(old), Blob::Loaded(new), true) = (&old.blob, &new.blob, is_comparable) {
        return changed_lines(out, old, new);
    }
    header(out, 0..old.traits.lines, 0..new.traits.lines)?;
    every_line(out, b'-', &mut old.blob)?;
    every_line(out, b'+', &mut new.blob)
}

fn changed_lines(out: &mut PatchWriter, old: &[u8], new: &[u8]) -> Result<()> {
    let mut input = InternedInput::default();
    input.update_before(lines_of(old));
    input.update_after(lines_of(new));
    // Git's default. The histogram algorithm can take quadratic time.
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let changes: Vec<_> = diff.hunks().collect();
    let is_near = |one: &Hunk, next: &Hunk| next.before.start - one.before.end <= 2 * CONTEXT;
    changes.chunk_by(is_near).try_for_each(|changes| hunk(out, &input, changes))
}

/// Writes `changes`, of which there is at least one, with the lines between and around them.
fn hunk(out: &mut PatchWriter, input: &InternedInput<&[u8]>, changes: &[Hunk]) -> Result<()> {
    let first = &changes[0];
    let last = &changes[changes.len() - 1];
    let leading = first.before.start.min(CONTEXT);
    let trailing = (input.before.len() as u32 - last.before.end).min(CONTEXT);
    let widened = |start: u32, end: u32| u64::from(start - leading)..u64::from(end + trailing);
    let old = widened(first.before.start, last.before.end);
    header(out, old, widened(first.after.start, last.after.end))?;

    let mut put = |sign: u8, side: &[Token], range: Range<u32>| {
        side[range.start as usize..range.end as usize].iter().try_for_each(|&token| {
            let line = input.interner[token];
            out.put([sign])?;
            out.put(line)?;
            if line.ends_with(b"\n") { Ok(()) } else { out.put(NO_FINAL_BREAK) }
        })
    };
    let mut next = first.before.start - leading;
    for change in changes {
        put(b' ', &input.before, next..change.before.start)?;
        put(b'-', &input.before, change.before.clone())?;
        put(b'+', &input.after, change.after.clone())?;
        next = change.before.end;
    }
    put(b' ', &input.before, next..next + trailing)
}

/// The ranges count lines from 0.
fn header(out: &mut PatchWriter, old: Range<u64>, new: Range<u64>) -> Result<()> {
    let spelled = |range: Range<u64>| match range.end - range.start {
        0 => format!("{},0", range.start),
        1 => format!("{}", range.start + 1),
        count => format!("{},{count}", range.start + 1),
    };
    out.put(format!("@@ -{} +{} @@\n", spelled(old), spelled(new)))
}

fn every_line(out: &mut PatchWriter, sign: u8, blob: &mut Blob) -> Result<()> {
    let mut is_at_start = true;
    blob.read(&mut |piece| {
        let mut signed = Vec::with_capacity(piece.len());
        for part in lines_of(piece) {
            signed.extend(is_at_start.then_some(sign));
            signed.extend_from_slice(part);
            is_at_start = part.ends_with(b"\n");
        }
        out.put(signed)
    })?;
    if is_at_start { Ok(()) } else { out.put(NO_FINAL_BREAK) }
}

fn lines_of(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}
