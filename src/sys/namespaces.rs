//! The namespaces of a sandbox, and entering them from outside.
//!
//! Only a process with one thread can enter them, so that is always done after a fork.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

use rustix::fs::{Mode, OFlags};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use rustix::thread::{self, UnshareFlags};

use super::procfs::Pid;
use super::{checked, socket};

/// Those of a process that are not ours too.
pub(crate) struct Namespaces {
    /// The user namespace that owns the others. Entering it gives the right to enter them.
    owner: Option<File>,
    others: Vec<File>,
    mounts: File,
    /// Bubblewrap may leave its command in a second user namespace, which owns nothing.
    users: Option<File>,
}

impl Namespaces {
    pub(crate) fn of(pid: Pid) -> io::Result<Self> {
        let mounts = open(pid, "mnt")?;
        let owner = owner_of(&mounts)?;
        let mut others = Vec::new();
        for kind in ["pid", "ipc", "uts", "net", "cgroup"] {
            match open(pid, kind) {
                // The kernel may be built without them.
                Err(cause) if kind == "cgroup" && cause.kind() == io::ErrorKind::NotFound => {}
                opened => others.extend(unless_ours(opened?, kind)?),
            }
        }
        let users = open(pid, "user")?;
        let users = (inode_of(&users)? != inode_of(&owner)?).then_some(users);
        Ok(Self { owner: unless_ours(owner, "user")?, others, mounts, users })
    }

    /// Runs after a fork. The next child of this process is then inside the sandbox.
    ///
    /// The process also gets a UTS namespace of its own, which is returned. That is a copy of
    /// the sandbox's, so it changes nothing. But every descendant inherits it, however it
    /// detaches itself, so it marks them.
    pub(super) fn enter(&self) -> io::Result<OwnedFd> {
        self.owner.iter().chain(&self.others).try_for_each(enter)?;
        // SAFETY: the table of descriptors is not among what is unshared.
        unsafe { thread::unshare_unsafe(UnshareFlags::NEWUTS) }?;
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let mark = rustix::fs::open(c"/proc/self/ns/uts", flags, Mode::empty())?;
        [&self.mounts].into_iter().chain(&self.users).try_for_each(enter).map(|()| mark)
    }
}

/// Listens on `port` in the private network of the process `pid`, which has only a loopback
/// device. That need not be up yet.
pub(crate) fn listen_in_network_of(pid: Pid, port: u16) -> io::Result<Vec<TcpListener>> {
    let network = open(pid, "net")?;
    let owner = unless_ours(owner_of(&network)?, "user")?;
    let (ours, theirs) = UnixStream::pair()?;
    let listen = |family, address: SocketAddr| -> io::Result<OwnedFd> {
        let listener = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        if address.is_ipv6() {
            sockopt::set_ipv6_v6only(&listener, true)?;
        }
        net::bind(&listener, &address)?;
        net::listen(&listener, libc::SOMAXCONN)?;
        Ok(listener)
    };
    let work = || {
        owner.iter().chain([&network]).try_for_each(enter)?;
        let first = listen(AddressFamily::INET, (Ipv4Addr::UNSPECIFIED, port).into())?;
        match listen(AddressFamily::INET6, (Ipv6Addr::UNSPECIFIED, port).into()) {
            Ok(second) => socket::send(&theirs, &[0], &[first.as_fd(), second.as_fd()]),
            // The kernel may have no IPv6.
            Err(_) => socket::send(&theirs, &[0], &[first.as_fd()]),
        }
    };
    let mut status = 0;
    // SAFETY: the child makes only system calls, neither allocates nor locks, and never
    // returns. The pointer outlives the call.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::_exit(
                work().map_or_else(|cause| cause.raw_os_error().unwrap_or(libc::EIO), |_| 0),
            );
        }
        checked(child)?;
        rustix::io::retry_on_intr(|| checked(libc::waitpid(child, &mut status, 0)))?;
    }
    match status {
        0 => Ok(socket::receive(ours, &mut [0])?.1.into_iter().map(TcpListener::from).collect()),
        _ if libc::WIFEXITED(status) => {
            Err(io::Error::from_raw_os_error(libc::WEXITSTATUS(status)))
        }
        _ => Err(io::Error::other("the process that entered the network was killed")),
    }
}

fn open(pid: Pid, kind: &str) -> io::Result<File> {
    File::open(format!("/proc/{pid}/ns/{kind}"))
}

fn inode_of(namespace: &File) -> io::Result<u64> {
    Ok(namespace.metadata()?.ino())
}

fn unless_ours(namespace: File, kind: &str) -> io::Result<Option<File>> {
    let ours = fs::metadata(format!("/proc/thread-self/ns/{kind}"))?.ino();
    Ok((inode_of(&namespace)? != ours).then_some(namespace))
}

fn owner_of(namespace: &File) -> io::Result<File> {
    // SAFETY: this request takes no argument, and returns a new descriptor that nothing else owns.
    unsafe {
        let owner = libc::ioctl(namespace.as_raw_fd(), libc::NS_GET_USERNS);
        checked(owner)?;
        Ok(File::from_raw_fd(owner))
    }
}

fn enter(namespace: &File) -> io::Result<()> {
    Ok(thread::move_into_link_name_space(namespace.as_fd(), None)?)
}
