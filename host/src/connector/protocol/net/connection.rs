//! A client's connection, with deadlines on its reads and writes.
//!
//! A request begins with the first byte after an answer. From then on, the time that reads wait is taken from an
//! allowance, and each byte that arrives adds a millisecond to the allowance. So a client on a slow link gets through,
//! and a client that trickles bytes is cut off.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Sleep, sleep, timeout};

use super::Limits;

/// Once the listener is closing, reads go on until the client pauses for `QUIET_PERIOD`, and at most for `LAST_READS`.
const QUIET_PERIOD: Duration = Duration::from_millis(100);
const LAST_READS: Duration = Duration::from_millis(1500);
const LINGER: Duration = Duration::from_secs(1);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// The state that a listener shares with its connections.
pub(super) struct ListenerState {
    pub limits: Limits,
    pub closing_since: watch::Sender<Option<Instant>>,
    /// Holds a permit while a new client waits for a full listener. The connection that has been idle longest takes the
    /// permit, and closes.
    pub close_requests: Semaphore,
}

/// One client's stream. A read fails with `TimedOut` if the client is too slow. It fails with `ConnectionAborted` if
/// the listener is closing, or if the client is idle and a new client needs its place.
pub struct Connection {
    pub peer: SocketAddr,
    pub local: SocketAddr,
    stream: Box<dyn Stream>,
    state: Arc<ListenerState>,
    /// How much longer reads may wait in the current request. It is `None` between requests.
    allowance: Option<Duration>,
    read_wait: Option<Wait>,
    write_wait: Option<Pin<Box<Sleep>>>,
}

struct Wait {
    since: Instant,
    end: Pin<Box<dyn Future<Output = io::Error> + Send>>,
}

impl Connection {
    pub(super) fn new(stream: Box<dyn Stream>, peer: SocketAddr, local: SocketAddr, state: Arc<ListenerState>) -> Self {
        Self { peer, local, stream, state, allowance: None, read_wait: None, write_wait: None }
    }

    /// Marks the end of a request, after which the client may be silent. Writing an answer also ends the request.
    pub fn end_request(&mut self) {
        self.allowance = None;
    }

    /// Closes the connection so that the last answers arrive. Dropping a socket with unread input would reset the
    /// connection.
    pub async fn close(mut self) {
        let linger = async {
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self, &mut tokio::io::sink()).await
        };
        timeout(LINGER, linger).await.ok();
    }

    fn bound_write<T>(&mut self, context: &mut Context<'_>, poll: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if poll.is_ready() {
            self.write_wait = None;
            return poll;
        }
        let stall = self.state.limits.stall;
        ready!(self.write_wait.get_or_insert_with(|| Box::pin(sleep(stall))).as_mut().poll(context));
        Poll::Ready(Err(io::Error::new(ErrorKind::TimedOut, "it has not read its answers within clientTimeout")))
    }
}

fn closing() -> io::Error {
    io::Error::new(ErrorKind::ConnectionAborted, "the listener is closing")
}

/// Completes, with the error to return, when a pending read has waited long enough.
async fn read_deadline(state: Arc<ListenerState>, allowance: Option<Duration>) -> io::Error {
    let closed = async {
        state.closing_since.subscribe().wait_for(Option::is_some).await.ok();
        sleep(QUIET_PERIOD).await;
    };
    let asked_to_close = async {
        sleep(state.limits.idle).await;
        state.close_requests.acquire().await.map(|permit| permit.forget())
    };
    tokio::select! {
        () = closed => closing(),
        () = sleep(allowance.unwrap_or_default()), if allowance.is_some() => {
            io::Error::new(ErrorKind::TimedOut, "it has stalled in mid-request for longer than clientTimeout")
        }
        _ = asked_to_close, if allowance.is_none() => {
            io::Error::new(ErrorKind::ConnectionAborted, "it was idle, and another client needed the room")
        }
    }
}

impl AsyncRead for Connection {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { stream, state, allowance, read_wait, .. } = self.get_mut();
        if state.closing_since.borrow().is_some_and(|since| since.elapsed() > LAST_READS) {
            return Poll::Ready(Err(closing()));
        }
        let before = buffer.filled().len();
        if Pin::new(stream).poll_read(context, buffer)?.is_pending() {
            let start = || Wait { since: Instant::now(), end: Box::pin(read_deadline(state.clone(), *allowance)) };
            let error = ready!(read_wait.get_or_insert_with(start).end.as_mut().poll(context));
            *read_wait = None;
            return Poll::Ready(Err(error));
        }
        let waited = read_wait.take().map(|wait| wait.since.elapsed()).unwrap_or_default();
        let earned = Duration::from_millis((buffer.filled().len() - before) as u64);
        let most = state.limits.stall;
        *allowance = Some(allowance.map_or(most, |left| most.min(left.saturating_sub(waited) + earned)));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.end_request();
        // A pending read still has the deadline of the request that has just ended, so the read must start again.
        if self.read_wait.take().is_some() {
            context.waker().wake_by_ref();
        }
        let poll = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.bound_write(context, poll)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_shutdown(context);
        self.bound_write(context, poll)
    }
}
