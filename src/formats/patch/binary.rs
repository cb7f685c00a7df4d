//! Binary hunks: a whole blob, deflated and then written in base 85.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::{Blob, PatchWriter};
use crate::base::{Context, Result};

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// A line starts with one of these, which counts its bytes from 1.
const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub(super) fn literal(out: &mut PatchWriter, blob: &mut Blob) -> Result<()> {
    out.put(format!("literal {}\n", blob.size()))?;
    let mut deflater = ZlibEncoder::new(Vec::new(), Compression::fast());
    blob.read(&mut |piece| {
        deflater.write_all(piece).cannot("write", out.shown)?;
        let deflated = deflater.get_mut();
        let in_full_lines = deflated.len() - deflated.len() % LENGTHS.len();
        out.put(lines(deflated.drain(..in_full_lines).as_slice()))
    })?;
    out.put(lines(&deflater.finish().cannot("write", out.shown)?))?;
    out.put("\n")
}

fn lines(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(bytes.len() * 4 / 3);
    for line in bytes.chunks(LENGTHS.len()) {
        text.push(LENGTHS[line.len() - 1]);
        for group in line.chunks(4) {
            let mut padded = [0; 4];
            padded[..group.len()].copy_from_slice(group);
            let number = u32::from_be_bytes(padded);
            let digit = |place| DIGITS[(number / 85_u32.pow(place) % 85) as usize];
            text.extend([4, 3, 2, 1, 0].map(digit));
        }
        text.push(b'\n');
    }
    text
}
