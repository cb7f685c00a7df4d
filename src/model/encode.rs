//! The canonical bytes. Ids and signatures are over these, so they never change.

use std::io::{self, Write};

use super::{Algorithm, Entry, Manifest, Node, TaskSandbox, Undo};
use crate::base::json;

/// Lines are gathered into writes of about this size.
const BLOCK: usize = 64 << 10;

pub(super) fn write(manifest: &Manifest, out: &mut impl Write) -> io::Result<()> {
    let format = manifest.format().name();
    let algorithm = manifest.algorithm();
    let digest = manifest.digest;
    let mut block = Vec::new();
    write!(block, r#"{{"format":"{format}","hash":"{algorithm}","digest":"{digest}","#)?;
    if let Some(git) = &manifest.git {
        block.extend(b"\"git\":");
        serde_json::to_writer(&mut block, git)?;
        block.push(b',');
    }
    if let Some(workdir) = &manifest.workdir {
        block.extend(b"\"workdir\":");
        serde_json::to_writer(&mut block, workdir)?;
        block.push(b',');
    }
    if let Some(undo) = &manifest.undo {
        block.extend(Undo::KEY);
        serde_json::to_writer(&mut block, undo)?;
        block.push(b',');
    }
    manifest.checkpoint.iter().try_for_each(|state| state.write(&mut block))?;
    if let Some(sandbox) = &manifest.sandbox {
        block.extend(TaskSandbox::KEY);
        serde_json::to_writer(&mut block, sandbox)?;
        block.push(b',');
    }
    if let Some(grading) = &manifest.grading {
        block.extend(b"\n\"grading\":");
        serde_json::to_writer(&mut block, grading)?;
        block.push(b',');
    }
    if let Some(deleted) = &manifest.deleted {
        block.extend(b"\n\"deleted\":");
        serde_json::to_writer(&mut block, deleted)?;
        block.push(b',');
    }
    block.extend(b"\n\"roots\":[");
    for (index, root) in manifest.roots.iter().enumerate() {
        block.extend(line_break(index));
        serde_json::to_writer(&mut block, root)?;
    }
    block.extend(b"\n],\n\"entries\":[");
    for (index, entry) in manifest.entries.iter().enumerate() {
        block.extend(line_break(index));
        write_entry(entry, algorithm, &mut block)?;
        if block.len() >= BLOCK {
            out.write_all(&block)?;
            block.clear();
        }
    }
    block.extend(b"\n]}\n");
    out.write_all(&block)
}

fn line_break(index: usize) -> &'static [u8] {
    if index == 0 { b"\n" } else { b",\n" }
}

/// One row, without a line break. serde_json escapes strings as RFC 8785 does.
pub(crate) fn write_entry(
    entry: &Entry,
    algorithm: Algorithm,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let octal = |mode: u32| [9, 6, 3, 0].map(|shift| b'0' + (mode >> shift & 7) as u8);
    out.extend(br#"{"path":"#);
    serde_json::to_writer(&mut *out, &entry.path)?;
    match &entry.node {
        Node::Directory { mode } => {
            out.extend(br#","kind":"directory","mode":""#);
            out.extend(octal(*mode));
            out.extend(br#""}"#);
        }
        Node::File(file) => {
            out.extend(br#","kind":"file","mode":""#);
            out.extend(octal(file.mode));
            out.extend(br#"","size":"#);
            serde_json::to_writer(&mut *out, &file.size)?;
            if let Some(mtime) = file.mtime {
                out.extend(br#","mtime_ns":""#);
                serde_json::to_writer(&mut *out, &mtime.as_nanos())?;
                out.push(b'"');
            }
            out.extend(b",\"");
            out.extend(algorithm.name().as_bytes());
            out.extend(b"\":\"");
            out.extend(const_hex::Buffer::<32>::new().format(&file.hash.0).as_bytes());
            out.extend(br#""}"#);
        }
        Node::Symlink { link } => {
            out.extend(br#","kind":"symlink","link":"#);
            serde_json::to_writer(&mut *out, &json::Bytes(link.as_ref().into()))?;
            out.push(b'}');
        }
    }
    Ok(())
}
