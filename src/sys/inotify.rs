//! Reports of names that come and go in watched directories.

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

pub(crate) enum Event<'a> {
    Named {
        watch: WatchId,
        name: Name<'a>,
        is_directory: bool,
    },
    /// The queue overflowed.
    Lost,
}

impl Inotify {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    pub(crate) fn watch(&self, dir: &Dir) -> Result<WatchId> {
        let events = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        Ok(inotify::add_watch(&self.0, dir.magic_link(), events | WatchFlags::ONLYDIR)?)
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
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                report(Event::Lost);
            } else if let Some(name) = event.file_name().and_then(|n| Name::new(n.to_bytes())) {
                let is_directory = event.events().contains(ReadFlags::ISDIR);
                report(Event::Named { watch: event.wd(), name, is_directory });
            }
        }
        Ok(())
    }

    /// Waits for an event. Returns false once the other end of `stop` is closed.
    pub(crate) fn wait(&self, stop: &PipeReader) -> bool {
        let mut fds = [PollFd::new(&self.0, PollFlags::IN), PollFd::new(stop, PollFlags::IN)];
        matches!(poll(&mut fds, None), Ok(_) | Err(Errno::INTR)) && fds[1].revents().is_empty()
    }
}
