//! Writes tar streams that depend on nothing but their entries.
//!
//! Headers are GNU's, whose long names carry any bytes and whose sizes have no
//! limit. A PAX record is added where an mtime is not a whole second since 1970.

use std::io::{self, Write};

use tar::{EntryType, Header};

use crate::base::Timestamp;

const BLOCK: u64 = 512;

pub(crate) struct TarWriter<W> {
    out: W,
    user: u32,
    group: u32,
}

impl<W: Write> TarWriter<W> {
    pub(crate) fn new(out: W) -> Self {
        Self { out, user: 0, group: 0 }
    }

    /// Sets the owner of every member, which is otherwise root.
    pub(crate) fn owned_by(self, user: u32, group: u32) -> Self {
        Self { user, group, ..self }
    }

    pub(crate) fn directory(&mut self, path: &[u8], mode: u32) -> io::Result<()> {
        self.header(EntryType::Directory, &[path, b"/"].concat(), b"", mode, 0, Timestamp::FIXED)
    }

    pub(crate) fn symlink(&mut self, path: &[u8], link: &[u8]) -> io::Result<()> {
        self.header(EntryType::Symlink, path, link, 0o777, 0, Timestamp::FIXED)
    }

    /// Exactly `size` bytes of [`Self::content`] must follow, then [`Self::end_file`].
    pub(crate) fn begin_file(
        &mut self,
        path: &[u8],
        mode: u32,
        size: u64,
        mtime: Timestamp,
    ) -> io::Result<()> {
        self.header(EntryType::Regular, path, b"", mode, size, mtime)
    }

    pub(crate) fn content(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes)
    }

    pub(crate) fn end_file(&mut self, size: u64) -> io::Result<()> {
        self.out.write_all(&[0; BLOCK as usize][..(size.wrapping_neg() % BLOCK) as usize])
    }

    pub(crate) fn finish(mut self) -> io::Result<W> {
        self.out.write_all(&[0; 2 * BLOCK as usize]).map(|()| self.out)
    }

    fn header(
        &mut self,
        kind: EntryType,
        path: &[u8],
        link: &[u8],
        mode: u32,
        size: u64,
        mtime: Timestamp,
    ) -> io::Result<()> {
        if mtime.nanos != 0 || mtime.seconds < 0 {
            self.extension(
                Header::new_ustar(),
                EntryType::XHeader,
                b"././@PaxHeader",
                &pax_mtime(mtime),
            )?;
        }
        let mut header = Header::new_gnu();
        let fields = header.as_old_mut();
        for (field, text, kind) in [
            (&mut fields.linkname, link, EntryType::GNULongLink),
            (&mut fields.name, path, EntryType::GNULongName),
        ] {
            let fitting = text.len().min(field.len());
            field[..fitting].copy_from_slice(&text[..fitting]);
            if fitting < text.len() {
                self.extension(Header::new_gnu(), kind, b"././@LongLink", &[text, b"\0"].concat())?;
            }
        }
        self.emit(header, kind, mode, size, mtime.seconds.max(0) as u64)
    }

    fn extension(
        &mut self,
        mut header: Header,
        kind: EntryType,
        name: &[u8],
        data: &[u8],
    ) -> io::Result<()> {
        header.as_old_mut().name[..name.len()].copy_from_slice(name);
        self.emit(header, kind, 0o644, data.len() as u64, 0)?;
        self.content(data)?;
        self.end_file(data.len() as u64)
    }

    fn emit(
        &mut self,
        mut header: Header,
        kind: EntryType,
        mode: u32,
        size: u64,
        mtime: u64,
    ) -> io::Result<()> {
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(self.user.into());
        header.set_gid(self.group.into());
        header.set_size(size);
        header.set_mtime(mtime);
        header.set_cksum();
        self.out.write_all(header.as_bytes())
    }
}

/// `LENGTH mtime=SECONDS.NANOS\n`, whose length counts its own two digits.
fn pax_mtime(mtime: Timestamp) -> Vec<u8> {
    let sign = if mtime.seconds < 0 { "-" } else { "" };
    let nanos = mtime.as_nanos().unsigned_abs();
    let record = format!(" mtime={sign}{}.{:09}\n", nanos / 1_000_000_000, nanos % 1_000_000_000);
    format!("{}{record}", record.len() + 2).into_bytes()
}
