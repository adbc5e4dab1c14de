//! A connection to an Avro source, on which one call is made at a time.

use std::fmt::{self, Display};
use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::connector::protocol::avro_rpc::deflate::Deflated;
use crate::connector::protocol::avro_rpc::frame::{self, FrameError, FrameReader};
use crate::connector::protocol::avro_rpc::reply::{CallResult, HandshakeMatch};
use crate::connector::protocol::avro_rpc::{MISMATCH, request};
use crate::connector::protocol::net::{ClientTls, Stream, TlsFailure};

/// The longest replies hold the text of a protocol or of an exception.
const MAX_REPLY: usize = 1 << 20;

pub struct Server {
    pub host: String,
    pub port: u16,
    pub tls: Option<ClientTls>,
    /// The compression level, if the connection is deflated.
    pub level: Option<u32>,
    pub connect_timeout: Duration,
    pub request_timeout: Duration,
    /// The order of TLS and compression that worked last. Flume 1.11 compresses what it has encrypted.
    pub compresses_last: AtomicBool,
}

pub struct Client {
    stream: Box<dyn Stream>,
    serial: u32,
    frame: Vec<u8>,
}

impl Server {
    /// Connects, and returns once the server has answered the handshake. With both TLS and compression, both orders are
    /// tried.
    pub async fn connect(&self) -> Result<Client> {
        let compresses_last = self.compresses_last.load(Ordering::Relaxed);
        let is_untrusted = |error: &anyhow::Error| {
            matches!(error.downcast_ref(), Some(TlsFailure::Untrusted(_) | TlsFailure::OtherName(_)))
        };
        match self.handshake(self.dial().await?, compresses_last).await {
            Err(first) if self.tls.is_some() && self.level.is_some() && !is_untrusted(&first) => {
                let second = self.handshake(self.dial().await?, !compresses_last).await;
                let client = second.map_err(|second| if is_untrusted(&second) { second } else { first })?;
                self.compresses_last.store(!compresses_last, Ordering::Relaxed);
                Ok(client)
            }
            result => result,
        }
    }

    async fn dial(&self) -> Result<TcpStream> {
        let dialled = timeout(self.connect_timeout, TcpStream::connect((self.host.as_str(), self.port))).await;
        let stream = dialled.map_err(|_| anyhow!("no connection within connect-timeout"))?.map_err(|error| {
            anyhow!("{error} (help: check `hostname` and `port`, and that the agent there is running)")
        })?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    async fn handshake(&self, stream: TcpStream, compresses_last: bool) -> Result<Client> {
        let deflate = |stream: Box<dyn Stream>, is_now: bool| match self.level.filter(|_| is_now) {
            Some(level) => Box::new(Deflated::new(stream, level)),
            None => stream,
        };
        let handshake = async {
            let mut stream = deflate(Box::new(BufReader::new(stream)), compresses_last);
            if let Some(tls) = &self.tls {
                stream = Box::new(tls.connect(&self.host, stream).await?);
            }
            let mut client = Client { stream: deflate(stream, !compresses_last), serial: 0, frame: Vec::new() };
            let help = "it must be an avro source whose ipFilterRules let this agent in";
            let reply = client.call(request::put_handshake).await;
            match HandshakeMatch::read(&reply.map_err(|error| anyhow!("{error} (help: {help}, and {MISMATCH})"))?) {
                Some(HandshakeMatch::Both | HandshakeMatch::Client) => Ok(client),
                _ => bail!("it does not take Flume's protocol (help: it must be an avro source)"),
            }
        };
        let late = || format!("no handshake within connect-timeout (help: {MISMATCH})");
        timeout(self.connect_timeout, handshake).await.ok().with_context(late)?
    }
}

impl Display for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = (self.host.escape_debug(), self.port);
        if self.host.contains(':') { write!(out, "[{host}]:{port}") } else { write!(out, "{host}:{port}") }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it hung up")]
pub struct HungUp;

impl Client {
    /// Calls `appendBatch`. `events` holds `count` encoded events. After an error, the client must be dropped.
    pub async fn append(&mut self, count: usize, events: &[u8], deadline: Duration) -> Result<CallResult> {
        let reply = timeout(deadline, self.call(|out| request::put_append_batch(out, count, events))).await;
        CallResult::read(&reply.ok().context("no answer within request-timeout")??).context("its answer is malformed")
    }

    async fn call(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> Result<Vec<u8>> {
        self.serial = self.serial.wrapping_add(1);
        frame::write(&mut self.frame, self.serial, fill);
        let frames = FrameReader::new(MAX_REPLY);
        let exchange = async {
            self.stream.write_all(&self.frame).await?;
            self.stream.flush().await?;
            frames.read(&mut self.stream).await
        };
        let reply = exchange.await.map_err(|error| match error {
            FrameError::Io(error) if is_a_hang_up(error.kind()) => HungUp.into(),
            FrameError::Io(error) => anyhow!(error),
            FrameError::NotAvroRpc | FrameError::TooLarge { .. } => anyhow!("its answer is not Avro RPC"),
        })?;
        ensure!(reply.serial == self.serial, "it answered another request");
        Ok(reply.payload)
    }
}

fn is_a_hang_up(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
}
