//! Records as bytes, for caches. The layout is private to one release.

use std::io::{self, Write};

use super::{Content, Listing, Record};
use crate::base::{RelPath, Timestamp};
use crate::live::Evidence;
use crate::model::Hash;
use crate::sys::{Identity, Inode};

/// Part of every cache key, so that no release reads another's layout.
pub(crate) const LAYOUT: u32 = 3;

pub(crate) fn write(records: &[Record], out: &mut dyn Write) -> io::Result<()> {
    let mut block = Vec::from((records.len() as u64).to_le_bytes());
    for record in records {
        encode(record, &mut block);
        if block.len() >= 64 << 10 {
            out.write_all(&block)?;
            block.clear();
        }
    }
    out.write_all(&block)
}

/// Reads one list of records off the front of `bytes`.
pub(crate) fn read(bytes: &mut &[u8]) -> Option<Vec<Record>> {
    let mut input = Input(bytes);
    input.records().inspect(|_| *bytes = input.0)
}

pub(crate) const IDENTITY_BYTES: usize = 52;

pub(crate) fn encode_identity(identity: &Identity) -> [u8; IDENTITY_BYTES] {
    let Identity { inode, size, mode, mtime, ctime } = identity;
    let mut bytes = [0; IDENTITY_BYTES];
    bytes[0..8].copy_from_slice(&inode.device.to_le_bytes());
    bytes[8..16].copy_from_slice(&inode.number.to_le_bytes());
    bytes[16..24].copy_from_slice(&size.to_le_bytes());
    bytes[24..28].copy_from_slice(&mode.to_le_bytes());
    for (at, time) in [(28, mtime), (40, ctime)] {
        bytes[at..at + 8].copy_from_slice(&time.seconds.to_le_bytes());
        bytes[at + 8..at + 12].copy_from_slice(&time.nanos.to_le_bytes());
    }
    bytes
}

fn encode(Record { path, identity, content }: &Record, out: &mut Vec<u8>) {
    let bytes = |out: &mut Vec<u8>, bytes: &[u8]| {
        out.extend((bytes.len() as u32).to_le_bytes());
        out.extend(bytes);
    };
    bytes(out, path.spelled());
    out.extend(encode_identity(identity));
    match content {
        Content::Directory(listing) => {
            out.push(b'd');
            out.extend(
                [
                    listing.settled,
                    listing.left_out_git,
                    listing.left_out_special,
                    listing.left_out_log,
                ]
                .map(u8::from),
            );
            out.extend(listing.ignore_token.to_le_bytes());
            out.extend(listing.group.to_le_bytes());
        }
        Content::MountPoint { settled } => out.extend([b'm', (*settled).into()]),
        Content::File { hash: Some(hash), basis } if *basis != Evidence::Reread => {
            out.push(if *basis == Evidence::Stamps { b'f' } else { b'w' });
            out.extend(hash.0);
        }
        Content::Link { text, settled } => {
            out.extend([b'l', (*settled).into()]);
            bytes(out, text);
        }
        // An equal identity would say nothing of the content, so it must be read again.
        _ => out.push(b'?'),
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()? as usize;
        self.0.split_off(..length)
    }

    fn timestamp(&mut self) -> Option<Timestamp> {
        Some(Timestamp { seconds: self.array().map(i64::from_le_bytes)?, nanos: self.u32()? })
    }

    fn records(&mut self) -> Option<Vec<Record>> {
        let mut records = Vec::new();
        for _ in 0..self.u64()? {
            let path = RelPath::exact(self.bytes()?)?;
            let inode = Inode { device: self.u64()?, number: self.u64()? };
            let size = self.u64()?;
            let identity = Identity {
                inode,
                size,
                mode: self.u32()?,
                mtime: self.timestamp()?,
                ctime: self.timestamp()?,
            };
            records.push(Record { path, identity, content: self.content()? });
        }
        Some(records)
    }

    fn content(&mut self) -> Option<Content> {
        Some(match self.array()? {
            [b'd'] => {
                let [settled, left_out_git, left_out_special, left_out_log] =
                    self.array()?.map(|flag| flag != 0);
                let ignore_token = self.u64()?;
                let group = self.u32()?;
                Content::Directory(Listing {
                    ignore_token,
                    settled,
                    group,
                    left_out_git,
                    left_out_special,
                    left_out_log,
                })
            }
            [b'm'] => Content::MountPoint { settled: self.array()? != [0] },
            [tag @ (b'f' | b'w')] => {
                let basis = if tag == b'f' { Evidence::Stamps } else { Evidence::Writeback };
                Content::File { hash: Some(Hash(self.array()?)), basis }
            }
            [b'l'] => Content::Link { settled: self.array()? != [0], text: self.bytes()?.into() },
            _ => Content::Pending,
        })
    }
}
