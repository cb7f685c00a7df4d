//! Carries a joined command's input and output.
//!
//! A background process may outlive the command, and must not keep the caller's pipes open or
//! read the user's keys. So the command gets pipes and a terminal of ours in their place.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use crate::base::{Code, Control, Error, Result};
use crate::sandbox::Program;
use crate::sandbox::supervise::POLL;
use crate::sys::wait::{self, Ready};
use crate::sys::{InnerTerminal, pipe};

/// The bytes that go from one file to another.
struct Flow {
    from: File,
    to: File,
}

#[derive(Default)]
pub(super) struct Streams {
    input: Option<Flow>,
    outputs: Vec<Flow>,
    terminal: Option<Mutex<InnerTerminal>>,
    /// The user's terminal, if that is the input.
    keys: Option<File>,
}

impl Streams {
    /// Also returns the three streams that the command gets.
    pub(super) fn new(program: Program) -> io::Result<(Self, [OwnedFd; 3])> {
        let open = |given: Option<OwnedFd>, ours: BorrowedFd| {
            given.map_or_else(|| ours.try_clone_to_owned(), Ok).map(File::from)
        };
        let stdin = open(program.stdin, io::stdin().as_fd())?;
        let stdout = open(program.stdout, io::stdout().as_fd())?;
        let stderr = open(program.stderr, io::stderr().as_fd())?;
        let mut streams = Self::default();
        let mut slave = None;
        // Both outputs get one pipe if they lead to one place, so that their lines stay in order.
        let is_merged = is_same(&stdout, &stderr)?;
        let stdout = streams.add_output(stdout, &mut slave)?;
        let stderr =
            if is_merged { stdout.try_clone()? } else { streams.add_output(stderr, &mut slave)? };
        let stdin = streams.add_input(stdin, &mut slave)?;
        Ok((streams, [stdin, stdout, stderr].map(OwnedFd::from)))
    }

    fn add_output(&mut self, outer: File, slave: &mut Option<File>) -> io::Result<File> {
        if outer.is_terminal() {
            return self.add_terminal(&outer, slave);
        } else if is_same(&outer, &File::open("/dev/null")?)? {
            return Ok(outer);
        }
        let (from, inner) = new_pipe()?;
        self.outputs.push(Flow { from, to: outer });
        Ok(inner)
    }

    fn add_input(&mut self, outer: File, slave: &mut Option<File>) -> io::Result<File> {
        let kind = outer.metadata()?.file_type();
        if outer.is_terminal() {
            let inner = self.add_terminal(&outer, slave)?;
            self.keys = Some(outer);
            return Ok(inner);
        } else if !kind.is_fifo() && !kind.is_socket() {
            return Ok(outer);
        }
        let (inner, to) = new_pipe()?;
        pipe::hold_one_piece(&to)?;
        self.input = Some(Flow { from: outer, to });
        Ok(inner)
    }

    /// One terminal serves all the streams that are terminals.
    fn add_terminal(&mut self, outer: &File, slave: &mut Option<File>) -> io::Result<File> {
        if let Some(slave) = slave {
            return slave.try_clone();
        }
        let (terminal, new) = InnerTerminal::like(outer.try_clone()?)?;
        self.outputs.push(Flow { from: terminal.master.try_clone()?, to: outer.try_clone()? });
        self.terminal = Some(Mutex::new(terminal));
        slave.insert(new).try_clone()
    }

    /// Carries the bytes until `run` has returned and all that was written by then is out.
    /// `run` gets a function that passes on the terminal's size. Also returns the outputs
    /// that some process still holds.
    pub(super) fn carry<T>(
        self,
        control: &Control,
        run: impl FnOnce(&dyn Fn()) -> Result<T>,
    ) -> (Result<T>, Vec<File>) {
        let Self { input, outputs, terminal, keys } = self;
        let mut leftovers = Vec::new();
        let failure =
            |cause| Error::new(Code::Io, format!("cannot pass on the command's streams: {cause}"));
        let resize = || {
            terminal
                .iter()
                .for_each(|it| it.lock().unwrap_or_else(PoisonError::into_inner).copy_size())
        };
        let carry = || {
            let (ended, end) = io::pipe().map_err(failure)?;
            let ended = &ended;
            thread::scope(|scope| {
                // On every way out of this scope, its threads are told to end.
                let end = end;
                let thread = thread::Builder::new;
                let feeding =
                    input.map(|flow| thread().spawn_scoped(scope, move || feed(&flow, ended)));
                let typing = terminal.as_ref().map(|inner| {
                    thread().spawn_scoped(scope, || pass_keys(keys.as_ref(), inner, ended))
                });
                feeding
                    .into_iter()
                    .chain(typing)
                    .try_for_each(|started| started.map(drop))
                    .map_err(failure)?;
                let copying = outputs
                    .into_iter()
                    .map(|flow| thread().spawn_scoped(scope, move || copy(flow, ended, control)));
                let copying = copying.collect::<io::Result<Vec<_>>>().map_err(failure)?;
                let result = run(&resize);
                drop(end);
                for copy in copying {
                    leftovers.extend(
                        copy.join()
                            .unwrap_or_else(|why| std::panic::resume_unwind(why))
                            .map_err(failure)?,
                    );
                }
                result
            })
        };
        (carry(), leftovers)
    }
}

