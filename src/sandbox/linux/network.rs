//! Whom a command may connect to. The supervisor makes each connection itself, to the address that it has judged.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{BufRead, BufReader},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use rustix::{
    fs::OFlags,
    io::{Errno, Result},
    net::{AddressFamily, Shutdown, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType},
};

use super::{
    caller::{Caller, DONE, Reply, path_through},
    supervisor::Supervisor,
};
use crate::{
    net::{is_public, is_this_machine},
    prompts::{Page, page},
    sandbox::proxy::Firewall,
};

const PAGE: Page = page!("tools/exec");
/// Connections that one command may be waiting for at once, each on a thread of ours.
const MAX_WAITING: usize = 64;
/// The latest sockets that a job's commands listened on.
const MAX_SERVERS: usize = 4096;
/// The C library tries these for every lookup of a user or a host, and does without them.
const TRIED_IN_PASSING: [&str; 2] = ["/run/nscd", "/run/systemd"];

pub struct Network {
    pub has_internet: bool,
    /// Knows the address of the proxy, and those that the config allows.
    pub firewall: Firewall,
    /// Each waiting thread holds a clone.
    pub waiting: Arc<()>,
    /// The sockets of those that wait for a connection.
    pub connecting: Mutex<Vec<Weak<OwnedFd>>>,
}

impl Drop for Network {
    /// A host that never answers would keep those threads for minutes after the command.
    fn drop(&mut self) {
        for socket in self.connecting.get_mut().iter().filter_map(Weak::upgrade) {
            _ = rustix::net::shutdown(&socket, Shutdown::Both);
        }
    }
}

/// Where to connect, and for a Unix socket the file that the address leads through.
type Peer = (SocketAddrAny, Option<OwnedFd>);

impl Supervisor {
    pub(super) fn connect(&self, caller: &Caller) -> Result<Option<Reply>> {
        let length = usize::try_from(caller.int(2))
            .ok()
            .filter(|it| *it <= size_of::<libc::sockaddr_storage>());
        let address = caller.bytes(caller.args[1], length.ok_or(Errno::INVAL)?)?;
        let peer = self.judge(caller, &address)?;
        let socket = Arc::new(socket_of(caller, caller.int(0), peer.0.address_family())?);
        let (blocks, pending) = (
            !rustix::fs::fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK),
            Arc::downgrade(&socket),
        );
        let connect = move || {
            let (address, _file) = peer;
            rustix::net::connect(socket, &address).map(|()| DONE)
        };
        if !blocks {
            return connect().map(Some);
        }
        if Arc::strong_count(&self.network.waiting) > MAX_WAITING {
            return Err(Errno::AGAIN);
        }
        let mut connecting = self.network.connecting.lock();
        connecting.retain(|socket| socket.strong_count() > 0);
        connecting.push(pending);
        let (caller, waiting) = (caller.clone(), self.network.waiting.clone());
        let thread = super::spawn("connect", move || {
            caller.reply(connect());
            drop(waiting);
        });
        thread.map(|()| None).map_err(|_| Errno::AGAIN)
    }

    fn judge(&self, caller: &Caller, address: &[u8]) -> Result<Peer> {
        let (family, rest) = address.split_first_chunk().ok_or(Errno::INVAL)?;
        let ip = match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_UNIX => return self.judge_path(caller, rest),
            // The address comes after the port, and in version 6 after the flow label too.
            libc::AF_INET => rest
                .get(2..)
                .and_then(<[u8]>::first_chunk::<4>)
                .map(|ip| IpAddr::from(*ip)),
            libc::AF_INET6 => rest
                .get(6..)
                .and_then(<[u8]>::first_chunk::<16>)
                .map(|ip| IpAddr::from(*ip)),
            _ => return Err(Errno::AFNOSUPPORT),
        };
        let (ip, port) = ip.zip(rest.first_chunk()).ok_or(Errno::INVAL)?;
        if speaks(&caller.file_of(caller.int(0))?, "UNIX") {
            // It stands in for a UDP socket.
            return Err(Errno::NETUNREACH);
        }
        let asked = SocketAddr::new(ip, u16::from_be_bytes(*port));
        self.judge_address(SocketAddr::new(ip.to_canonical(), asked.port()))?;
        Ok((asked.into(), None))
    }

    fn judge_address(&self, address: SocketAddr) -> Result<()> {
        let has_internet = self.network.has_internet;
        if self.network.firewall.admits(address) || has_internet && is_name_server(address) {
            return Ok(());
        }
        let allowed = if is_this_machine(address) {
            let listeners = listeners(address.port());
            if listeners.is_empty() {
                return Err(Errno::CONNREFUSED);
            }
            let servers = self.job.servers.lock();
            listeners.iter().all(|listener| servers.contains(listener))
        } else {
            has_internet && is_public(address.ip())
        };
        let part = if has_internet { "private address" } else { "no network" };
        if allowed {
            Ok(())
        } else {
            Err(self.refuse(PAGE.fill(part, &[("address", &address)])))
        }
    }

    fn judge_path(&self, caller: &Caller, name: &[u8]) -> Result<Peer> {
        let path = Path::new(OsStr::from_bytes(
            name.split(|byte| *byte == 0).next().unwrap_or_default(),
        ));
        // An abstract socket lies in nobody's folder.
        if path.as_os_str().is_empty() {
            return Err(Errno::ACCESS);
        }
        let file = caller.file_at(libc::AT_FDCWD, path, true)?;
        match self.real_path(&file)? {
            real if self.may_change(&real) => Ok((SocketAddrUnix::new(path_through(&file))?.into(), Some(file))),
            real if TRIED_IN_PASSING.iter().any(|folder| real.starts_with(folder)) => Err(Errno::ACCESS),
            _ => Err(self.refuse(PAGE.fill("socket", &[("path", &path.display())]))),
        }
    }

    /// Notes a server as the job's own. Without a network, it may not be one that other machines can call.
    pub(super) fn listen(&self, caller: &Caller) -> Result<Reply> {
        let (socket, reply) = if self.network.has_internet {
            (caller.file_of(caller.int(0))?, Reply::Continue)
        } else {
            let socket = caller.copy_of(caller.int(0))?;
            let address = SocketAddr::try_from(rustix::net::getsockname(&socket)?).ok();
            if let Some(address) = address.filter(|it| !it.ip().to_canonical().is_loopback() || it.port() == 0) {
                return Err(self.refuse(PAGE.fill("open server", &[("address", &address)])));
            }
            rustix::net::listen(&socket, caller.int(1))?;
            (socket, DONE)
        };
        // The call may name any file, and a file on a disk can have the same inode number as another's socket.
        if speaks(&socket, "TCP") {
            let mut servers = self.job.servers.lock();
            servers.push_front(rustix::fs::fstat(socket)?.st_ino);
            servers.truncate(MAX_SERVERS);
        }
        Ok(reply)
    }
}

