//! Serves one client: sets up TLS and compression, does the handshake, and answers the requests in order.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::task::block_in_place;

use super::append;
use super::server::Server;
use crate::connector::protocol::avro_rpc::MISMATCH;
use crate::connector::protocol::avro_rpc::deflate::Deflated;
use crate::connector::protocol::avro_rpc::frame::{self, FrameError};
use crate::connector::protocol::avro_rpc::reply::{CallResult, HandshakeMatch, TOO_LARGE};
use crate::connector::protocol::avro_rpc::request::{Call, HandshakeRequest};
use crate::connector::protocol::net::Connection;
use crate::connector::source::push::{Inbox, Parcel};

/// The compression level. Replies are a few bytes long, so compressing them would gain nothing.
const LEVEL: u32 = 0;
const START_OF_TLS: u8 = 0x16;
const START_OF_ZLIB: u8 = 0x78;

pub async fn serve(server: Arc<Server>, inbox: Inbox, connection: Connection) -> io::Result<()> {
    let (peer, local) = (connection.peer, connection.local);
    if !block_in_place(|| server.filter.admits(peer.ip(), local.ip())) {
        inbox.count("clients_denied", 1);
        return Err(io::Error::other("ipFilterRules denies it"));
    }
    let parcel = Parcel::new(peer.to_string());
    let session = Session { server: &server, inbox: &inbox, parcel, is_handshake_done: false };
    let mut stream = BufReader::new(connection);
    let Some(&first) = stream.fill_buf().await?.first() else { return Ok(()) };
    // A client may be silent after the TLS handshake, so `end_request` is called after each handshake.
    match (&server.tls, server.is_deflated) {
        (None, false) if matches!(first, START_OF_TLS | START_OF_ZLIB) => {
            Err(io::Error::other(format!("it uses TLS or compression (help: {MISMATCH})")))
        }
        (None, false) => session.serve_requests(stream).await,
        (None, true) => session.serve_requests(Deflated::new(stream, LEVEL)).await,
        // Flume 1.11 encrypts first and compresses the result.
        (Some(tls), true) if first != START_OF_TLS => {
            let mut stream = tls.accept(Deflated::new(stream, LEVEL)).await?;
            stream.get_mut().get_mut().get_mut().end_request();
            session.serve_requests(stream).await
        }
        (Some(tls), is_deflated) => {
            let mut stream = tls.accept(stream).await.map_err(add_help_for_old_flume)?;
            stream.get_mut().get_mut().end_request();
            if is_deflated {
                session.serve_requests(Deflated::new(stream, LEVEL)).await
            } else {
                session.serve_requests(stream).await
            }
        }
    }
}

/// Adds help to an error that Flume 1.9 or older may have caused. Its Netty drops records of a TLS 1.3 handshake that
/// arrive together, and then stalls or cannot decrypt the rest.
fn add_help_for_old_flume(error: io::Error) -> io::Error {
    if error.kind() != io::ErrorKind::TimedOut && !error.to_string().contains("bad record mac") {
        return error;
    }
    io::Error::other(format!("{error}\n  help: if it is Flume 1.9 or older, set exclude-protocols = TLSv1.3"))
}

struct Session<'a> {
    server: &'a Server,
    inbox: &'a Inbox,
    parcel: Parcel,
    is_handshake_done: bool,
}

impl Session<'_> {
    async fn serve_requests(mut self, mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let mut reply = Vec::new();
        loop {
            let (serial, answer) = match self.server.frames.read(&mut stream).await {
                Ok(frame) => (frame.serial, self.answer(&frame.payload).await.map_err(str::to_owned)),
                Err(FrameError::TooLarge { serial, limit }) => {
                    let help = "lower the sender's batch-size, or raise the source's maxRequestSize";
                    (serial, Err(format!("{TOO_LARGE}: the limit is {limit} bytes (help: {help})")))
                }
                Err(FrameError::Io(error)) => return Err(error),
                Err(not_avro_rpc) => return Err(io::Error::other(not_avro_rpc)),
            };
            let (matched, result) = answer.unwrap_or_else(|refusal| {
                ((!self.is_handshake_done).then_some(HandshakeMatch::Both), Some(CallResult::Error(refusal)))
            });
            frame::write(&mut reply, serial, |out| {
                matched.inspect(|matched| matched.put(out));
                result.as_ref().inspect(|result| result.put(out));
            });
            stream.write_all(&reply).await?;
            stream.flush().await?;
            if let Some(CallResult::Error(refusal)) = result {
                self.inbox.count("requests_refused", 1);
                stream.shutdown().await.ok();
                // Discard the rest of the input. A client may read only after it has sent everything, and a reset would
                // lose the reply.
                tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.ok();
                return Err(io::Error::other(refusal));
            }
        }
    }

    /// Returns the handshake response and the call's result, or else why the connection must end.
    async fn answer(
        &mut self,
        mut request: &[u8],
    ) -> Result<(Option<HandshakeMatch>, Option<CallResult>), &'static str> {
        let mut matched = None;
        if !self.is_handshake_done {
            let handshake = HandshakeRequest::read(&mut request).ok_or("the handshake is malformed")?;
            matched = Some(self.server.known.negotiate(&handshake)?);
            if matched == Some(HandshakeMatch::None) {
                return Ok((matched, None));
            }
        }
        let result = match Call::read(request)? {
            Call::HandshakeOnly => None,
            Call::Append(events) => Some(append::handle(self.server, self.inbox, &mut self.parcel, events).await),
        };
        self.is_handshake_done = true;
        Ok((matched, result))
    }
}
