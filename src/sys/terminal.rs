//! A terminal that stands in for the user's own, and that can be taken away again.

use std::fs::File;
use std::io::{self, Write};

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{
    self, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios, tcgetattr, tcsetattr,
};

/// The user's terminal goes on editing and echoing lines, and takes on the modes that a
/// command sets on this one. Dropping this gives it its own modes back.
pub(crate) struct InnerTerminal {
    outer: File,
    pub(crate) master: File,
    original: Termios,
    /// The local modes that the outer terminal has now.
    mirrored: LocalModes,
}

impl InnerTerminal {
    /// Also returns the side that the command gets.
    pub(crate) fn like(outer: File) -> io::Result<(Self, File)> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags)?;
        pty::unlockpt(&master)?;
        let slave = pty::ioctl_tiocgptpeer(&master, flags)?;
        let original = tcgetattr(&outer)?;
        let mut modes = original.clone();
        // With these, the bytes pass unchanged in both directions.
        modes.local_modes |= LocalModes::EXTPROC;
        modes.output_modes -= OutputModes::OPOST;
        tcsetattr(&slave, OptionalActions::Now, &modes)?;
        let mirrored = original.local_modes;
        let terminal = Self { outer, master: master.into(), original, mirrored };
        terminal.copy_size();
        Ok((terminal, slave.into()))
    }

    pub(crate) fn copy_size(&self) {
        let size = termios::tcgetwinsize(&self.outer);
        let _ = size.and_then(|size| termios::tcsetwinsize(&self.master, size));
    }

    /// Whether the keys that are typed are meant for us, and not for the user's shell.
    pub(crate) fn is_in_foreground(&self) -> bool {
        termios::tcgetpgrp(&self.outer).ok().is_none_or(|group| group == rustix::process::getpgrp())
    }

    pub(crate) fn mirror_modes(&mut self) -> io::Result<()> {
        let mut modes = tcgetattr(&self.master)?;
        modes.local_modes -= LocalModes::EXTPROC;
        if modes.local_modes != self.mirrored && self.is_in_foreground() {
            modes.output_modes = self.original.output_modes;
            tcsetattr(&self.outer, OptionalActions::Now, &modes)?;
            self.mirrored = modes.local_modes;
        }
        Ok(())
    }

    /// No bytes stand for the key that ends the input.
    pub(crate) fn type_in(&self, typed: &[u8]) -> io::Result<()> {
        let end = [self.original.special_codes[SpecialCodeIndex::VEOF]];
        (&self.master).write_all(if typed.is_empty() { &end } else { typed })
    }
}

impl Drop for InnerTerminal {
    fn drop(&mut self) {
        if self.mirrored != self.original.local_modes && self.is_in_foreground() {
            let _ = tcsetattr(&self.outer, OptionalActions::Now, &self.original);
        }
    }
}
