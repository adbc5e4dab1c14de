//! Carries Thrift's messages over TCP, either bare or in the frames of SASL with Kerberos (RFC 4752).
//!
//! No wait outlasts its deadline, and a flow that stops ends a wait at once.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, bail};

use super::gssapi::Context;
use super::thrift::{self, MAX_BYTES, Reply};
use crate::store::Login;

const LOOK_EVERY: Duration = Duration::from_millis(100);
const CONNECT_WITHIN: Duration = Duration::from_secs(3);

/// The statuses of the messages in which Thrift negotiates SASL.
const START: u8 = 1;
const OK: u8 = 2;
const BAD: u8 = 3;
const ERROR: u8 = 4;
const COMPLETE: u8 = 5;

/// The bits of the protections `auth`, `auth-int` and `auth-conf`.
const AUTHENTICATION: u8 = 1;
const INTEGRITY: u8 = 2;
const PRIVACY: u8 = 4;

const SET_PRINCIPAL: &str = "set hive.kerberosPrincipal to the metastore's principal, such as hive/_HOST@EXAMPLE.COM";

pub struct Transport<'a> {
    socket: BufReader<Socket<'a>>,
    /// The context, and the protection that was agreed.
    sasl: Option<(Context, u8)>,
    has_answered: bool,
}

struct Socket<'a> {
    stream: TcpStream,
    began: Instant,
    timeout: Duration,
    is_over: &'a dyn Fn() -> bool,
}