/// Returns the source if a process still holds its other end. If the reader has gone, the
/// source is closed, so that the command finds that out as it would without us.
fn copy(
    Flow { mut from, to }: Flow,
    ended: &PipeReader,
    control: &Control,
) -> io::Result<Option<File>> {
    let mut buffer = vec![0; 64 << 10];
    // Once the command has ended, this much can still be its own output.
    let mut left = None;
    loop {
        match wait::first(&[ended.as_fd(), from.as_fd()].map(Ready::ToRead), None)? {
            None => continue,
            Some(0) if left == Some(0) || !wait::is_readable(&from, Duration::ZERO)? => {
                return Ok(Some(from));
            }
            Some(0) => _ = left.get_or_insert_with(|| pipe::capacity(&from)),
            Some(_) => {}
        }
        // A terminal gives an error where a pipe would give its end.
        let Ok(count @ 1..) = from.read(&mut buffer) else { return Ok(None) };
        left = left.map(|left| left.saturating_sub(count));
        match write_all(&to, &buffer[..count], || {
            wait::is_readable(ended, Duration::ZERO).unwrap_or(true) && control.check().is_err()
        }) {
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => return Ok(None),
            written => written?,
        }
    }
}

/// Never blocks in a write, so that an interrupt can end the wait for a reader that has stalled.
fn write_all(mut to: &File, mut bytes: &[u8], gives_up: impl Fn() -> bool) -> io::Result<()> {
    while !bytes.is_empty() {
        if wait::first(&[Ready::ToWrite(to.as_fd())], Some(POLL))?.is_none() {
            if gives_up() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            continue;
        }
        match to.write(&bytes[..bytes.len().min(pipe::PIECE_BYTES)]) {
            Err(cause) if is_temporary(&cause) => {}
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

/// Takes a piece from the source only once the command has read it. So what the command leaves
/// unread is still there for the caller's next command, as in `while read line; do …`.
fn feed(Flow { from, to }: &Flow, ended: &PipeReader) -> io::Result<()> {
    let has_ended = |other: Ready| loop {
        if let Some(first) = wait::first(&[Ready::ToRead(ended.as_fd()), other], None)? {
            return io::Result::Ok(first == 0);
        }
    };
    while !has_ended(Ready::ToRead(from.as_fd()))? {
        let offered = match pipe::offer_piece(from, to) {
            Err(cause) if is_temporary(&cause) => continue,
            Ok(0) => break,
            offered => offered?,
        };
        has_ended(Ready::ToWrite(to.as_fd()))?;
        let unread = pipe::waiting_bytes(to)?;
        // Another reader of the source may have taken some, and this must not wait for more.
        let taken = offered.saturating_sub(unread).min(pipe::waiting_bytes(from)?);
        (&*from).read_exact(&mut vec![0; taken])?;
        if unread > 0 {
            break;
        }
    }
    Ok(())
}

fn pass_keys(
    keys: Option<&File>,
    terminal: &Mutex<InnerTerminal>,
    ended: &PipeReader,
) -> io::Result<()> {
    let terminal = || terminal.lock().unwrap_or_else(PoisonError::into_inner);
    let mut typed = [0; pipe::PIECE_BYTES];
    loop {
        terminal().mirror_modes()?;
        let has_room =
            wait::first(&[Ready::ToWrite(terminal().master.as_fd())], Some(Duration::ZERO))?
                .is_some();
        let keys = keys.filter(|_| has_room && terminal().is_in_foreground());
        let awaited: Vec<_> =
            [ended.as_fd()].into_iter().chain(keys.map(AsFd::as_fd)).map(Ready::ToRead).collect();
        match (wait::first(&awaited, Some(POLL))?, keys) {
            (Some(0), _) => return Ok(()),
            (Some(_), Some(mut keys)) => match keys.read(&mut typed) {
                Err(cause) if is_temporary(&cause) => {}
                count => terminal().type_in(&typed[..count?])?,
            },
            _ => {}
        }
    }
}

fn new_pipe() -> io::Result<(File, File)> {
    io::pipe().map(|(reader, writer)| (OwnedFd::from(reader).into(), OwnedFd::from(writer).into()))
}

fn is_same(one: &File, other: &File) -> io::Result<bool> {
    let inode = |file: &File| file.metadata().map(|found| (found.dev(), found.ino()));
    Ok(inode(one)? == inode(other)?)
}

fn is_temporary(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock)
}
