//! Finds an image in a layout, and reads its blobs against their digests.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::documents::{self, MAX_DOCUMENT_BYTES, unreadable};
use super::listed::{Descriptor, ImageManifest, Index};
use super::name::NEEDED;
use super::{BLOBS, Image, MAX_LAYERS, Measured};
use crate::base::{Cancellable, Code, Control, Error, Name, Result, text};
use crate::formats::tar::{Members, invalid};
use crate::fs::paths;
use crate::model::Hash;
use crate::sys::{Dir, File, Kind, OsError};

/// The layers of one image.
pub(crate) struct Layers {
    blobs: Blobs,
    roots: Vec<Descriptor>,
    top: Descriptor,
}

struct Blobs {
    dir: Dir,
    path: PathBuf,
}

/// Fails at its end unless it was what its descriptor says.
struct Blob<'a> {
    input: Measured<&'a File>,
    /// Until the end is reached.
    expected: Option<&'a Descriptor>,
    path: &'a Path,
}

impl Layers {
    pub(crate) fn open(image: &Image) -> Result<Self> {
        let layout = paths::open_dir(image.layout())?;
        let path = image.layout();
        let index: Index = documents::read_index(&layout, path)?
            .ok_or_else(|| invalid(path, "is not an OCI layout: it has no oci-layout file"))?;
        let found = find(index.manifests.as_deref().unwrap_or_default(), image)?;
        if found.media_type.contains(".index.") || found.media_type.contains(".list.") {
            return Err(invalid(path, "holds a list of images there, not a snapshot"));
        }
        let blobs = Blobs::open(path)?;
        let (bytes, origin) = blobs.document(found)?;
        drop(index);
        let ImageManifest { config, mut layers } = documents::parse(&bytes, &origin)?;
        drop(bytes);
        blobs.document(&config)?;
        let top = layers.pop().ok_or_else(|| invalid(&origin, "lists no layers"))?;
        Ok(Self { blobs, roots: layers, top })
    }

    /// Whether every layer is there, and has its digest.
    pub(crate) fn are_intact(&self, control: &Control) -> bool {
        self.roots.iter().chain([&self.top]).all(|layer| {
            let Ok((file, path)) = self.blobs.file(layer) else { return false };
            let blob = Blob { input: Measured::new(&file), expected: Some(layer), path: &path };
            io::copy(&mut Cancellable { input: blob, origin: &path, control }, &mut io::sink())
                .is_ok()
        })
    }

    /// Reads the layer that starts with the manifest.
    pub(crate) fn read_top<T>(
        &self,
        control: &Control,
        read: impl FnOnce(&mut Members) -> Result<T>,
    ) -> Result<T> {
        self.blobs.layer(&self.top, control, read)
    }

    /// Reads the other layers of a snapshot that has so many roots.
    pub(crate) fn read_roots(
        &self,
        root_count: usize,
        control: &Control,
        mut read: impl FnMut(&mut Members) -> Result<()>,
    ) -> Result<()> {
        // An image can list one empty layer any number of times.
        if self.roots.len() > root_count + MAX_LAYERS {
            let problem = format!("has an image of {} layers", self.roots.len() + 1);
            return Err(invalid(
                &self.blobs.path,
                format!("{problem}, far more than it has roots"),
            ));
        }
        self.roots.iter().try_for_each(|layer| self.blobs.layer(layer, control, &mut read))
    }
}

fn find<'a>(listed: &'a [Descriptor], image: &Image) -> Result<&'a Descriptor> {
    let tag = image.tag_or_default();
    let tagged: Vec<_> = listed.iter().filter(|found| found.tag() == Some(tag)).collect();
    let is_needed = |found: &&Descriptor| found.tag().is_some_and(|tag| tag.starts_with(NEEDED));
    let own: Vec<_> = listed.iter().filter(|found| !is_needed(found)).collect();
    match (&own[..], &tagged[..]) {
        ([only], _) if image.tag.is_none() => Ok(only),
        (_, [found]) => Ok(found),
        (_, []) => {
            let tags = own.iter().filter_map(|found| found.tag()).take(text::SCREENFUL);
            let hint = match tags.map(text::quote).collect::<Vec<_>>().join(", ") {
                tags if tags.is_empty() => "name the layout alone: it has no tags".to_owned(),
                tags => format!("name one as DIR:TAG, such as {tags}"),
            };
            let problem = format!("has no image tagged {}", text::quote(tag));
            Err(Error::about(Code::NotFound, image.layout(), problem).with_hint(hint))
        }
        _ => {
            Err(invalid(image.layout(), format!("has several images tagged {}", text::quote(tag))))
        }
    }
}

impl Blobs {
    fn open(layout: &Path) -> Result<Self> {
        let path = layout.join(BLOBS[0]).join(BLOBS[1]);
        let dir = Dir::open(&path);
        Ok(Self { dir: dir.map_err(|cause| unreadable(&path, cause))?, path })
    }

    fn file(&self, descriptor: &Descriptor) -> Result<(File, PathBuf)> {
        let Some(hash) = descriptor.digest.strip_prefix("sha256:").and_then(Hash::from_hex) else {
            let digest = text::quote(&*descriptor.digest);
            return Err(invalid(&self.path, format!("cannot hold {digest}: it is not a SHA-256")));
        };
        let name = hash.to_hex();
        let path = self.path.join(hash.to_hex());
        let opened = self.dir.open_linked_file(Name::literal(&name)).and_then(|file| {
            let found = file.stat()?.identity;
            if found.kind() == Kind::File {
                Ok((file, found.size))
            } else {
                Err(OsError::WrongKind)
            }
        });
        match opened.map_err(|cause| unreadable(&path, cause))? {
            (file, size) if size == descriptor.size => Ok((file, path)),
            (_, size) => Err(invalid(&path, format!("has {size} bytes, not {}", descriptor.size))),
        }
    }

    fn document(&self, descriptor: &Descriptor) -> Result<(Vec<u8>, PathBuf)> {
        let (file, path) = self.file(descriptor)?;
        let bytes =
            file.read_whole(MAX_DOCUMENT_BYTES).map_err(|cause| unreadable(&path, cause))?;
        let mut measured = Measured::new(());
        measured.note(&bytes);
        measured.check(descriptor, &path).map(|()| (bytes, path))
    }

    fn layer<T>(
        &self,
        descriptor: &Descriptor,
        control: &Control,
        read: impl FnOnce(&mut Members) -> Result<T>,
    ) -> Result<T> {
        let (file, path) = self.file(descriptor)?;
        let mut blob =
            Blob { input: Measured::new(&file), expected: Some(descriptor), path: &path };
        read(&mut Members::new(&mut blob, &path, control)?)
    }
}

impl<T> Measured<T> {
    fn check(&mut self, descriptor: &Descriptor, path: &Path) -> Result<()> {
        match self.take_measure().0.to_string().eq_ignore_ascii_case(&descriptor.digest) {
            true => Ok(()),
            false => Err(invalid(path, "does not have the digest that it is named for")),
        }
    }
}

impl Read for Blob<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        if let Some(expected) = self.expected.take_if(|_| count == 0 && !buffer.is_empty()) {
            self.input.check(expected, self.path).map_err(io::Error::other)?;
        }
        Ok(count)
    }
}
