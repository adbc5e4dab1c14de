//! The address that a listener binds. A host name is resolved only when the port is bound.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs, UdpSocket};

use anyhow::{Result, anyhow};
use socket2::{Domain, Socket, Type};
use weir_core::config::{Invalid, Section, Value};

/// How many clients the operating system queues until they are accepted.
pub(super) const BACKLOG: u16 = 1024;

/// A port number. 0 stands for any free port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port(pub u16);

impl Value for Port {
    const KIND: &'static str = "port";

    fn parse(text: &str) -> Result<Self, Invalid> {
        text.parse()
            .map(Self)
            .map_err(|_| Invalid::new(format!("{text:?} is not a port"), "write a number up to 65535"))
    }
}

#[derive(Clone, Debug)]
pub struct Address {
    host: String,
    port: u16,
}

/// A port that a source will bind.
pub enum Binding<'a> {
    Tcp(&'a Address),
    Udp(&'a Address),
}

impl Binding<'_> {
    /// Whether binding both ports must fail, as far as can be told without resolving a name.
    pub fn clashes_with(&self, other: &Binding) -> bool {
        let ((Binding::Tcp(one), Binding::Tcp(other)) | (Binding::Udp(one), Binding::Udp(other))) = (self, other)
        else {
            return false;
        };
        let is_wildcard = [one, other].iter().any(|address| address.ip().is_some_and(|ip| ip.is_unspecified()));
        let is_same_ip = one.ip().is_some() && one.ip() == other.ip();
        one.port == other.port
            && one.port != 0
            && (is_wildcard || is_same_ip || one.host.eq_ignore_ascii_case(&other.host))
    }
}

impl fmt::Display for Binding<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => write!(out, "{address} (TCP)"),
            Self::Udp(address) => write!(out, "{address} (UDP)"),
        }
    }
}

impl Address {
    /// No host means every address of this machine.
    pub fn new(host: Option<&str>, Port(port): Port) -> Self {
        Self { host: host.unwrap_or("0.0.0.0").trim_matches(['[', ']']).to_owned(), port }
    }

    /// Reads `bind` and `port`.
    pub fn read(keys: &mut Section, is_bind_required: bool) -> Option<Self> {
        const MEANING: &str = "The name or address to listen on. `0.0.0.0` stands for all.";
        let host: Option<String> =
            if is_bind_required { keys.required("bind", MEANING) } else { Some(keys.or("bind", "0.0.0.0", MEANING)) };
        let port = keys.required("port", "The port to listen on.");
        Some(Self::new(Some(&host?), port?))
    }

    pub fn bind_tcp(&self) -> Result<TcpListener> {
        let listen = |socket: Socket| socket.listen(BACKLOG.into()).map(|()| socket.into());
        self.bind(Type::STREAM).and_then(listen).map_err(|error| self.explain("TCP", &error))
    }

    pub fn bind_udp(&self) -> Result<UdpSocket> {
        self.bind(Type::DGRAM).map(UdpSocket::from).map_err(|error| self.explain("UDP", &error))
    }

    fn ip(&self) -> Option<IpAddr> {
        if self.host.eq_ignore_ascii_case("localhost") {
            Some(Ipv4Addr::LOCALHOST.into())
        } else {
            self.host.parse().ok()
        }
    }

    fn bind(&self, kind: Type) -> io::Result<Socket> {
        // Like Java, prefer IPv4, and let the wildcard cover IPv6 too on a machine that has it.
        let found = (self.host.as_str(), self.port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
        let mut address = found.ok_or(ErrorKind::AddrNotAvailable)?;
        if address.ip().is_unspecified() {
            let has_ipv6 = Socket::new(Domain::IPV6, kind, None).is_ok();
            address.set_ip(if has_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() });
        }
        let socket = Socket::new(Domain::for_address(address), kind, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        // For TCP, this option lets a restarted agent bind the port at once. For UDP, it would let two agents share the
        // port.
        socket.set_reuse_address(kind == Type::STREAM)?;
        socket.bind(&address.into())?;
        Ok(socket)
    }

    fn explain(&self, protocol: &str, error: &io::Error) -> anyhow::Error {
        let (cause, help) = match error.kind() {
            ErrorKind::AddrInUse => {
                ("the port is in use".to_owned(), "stop what holds it (`ss -lntup` shows that), or choose another port")
            }
            ErrorKind::PermissionDenied => {
                (error.to_string(), "choose a port above 1023, or give the agent CAP_NET_BIND_SERVICE")
            }
            _ => (error.to_string(), "give a name or address of this machine, or 0.0.0.0 for all"),
        };
        anyhow!("cannot listen on {self} ({protocol}): {cause}\n  help: {help}")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = (self.host.escape_debug(), self.port);
        if self.host.contains(':') { write!(out, "[{host}]:{port}") } else { write!(out, "{host}:{port}") }
    }
}
