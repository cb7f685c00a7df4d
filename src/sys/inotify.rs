//! Reports of what happens in watched directories.

use std::io::PipeReader;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use rustix::io::Errno;

use super::{Dir, Result};
use crate::base::Name;

pub(crate) struct Inotify(OwnedFd);

/// The kernel gives one directory the same id for as long as it exists.
pub(crate) type WatchId = i32;

/// What a watch reports, besides names and attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Writes {
    /// A busy log would flood the queue for nothing.
    Ignored,
    Reported,
}

pub(crate) enum Event<'a> {
    /// A name was created, removed or renamed.
    Name { watch: WatchId, name: Name<'a>, is_directory: bool },
    /// An entry was written or had its attributes set. A hard link to it causes no event.
    Entry { watch: WatchId, name: Name<'a> },
    /// The directory itself was renamed or had its attributes set.
    Itself { watch: WatchId },
    /// The queue overflowed.
    Lost,
}

impl Inotify {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    /// Starts a watch, or adds to the one that is there.
    pub(crate) fn watch(&self, dir: &Dir, writes: Writes) -> Result<WatchId> {
        let mut flags = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        flags |= WatchFlags::ATTRIB | WatchFlags::MOVE_SELF | WatchFlags::DELETE_SELF;
        flags |= WatchFlags::ONLYDIR | WatchFlags::MASK_ADD;
        flags.set(WatchFlags::MODIFY, writes == Writes::Reported);
        Ok(inotify::add_watch(&self.0, dir.magic_link(), flags)?)
    }

    /// Reports at least every event that was queued when the call began.
    pub(crate) fn drain(&self, mut report: impl FnMut(Event)) -> Result<()> {
        // Bounded, because a busy writer may never let the queue run dry.
        let queued = rustix::io::ioctl_fionread(&self.0)? / size_of::<libc::inotify_event>() as u64;
        let mut buffer = [MaybeUninit::uninit(); 8 << 10];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        let mut read = 0;
        while read < queued || !reader.is_buffer_empty() {
            let event = match reader.next() {
                Err(Errno::AGAIN) => break,
                event => event?,
            };
            read += 1;
            let watch = event.wd();
            let flags = event.events();
            report(match event.file_name().and_then(|name| Name::new(name.to_bytes())) {
                _ if flags.contains(ReadFlags::QUEUE_OVERFLOW) => Event::Lost,
                None => Event::Itself { watch },
                Some(name) if flags.intersects(ReadFlags::ATTRIB | ReadFlags::MODIFY) => {
                    Event::Entry { watch, name }
                }
                Some(name) => {
                    Event::Name { watch, name, is_directory: flags.contains(ReadFlags::ISDIR) }
                }
            });
        }
        Ok(())
    }

    /// Waits for an event. Returns false once the other end of `stop` is closed.
    pub(crate) fn wait(&self, stop: &PipeReader) -> bool {
        let mut fds = [PollFd::new(&self.0, PollFlags::IN), PollFd::new(stop, PollFlags::IN)];
        matches!(poll(&mut fds, None), Ok(_) | Err(Errno::INTR)) && fds[1].revents().is_empty()
    }
}