impl<'a> Transport<'a> {
    pub fn connect(host: &str, port: u16, is_over: &'a dyn Fn() -> bool) -> Result<Self> {
        let mut outcome = Err(io::Error::other("the host has no address"));
        for address in (host, port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_WITHIN));
        }
        let stream = outcome?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(LOOK_EVERY))?;
        stream.set_write_timeout(Some(LOOK_EVERY))?;
        let socket = Socket { stream, began: Instant::now(), timeout: Duration::ZERO, is_over };
        Ok(Self { socket: BufReader::new(socket), sasl: None, has_answered: false })
    }

    /// Authenticates both sides, and agrees on the strongest protection that the server offers.
    pub fn authenticate(&mut self, server: &str, login: Option<&Login>, timeout: Duration) -> Result<()> {
        let no_ticket = |cause| {
            anyhow!(
                "cannot get a Kerberos ticket for {server}: {cause} (help: check hive.kerberosPrincipal, and log in \
                 with hdfs.kerberosPrincipal and hdfs.kerberosKeytab, or with kinit)"
            )
        };
        let mut context = Context::new(server, login).map_err(no_ticket)?;
        let (token, _) = context.step(&[]).map_err(no_ticket)?;
        self.begin(timeout);
        self.send(&[START], b"GSSAPI")?;
        self.send(&[OK], &token)?;
        // A server without SASL takes the greeting for the start of a long message, and waits for the rest.
        self.first_byte().map_err(|cause| {
            anyhow!(
                "it does not take up Kerberos: {cause} (help: if the metastore has no Kerberos, set \
                 hive.kerberosPrincipal = none)"
            )
        })?;
        let (token, is_proved) = context.step(&self.challenge()?)?;
        anyhow::ensure!(is_proved, "it does not prove that it is {server}");
        self.send(&[OK], &token)?;

        let offered = context.unwrap(&self.challenge()?, false)?.first().copied().unwrap_or(0);
        let protection = [PRIVACY, INTEGRITY, AUTHENTICATION].into_iter().find(|bit| offered & bit != 0);
        let protection = protection.context("it offers no protection that SASL defines")?;
        // The three bytes are the size of the largest message that may be wrapped.
        let size = if protection == AUTHENTICATION { 0 } else { 0xff };
        self.send(&[COMPLETE], &context.wrap(&[protection, size, size, size], false)?)?;
        self.challenge()?;
        self.sasl = Some((context, protection));
        Ok(())
    }

    /// Sends a call, and reads its reply.
    pub fn exchange(&mut self, call: &[u8], timeout: Duration) -> Result<Reply> {
        self.begin(timeout);
        let Some((mut context, protection)) = self.sasl.take() else { return self.exchange_bare(call) };
        let reply = self.exchange_framed(call, &mut context, protection);
        self.sasl = Some((context, protection));
        reply
    }

    fn exchange_bare(&mut self, call: &[u8]) -> Result<Reply> {
        self.socket.get_mut().write_all(call)?;
        match self.first_byte() {
            Ok(BAD | ERROR) => bail!("it asks for Kerberos (help: {SET_PRINCIPAL})"),
            Err(error) if error.kind() == ErrorKind::ConnectionAborted && !self.has_answered => {
                bail!("{error} (help: if the metastore asks for Kerberos, {SET_PRINCIPAL})")
            }
            first => first?,
        };
        self.has_answered = true;
        Ok(thrift::read_reply(&mut self.socket)?)
    }

    /// Thrift puts each message in one frame.
    fn exchange_framed(&mut self, call: &[u8], context: &mut Context, protection: u8) -> Result<Reply> {
        let frame = if protection == AUTHENTICATION {
            self.send(&[], call)?;
            self.frame()?
        } else {
            self.send(&[], &context.wrap(call, protection == PRIVACY)?)?;
            context.unwrap(&self.frame()?, protection == PRIVACY)?
        };
        Ok(thrift::read_reply(&frame[..])?)
    }

    fn begin(&mut self, timeout: Duration) {
        let socket = self.socket.get_mut();
        (socket.began, socket.timeout) = (Instant::now(), timeout);
    }

    fn send(&mut self, status: &[u8], bytes: &[u8]) -> io::Result<()> {
        self.socket.get_mut().write_all(&[status, &(bytes.len() as u32).to_be_bytes(), bytes].concat())
    }

    /// Waits for the answer, and leaves its first byte unread.
    fn first_byte(&mut self) -> io::Result<u8> {
        self.socket.fill_buf()?.first().copied().ok_or_else(closed)
    }

    fn challenge(&mut self) -> Result<Vec<u8>> {
        let status = self.first_byte()?;
        self.socket.consume(1);
        match status {
            OK | COMPLETE => Ok(self.frame()?),
            BAD | ERROR => bail!(
                "it refuses the Kerberos ticket: {:.200?} (help: check hive.kerberosPrincipal, and see the \
                 metastore's log)",
                String::from_utf8_lossy(&self.frame()?)
            ),
            _ => bail!("its answer is not in Thrift's SASL protocol"),
        }
    }

    fn frame(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.socket.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > MAX_BYTES {
            return Err(thrift::invalid("its answer is over 128 MiB"));
        }
        let mut bytes = vec![0; length];
        self.socket.read_exact(&mut bytes).map(|()| bytes)
    }
}

impl Socket<'_> {
    /// Repeats a read or a write until it moves some bytes.
    fn wait(&mut self, mut attempt: impl FnMut(&mut TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            if (self.is_over)() {
                return Err(io::Error::other("the call is stopped with its flow"));
            }
            if self.began.elapsed() >= self.timeout {
                let timeout = humantime::format_duration(self.timeout);
                return Err(io::Error::new(ErrorKind::TimedOut, format!("no answer within {timeout}")));
            }
            match attempt(&mut self.stream).map_err(|error| (error.kind(), error)) {
                Err((ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted, _)) => {}
                Ok(0) | Err((ErrorKind::ConnectionReset | ErrorKind::BrokenPipe, _)) => return Err(closed()),
                outcome => return outcome.map_err(|(_, error)| error),
            }
        }
    }
}

impl Read for Socket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait(|stream| stream.read(buffer))
    }
}

impl Write for Socket<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.wait(|stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn closed() -> io::Error {
    io::Error::new(ErrorKind::ConnectionAborted, "it closes the connection")
}
