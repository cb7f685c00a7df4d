//! Holds the text of a manifest until its signature has come.

use std::io::{self, Read, Write};
use std::path::Path;

use crate::base::{Cancellable, Context, Control, Result};
use crate::formats::oci::Measured;
use crate::fs::{OutputDir, StagingName};
use crate::model::{Digest, Id, Limits, Manifest};
use crate::snapshot::{MANIFEST, Signed};
use crate::store::Destination;
use crate::sys::File;

/// Text up to this size may be parsed before it is trusted.
const SMALL: usize = 2 << 20;

/// Where the text may wait.
#[derive(Clone, Copy)]
pub(super) struct Room<'a> {
    pub(super) memory_bytes: usize,
    /// The rest goes to the volume of this.
    pub(super) destination: &'a Destination,
}

impl<'a> Room<'a> {
    /// For a snapshot that is about to be written there anyway.
    pub(super) fn beside(destination: &'a Destination) -> Self {
        Self { memory_bytes: SMALL, destination }
    }
}

/// The text of a manifest that has no bad byte, and is within the limits.
pub(super) struct Spool {
    text: Text,
    /// The hash of the text as it was sent.
    pub(super) id: Id,
    /// What the manifest claims.
    digest: Digest,
}

#[derive(Default)]
struct Text {
    start: Vec<u8>,
    /// A file without a name.
    rest: Option<(File, OutputDir)>,
}

impl Spool {
    pub(super) fn screen(
        input: impl Read,
        origin: &Path,
        limits: Limits,
        room: Room,
    ) -> Result<Self> {
        let mut text = Text::default();
        let mut input = Measured::new(Recorder { input, text: &mut text, room });
        let digest = Manifest::screen(&mut input, origin, limits)?;
        let id = Id(input.take_measure().0.hash);
        Ok(Self { text, id, digest })
    }

    pub(super) fn is_large(&self) -> bool {
        self.text.rest.is_some() || self.text.start.len() > SMALL
    }

    /// The text from its start.
    pub(super) fn reader(&self) -> impl Read {
        let file = self.text.rest.as_ref().map(|(file, _)| file);
        self.text.start.as_slice().chain(Rest { file, offset: 0 })
    }
}

impl Signed for Spool {
    fn digest(&self) -> Digest {
        self.digest
    }

    fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let origin = MANIFEST.as_ref();
        let control = &Control::new();
        io::copy(&mut Cancellable { input: self.reader(), origin, control }, out).map(drop)
    }
}

impl Text {
    fn append(&mut self, bytes: &[u8], room: Room) -> Result<()> {
        if self.rest.is_none() && self.start.len() + bytes.len() <= room.memory_bytes {
            self.start.extend(bytes);
            return Ok(());
        }
        let (file, folder) = match &mut self.rest {
            Some(rest) => rest,
            none => none.insert(unnamed_file(room.destination.output_dir(&Control::new())?)?),
        };
        (&*file).write_all(bytes).cannot("write in", &folder.path)
    }
}

fn unnamed_file(folder: OutputDir) -> Result<(File, OutputDir)> {
    let name = StagingName::random();
    let file = folder.dir.create_file(name.as_name(), 0o600).cannot("write in", &folder.path)?;
    // A sweep may have been quicker, and the next one removes what is left.
    let _ = folder.dir.remove_file(name.as_name());
    Ok((file, folder))
}

/// Keeps all that is read through it.
struct Recorder<'a, R> {
    input: R,
    text: &'a mut Text,
    room: Room<'a>,
}

impl<R: Read> Read for Recorder<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.text.append(&buffer[..count], self.room).map_err(io::Error::other)?;
        Ok(count)
    }
}

struct Rest<'a> {
    file: Option<&'a File>,
    offset: u64,
}

impl Read for Rest<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.map_or(Ok(0), |file| file.read_at(buffer, self.offset))?;
        self.offset += count as u64;
        Ok(count)
    }
}
