//! The `http` source.
//!
//! A request's events enter the source's log together or not at all. The status 200 says that they are on disk.

mod encoding;
mod handler;
mod json;
mod keys;
mod refusal;
mod scanner;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use weir_core::fault::Throttle;

use self::handler::Handler;
pub use self::keys::configure;
use self::refusal::Refusal;
use crate::connector::protocol::net::http::{self, Request, Response};
use crate::connector::protocol::net::{Binding, Listener};
use crate::connector::source::Description;
use crate::connector::source::push::{Inbox, Parcel, Producer};

/// How long a request waits for room, and then for the disk, before it gets 503.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(5);
const WAIT_FOR_DISK: Duration = Duration::from_secs(30);
/// The memory that the requests in progress may take together. Two requests are always allowed, whatever their size.
const MEMORY: usize = 128 << 20;

#[derive(Clone)]
struct Http {
    name: String,
    listener: Listener,
    handler: Handler,
    largest: usize,
    counts: Arc<Counts>,
}

/// Counts of requests, for Flume's metrics.
#[derive(Default)]
struct Counts {
    unreadable: AtomicU64,
    received: AtomicU64,
    turned_away: AtomicU64,
    accepted: AtomicU64,
}

impl Producer for Http {
    fn describe(&self) -> Description {
        let (name, reads) = (self.name.clone(), self.listener.describe());
        Description { name, r#type: "http", reads, headers: None, max_event_bytes: self.largest }
    }

    fn bindings(&self) -> Vec<Binding<'_>> {
        self.listener.bindings()
    }

    fn start(&self, inbox: Inbox) -> Result<()> {
        let memory = Semaphore::new(MEMORY.max(2 * self.largest));
        let server =
            Arc::new(Server { source: self.clone(), inbox: inbox.clone(), memory, warnings: Throttle::default() });
        let answer = move |request, client| server.clone().answer(request, client);
        http::start(&self.listener, move || inbox.is_closing(), answer).map(drop)
    }

    fn connect(&self) -> Result<String> {
        self.listener.probe()
    }

    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("AppendBatchReceivedCount", self.counts.received.load(Relaxed)),
            ("AppendBatchAcceptedCount", self.counts.accepted.load(Relaxed)),
            ("EventReadFail", self.counts.unreadable.load(Relaxed)),
            ("ChannelWriteFail", self.counts.turned_away.load(Relaxed)),
            ("OpenConnectionCount", self.listener.open_connections()),
        ]
    }
}

struct Server {
    source: Http,
    inbox: Inbox,
    /// The memory for request bodies, with one permit for each byte.
    memory: Semaphore,
    warnings: Throttle,
}

impl Server {
    async fn answer(self: Arc<Self>, request: Request, client: SocketAddr) -> Response {
        let counts = &self.source.counts;
        let Err(refusal) = self.take(request, client).await else {
            counts.accepted.fetch_add(1, Relaxed);
            return Response::default();
        };
        let (count, counter) = match refusal.status {
            StatusCode::SERVICE_UNAVAILABLE => (&counts.turned_away, "requestsTurnedAway"),
            _ => (&counts.unreadable, "badRequests"),
        };
        count.fetch_add(1, Relaxed);
        self.inbox.count(counter, 1);
        if self.warnings.is_due() {
            tracing::warn!("{}: client {client} got {}: {}", self.source.name, refusal.status.as_u16(), refusal.reason);
        }
        refusal.into_response()
    }

    async fn take(&self, request: Request, client: SocketAddr) -> Result<(), Refusal> {
        let (head, body) = request.into_parts();
        match head.method {
            Method::POST | Method::GET | Method::HEAD => {}
            Method::TRACE | Method::OPTIONS => return Err(Refusal::new(StatusCode::FORBIDDEN, "use POST")),
            _ => return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "use POST")),
        }
        let body = self.collect(body).await?;
        let room = timeout(WAIT_FOR_ROOM, self.inbox.room()).await;
        room.map_err(|_| Refusal::unavailable("the source's log is full, or cannot be written"))?;
        let mut parcel = Parcel::new(client.to_string());
        let body = self.inflate(&head, &body.bytes)?.unwrap_or(body);
        self.source.handler.read(&head, &body.bytes, &mut parcel)?;
        drop(body);
        self.source.counts.received.fetch_add(1, Relaxed);
        match timeout(WAIT_FOR_DISK, self.inbox.put(&mut parcel).synced()).await {
            Ok(true) => Ok(()),
            _ => Err(Refusal::unavailable("the events are not on disk, though they may yet be")),
        }
    }

    /// Reads a request's body. Memory is reserved as bytes arrive, so a false `Content-Length` costs nothing.
    async fn collect(&self, mut body: Incoming) -> Result<BufferedBody<'_>, Refusal> {
        let mut buffered = BufferedBody::default();
        loop {
            self.check_size(body.size_hint().lower().saturating_add(buffered.bytes.len() as u64))?;
            let Some(frame) = body.frame().await else { return Ok(buffered) };
            buffered.add(&frame.map_err(|error| broken_off(&error))?.into_data().unwrap_or_default(), &self.memory)?;
        }
    }

    /// Decompresses a body, and applies the limits to its decompressed size. `None` if the body is not compressed.
    fn inflate(&self, head: &Parts, body: &[u8]) -> Result<Option<BufferedBody<'_>>, Refusal> {
        let Some((name, mut decoder)) = encoding::decoder(head, body)? else { return Ok(None) };
        let (mut buffered, mut piece) = (BufferedBody::default(), vec![0; 64 << 10]);
        loop {
            let damaged = |error| Refusal::new(StatusCode::BAD_REQUEST, format!("the body is not {name}: {error}"));
            match decoder.read(&mut piece).map_err(damaged)? {
                0 => return Ok(Some(buffered)),
                count => {
                    self.check_size((buffered.bytes.len() + count) as u64)?;
                    buffered.add(&piece[..count], &self.memory)?;
                }
            }
        }
    }

    fn check_size(&self, bytes: u64) -> Result<(), Refusal> {
        let refusal =
            || Refusal::too_large(format!("by maxRequestSize, a request may have {} bytes", self.source.largest));
        if bytes > self.source.largest as u64 { Err(refusal()) } else { Ok(()) }
    }
}

/// A body, with a permit for each of its bytes.
#[derive(Default)]
struct BufferedBody<'a> {
    bytes: Vec<u8>,
    permits: Option<SemaphorePermit<'a>>,
}

impl<'a> BufferedBody<'a> {
    fn add(&mut self, bytes: &[u8], memory: &'a Semaphore) -> Result<(), Refusal> {
        let more = memory.try_acquire_many(bytes.len() as u32);
        let more = more.map_err(|_| Refusal::unavailable("too many large requests are in progress"))?;
        match &mut self.permits {
            Some(permits) => permits.merge(more),
            None => self.permits = Some(more),
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }
}

/// The answer to a request whose body could not be read to its end.
fn broken_off(error: &hyper::Error) -> Refusal {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    match cause.map(io::Error::kind) {
        Some(ErrorKind::TimedOut) => Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body stalled beyond clientTimeout"),
        Some(ErrorKind::ConnectionAborted) => Refusal::unavailable("the listener is closing"),
        _ => Refusal::new(StatusCode::BAD_REQUEST, "the body is cut short, or its chunks are malformed"),
    }
}
