//! Receives UDP datagrams for `netcatudp` and `syslogudp`.
//!
//! A sender cannot be slowed down, so datagrams that find no room are dropped. Weir counts both its own drops and the
//! kernel's.

use std::fs;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use memchr::memchr;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::SockRef;
use weir_core::fault::Fault;

use crate::connector::protocol::net::Address;
use crate::connector::source::push::{Inbox, Parcel, Sampler};

pub const LARGEST: usize = 1 << 16;
/// The size of the socket's receive buffer that is requested. The kernel may grant less.
const QUEUE_BYTES: usize = 8 << 20;
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// How long the receiver waits for room in a full log before it drops events. The socket's buffer fills meanwhile.
const WAIT_FOR_ROOM: Duration = Duration::from_millis(200);
const SECOND: Duration = Duration::from_secs(1);

pub fn describe(address: &Address) -> String {
    format!("{address} (UDP)")
}

pub fn probe(address: &Address) -> Result<String> {
    address.bind_udp().map(|_| format!("can listen on {}", describe(address)))
}

/// Binds the socket, and starts the receiving thread. `take` makes the event of each datagram and its sender.
pub fn start(
    name: &str,
    address: &Address,
    inbox: Inbox,
    take: impl FnMut(&[u8], SocketAddr, &mut Parcel) + Send + 'static,
) -> Result<()> {
    let socket = address.bind_udp()?;
    socket.set_nonblocking(true)?;
    SockRef::from(&socket).set_recv_buffer_size(QUEUE_BYTES).ok();
    let bound = socket.local_addr()?;
    let receiver = Receiver { socket, inbox, loss: Fault::minor(name), system_loss: Fault::minor(name) };
    let parcel = Parcel::new(describe(address));
    thread::Builder::new().name("datagrams".to_owned()).spawn(move || receiver.run(parcel, take))?;
    tracing::info!("{name}: listening on {bound}");
    Ok(())
}

/// Treats each line of a sample as a datagram, and rejects a line that is too long for a datagram.
pub fn sampler<'a>(mut take: impl FnMut(&[u8], &mut Parcel) + 'a) -> Sampler<'a> {
    let mut is_inside_line = false;
    Box::new(move |piece, parcel| {
        match piece.len() {
            0 => return,
            _ if is_inside_line => {}
            LARGEST.. => parcel.reject(piece, "no datagram can be this long".to_owned()),
            _ => take(piece, parcel),
        }
        is_inside_line = !piece.ends_with(b"\n");
    })
}

/// As in Flume, a datagram's event ends at its first LF. More text becomes a dead letter.
pub fn first_line<'a>(datagram: &'a [u8], parcel: &mut Parcel) -> &'a [u8] {
    let Some(end) = memchr(b'\n', datagram) else { return datagram };
    let rest = &datagram[end + 1..];
    if rest.iter().any(|byte| !byte.is_ascii_whitespace() && *byte != 0) {
        parcel.reject(rest, "this followed the first line of a datagram, which holds one event".to_owned());
    }
    &datagram[..end]
}

/// The socket is the first field, so that it is dropped, and its port is free, before the producer counts as ended.
struct Receiver {
    socket: UdpSocket,
    inbox: Inbox,
    /// Weir's drops and the kernel's drops are separate faults. They often come together, and would alternate in the
    /// log.
    loss: Fault,
    system_loss: Fault,
}

impl Receiver {
    fn run(self, mut parcel: Parcel, mut take: impl FnMut(&[u8], SocketAddr, &mut Parcel)) {
        let mut buffer = vec![0; LARGEST];
        let (mut timeout, mut closing_since) = (WAIT_FOR_ROOM, None);
        let (mut system_drops, mut looked_at, mut has_received) = (0, Instant::now(), false);
        loop {
            if self.inbox.is_closing() {
                closing_since.get_or_insert_with(Instant::now);
            }
            let is_drained = self.fill(&mut buffer, &mut parcel, &mut take, &mut has_received);
            let is_put = parcel.events() == 0 || self.inbox.block_for_room(timeout);
            timeout = if is_put { WAIT_FOR_ROOM } else { Duration::ZERO };
            if is_put {
                self.inbox.put(&mut parcel);
            } else {
                self.count_drops(
                    &self.loss,
                    "dropped",
                    parcel.events(),
                    "the source's log is full",
                    "see why the flow is behind",
                );
                parcel.clear();
            }
            let is_done = closing_since.is_some_and(|since| is_drained || since.elapsed() > SECOND);
            if has_received && (is_done || looked_at.elapsed() > SECOND) {
                let total = dropped_by_system(&self.socket).unwrap_or(system_drops);
                let more = total.saturating_sub(system_drops);
                self.count_drops(
                    &self.system_loss,
                    "droppedBySystem",
                    more,
                    "the system's queue is full",
                    "raise net.core.rmem_max",
                );
                (system_drops, looked_at, has_received) = (total, Instant::now(), false);
            }
            if is_done {
                return;
            }
            if is_drained {
                [&self.loss, &self.system_loss].into_iter().for_each(Fault::clear_once_calm);
                poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&TICK)).ok();
            }
        }
    }

    /// Receives the datagrams that are waiting, up to a limit. Returns whether none is left.
    fn fill(
        &self,
        buffer: &mut [u8],
        parcel: &mut Parcel,
        take: &mut impl FnMut(&[u8], SocketAddr, &mut Parcel),
        has_received: &mut bool,
    ) -> bool {
        // The loop needs its own limit, because blank datagrams make no events and never fill the buffer.
        for _ in 0..4096 {
            match self.socket.recv_from(buffer) {
                Ok((length, sender)) => {
                    take(&buffer[..length], SocketAddr::new(sender.ip().to_canonical(), sender.port()), parcel);
                }
                Err(error) => {
                    self.report(&error);
                    return true;
                }
            }
            *has_received = true;
            if parcel.is_full() {
                break;
            }
        }
        false
    }

    fn report(&self, error: &io::Error) {
        if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) {
            self.system_loss.raise(format!("cannot receive: {error}"));
        }
    }

    fn count_drops(&self, fault: &Fault, counter: &'static str, count: u64, cause: &str, help: &str) {
        if count == 0 {
            return;
        }
        self.inbox.count(counter, count);
        fault.raise(format!("datagrams are being dropped: {cause}\n  help: {help}, or send over TCP"));
    }
}

/// How many datagrams the kernel has dropped for the socket. In `/proc/net/udp`, the tenth column has a socket's inode,
/// and the last column has its drops.
fn dropped_by_system(socket: &UdpSocket) -> Option<u64> {
    let inode = rustix::fs::fstat(socket).ok()?.st_ino.to_string();
    let table = if socket.local_addr().ok()?.is_ipv6() { "/proc/net/udp6" } else { "/proc/net/udp" };
    let table = fs::read_to_string(table).ok()?;
    let own = table.lines().find(|line| line.split_whitespace().nth(9) == Some(&inode))?;
    own.split_whitespace().last()?.parse().ok()
}
