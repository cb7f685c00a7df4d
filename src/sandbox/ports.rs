//! Makes some ports of our loopback answer in a sandbox's private network.
//!
//! The listening sockets belong to that network, but are ours. Each connection that they
//! accept is joined to a new one in our own network, and its bytes are copied unread.

use std::collections::BTreeSet;
use std::io::{self, PipeReader, PipeWriter};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

use super::supervise::POLL;
use crate::base::{Code, Error, Result};
use crate::sys;
use crate::sys::procfs::Pid;
use crate::sys::wait::{self, Ready};

/// Each connection takes two threads and two descriptors. Further ones wait for their turn.
const MAX_CONNECTIONS: usize = 256;

/// Dropping it closes the ports and their connections.
pub(super) struct PortRelay {
    stop: Option<PipeWriter>,
    accepting: Option<JoinHandle<()>>,
}

impl PortRelay {
    /// Opens `ports` in the network of the process `inside`.
    pub(super) fn start(inside: Pid, ports: &BTreeSet<u16>) -> Result<Self> {
        let start = || {
            let mut listeners = Vec::new();
            for &port in ports {
                listeners.extend(sys::listen_in_network_of(inside, port)?);
            }
            listeners.iter().try_for_each(|listener| listener.set_nonblocking(true))?;
            let (stopped, stop) = io::pipe()?;
            let accepting = thread::Builder::new().spawn(move || accept(&listeners, &stopped))?;
            io::Result::Ok(Self { stop: Some(stop), accepting: Some(accepting) })
        };
        start().map_err(|cause| {
            Error::new(Code::CannotConfine, format!("cannot open a port in the sandbox: {cause}"))
                .with_hint("--allow-port needs user namespaces, and a bwrap that is not setuid")
        })
    }
}

impl Drop for PortRelay {
    fn drop(&mut self) {
        self.stop = None;
        self.accepting.take().map(JoinHandle::join);
    }
}

fn accept(listeners: &[TcpListener], stopped: &PipeReader) {
    let mut connections = Vec::<Weak<[TcpStream; 2]>>::new();
    let sources = [stopped.as_fd()].into_iter().chain(listeners.iter().map(AsFd::as_fd));
    let awaited: Vec<_> = sources.map(Ready::ToRead).collect();
    let mut has_failed = false;
    loop {
        connections.retain(|connection| connection.strong_count() > 0);
        // Without a free descriptor, a listener stays ready but accepts nothing.
        let ready = match std::mem::take(&mut has_failed) || connections.len() >= MAX_CONNECTIONS {
            true => wait::first(&awaited[..1], Some(POLL)),
            false => wait::first(&awaited, None),
        };
        match ready {
            Ok(None) => {}
            Ok(Some(0)) | Err(_) => break,
            Ok(Some(next)) => match listeners[next - 1].accept() {
                // If nothing listens on our side, the connection is closed at once.
                Ok((inner, _)) => connections.extend(connect(inner).ok()),
                Err(_) => has_failed = true,
            },
        }
    }
    connections.iter().filter_map(Weak::upgrade).for_each(|ends| close(&ends));
}

fn connect(inner: TcpStream) -> io::Result<Weak<[TcpStream; 2]>> {
    let port = inner.local_addr()?.port();
    let loopback: [SocketAddr; 2] =
        [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    let ends = Arc::new([inner, TcpStream::connect(&loopback[..])?]);
    for from in 0..2 {
        // The two programs have already chosen when to send.
        ends[from].set_nodelay(true)?;
        let shared = Arc::clone(&ends);
        let copy = move || {
            let to = &shared[1 - from];
            match io::copy(&mut &shared[from], &mut &*to) {
                Ok(_) => _ = to.shutdown(Shutdown::Write),
                Err(_) => close(&shared),
            }
        };
        thread::Builder::new().spawn(copy).inspect_err(|_| close(&ends))?;
    }
    Ok(Arc::downgrade(&ends))
}

fn close(ends: &[TcpStream; 2]) {
    ends.iter().for_each(|end| _ = end.shutdown(Shutdown::Both));
}