/// Flask, Java and others make a UDP socket only to learn the machine's address, and stop if they get none. They are
/// given a kind of socket that a command may make anyway, and that sends nothing to any network.
pub fn in_place_of_udp(caller: &Caller) -> Result<Reply> {
    let asked = SocketFlags::from_bits_retain(caller.int(1).cast_unsigned());
    let flags = asked & SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let fd = rustix::net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
    Ok(Reply::Fd {
        fd,
        close_on_exec: asked.contains(SocketFlags::CLOEXEC),
    })
}

/// Whether a file is a socket whose protocol's name starts so. This needs no copy of it, which Docker would refuse.
fn speaks(file: &OwnedFd, protocol: &str) -> bool {
    let mut name = [0_u8; 32];
    let found = rustix::fs::getxattr(path_through(file), "system.sockprotoname", &mut name[..]);
    found.is_ok() && name.starts_with(protocol.as_bytes())
}

/// The socket that the caller wants connected or bound. Where we may not copy it, a new one takes its place.
pub fn socket_of(caller: &Caller, fd: i32, family: AddressFamily) -> Result<OwnedFd> {
    match caller.copy_of(fd) {
        Err(Errno::PERM | Errno::NOSYS) => {
            let flags = caller.flags_of(fd)?;
            let blocking = SocketFlags::from_bits_truncate((flags & libc::O_NONBLOCK).cast_unsigned());
            let socket = rustix::net::socket_with(family, SocketType::STREAM, blocking | SocketFlags::CLOEXEC, None)?;
            caller
                .give(&socket, Some(fd), flags & libc::O_CLOEXEC != 0)
                .map(|_| socket)
        }
        copied => copied,
    }
}

/// Names are looked up over TCP, at the servers that the machine uses.
fn is_name_server(address: SocketAddr) -> bool {
    if address.port() != 53 {
        return false;
    }
    let config = fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let named = config
        .lines()
        .filter_map(|line| line.strip_prefix("nameserver")?.split_whitespace().next()?.parse().ok());
    let servers: Vec<IpAddr> = named.collect();
    servers.contains(&address.ip()) || servers.is_empty() && address.ip() == Ipv4Addr::LOCALHOST
}

/// The inodes of the sockets that listen on a port, at any address.
fn listeners(port: u16) -> Vec<u64> {
    const LISTENING: &str = "0A";
    let (port, mut found) = (format!(":{port:04X}"), Vec::new());
    for table in ["/proc/net/tcp", "/proc/net/tcp6"]
        .into_iter()
        .filter_map(|path| File::open(path).ok())
    {
        for line in BufReader::new(table).lines().map_while(std::io::Result::ok).skip(1) {
            // Those that listen come first.
            let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = Vec::from_iter(line.split_whitespace())[..] else {
                break;
            };
            found.extend(inode.parse::<u64>().ok().filter(|_| local.ends_with(&port)));
        }
    }
    found
}
