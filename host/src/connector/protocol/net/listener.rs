//! The accept loop. Each listener has its own Tokio runtime, so a stalled flow holds up no other flow's listener.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use weir_core::fault::{Fault, Throttle};
use weir_core::os::descriptors::{Descriptor, Share};

use super::address::BACKLOG;
use super::connection::{ListenerState, Stream};
use super::{Address, Binding, Connection, Limits, ServerTls};

const TICK: Duration = Duration::from_millis(50);
/// How long connections have to finish once the listener is closing.
const GRACE: Duration = Duration::from_secs(4);
/// Detects clients that have vanished, because a connection is never closed only for being silent.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(300));

/// A TCP server. It binds no port until it is started, and can be started again once it has closed.
#[derive(Clone)]
pub struct Listener {
    name: String,
    addresses: Vec<Address>,
    limits: Limits,
    tls: Option<ServerTls>,
    connections: Share,
}

impl Listener {
    /// `name` starts the listener's lines in the log.
    pub fn new(name: &str, addresses: Vec<Address>, limits: Limits, tls: Option<ServerTls>) -> Self {
        Self { name: name.to_owned(), addresses, limits, tls, connections: Share::join() }
    }

    pub fn describe(&self) -> Vec<String> {
        let protocol = if self.tls.is_some() { "TLS" } else { "TCP" };
        self.addresses.iter().map(|address| format!("{address} ({protocol})")).collect()
    }

    pub fn bindings(&self) -> Vec<Binding<'_>> {
        self.addresses.iter().map(Binding::Tcp).collect()
    }

    /// Checks that the ports can be bound, and releases them.
    pub fn probe(&self) -> Result<String> {
        self.addresses.iter().try_for_each(|address| address.bind_tcp().map(drop))?;
        Ok(format!("can listen on {}", self.describe().join(", ")))
    }

    pub fn open_connections(&self) -> u64 {
        self.connections.in_use() as u64
    }

    /// Binds the ports, and serves clients in the background. `serve` may call [`tokio::task::block_in_place`]. At most
    /// one error of `serve` is logged each minute.
    ///
    /// Once `is_closing` returns true, the ports are released, and each read fails when it has had what its client had
    /// sent. Both closures are dropped when the last connection has ended, or else after four seconds.
    pub fn start<F>(
        &self,
        is_closing: impl Fn() -> bool + Send + 'static,
        serve: impl Fn(Connection) -> F + Send + Sync + 'static,
    ) -> Result<Vec<SocketAddr>>
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let sockets = self.addresses.iter().map(Address::bind_tcp).collect::<Result<Vec<_>>>()?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(weir_core::os::machine::cores().min(4))
            .max_blocking_threads(self.limits.connections + 1)
            .thread_name("listener")
            .enable_all()
            .build()?;
        let register = |socket: std::net::TcpListener| {
            let _inside = runtime.enter();
            socket.set_nonblocking(true).and_then(|()| TcpListener::from_std(socket))
        };
        let sockets = sockets.into_iter().map(register).collect::<io::Result<Vec<_>>>()?;
        let bound = sockets.iter().map(TcpListener::local_addr).collect::<io::Result<Vec<_>>>()?;
        let state = ListenerState {
            limits: self.limits,
            closing_since: watch::Sender::new(None),
            close_requests: Semaphore::new(0),
        };
        let (state, warnings, overload) = (Arc::new(state), Throttle::default(), Fault::minor(&self.name));
        let server = Arc::new(Server { listener: self.clone(), serve, state, warnings, overload });
        thread::Builder::new().name("listener".to_owned()).spawn(move || {
            runtime.block_on(server.run(sockets, &is_closing));
            runtime.shutdown_background();
        })?;
        bound.iter().for_each(|address| tracing::info!("{}: listening on {address}", self.name));
        Ok(bound)
    }
}

struct Server<S> {
    listener: Listener,
    serve: S,
    state: Arc<ListenerState>,
    warnings: Throttle,
    overload: Fault,
}

impl<S, F> Server<S>
where
    S: Fn(Connection) -> F + Send + Sync + 'static,
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    async fn run(self: Arc<Self>, mut sockets: Vec<TcpListener>, is_closing: &impl Fn() -> bool) {
        let mut tasks = JoinSet::new();
        while !is_closing() {
            let accepted = timeout(TICK, accept(&sockets)).await;
            while tasks.try_join_next().is_some() {}
            self.overload.clear_once_calm();
            match accepted {
                Ok(Ok((stream, peer))) => {
                    self.wait_for_capacity(&mut tasks, is_closing).await;
                    tasks.spawn(self.clone().serve_client(stream, peer, self.listener.connections.take()));
                    // Rotate the sockets, so that a busy port does not starve the others.
                    sockets.rotate_left(1);
                }
                Ok(Err(error)) => {
                    self.overload.raise(format!("cannot accept a client: {error}"));
                    sleep(TICK).await;
                }
                Err(_) => {}
            }
        }
        self.state.closing_since.send_replace(Some(Instant::now()));
        // Accept the clients in the backlog too. They believe that they are connected, and may have sent all they have.
        let (connections, closed_at) = (&self.listener.connections, Instant::now());
        for _ in 0..BACKLOG {
            while !connections.has_room() && closed_at.elapsed() < GRACE / 2 {
                sleep(TICK).await;
            }
            if closed_at.elapsed() >= GRACE / 2 {
                break;
            }
            let Ok(Ok((stream, peer))) = timeout(Duration::from_millis(1), accept(&sockets)).await else { break };
            tasks.spawn(self.clone().serve_client(stream, peer, connections.take()));
        }
        drop(sockets);
        timeout(GRACE.saturating_sub(closed_at.elapsed()), async { while tasks.join_next().await.is_some() {} })
            .await
            .ok();
    }

    async fn wait_for_capacity(&self, tasks: &mut JoinSet<()>, is_closing: &impl Fn() -> bool) {
        let most = self.listener.limits.connections;
        let has_room = |tasks: &JoinSet<()>| tasks.len() < most && self.listener.connections.has_room();
        if has_room(tasks) {
            return;
        }
        let message = match tasks.len() < most {
            true => {
                "clients wait, since file descriptors are scarce\n  help: raise `ulimit -n`, or LimitNOFILE".to_owned()
            }
            false => format!("clients wait, since {most} are connected\n  help: raise maxConnections"),
        };
        self.overload.raise(message.clone());
        self.state.close_requests.add_permits(1);
        // When any client leaves, the new client takes its place, even if the share of descriptors has shrunk
        // meanwhile.
        while !is_closing() && !has_room(tasks) && timeout(TICK, tasks.join_next()).await.is_err() {}
        self.state.close_requests.forget_permits(1);
        // Raise the fault again, so that the time until it clears counts from the end of the wait.
        self.overload.raise(message);
    }

    async fn serve_client(self: Arc<Self>, stream: TcpStream, peer: SocketAddr, _counted: Descriptor) {
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let served = async { (self.serve)(self.open(stream, peer).await?).await };
        match served.await {
            Ok(()) => {}
            // Health checks disconnect like this all the time, so it is no cause for a warning.
            Err(error) if is_disconnect(&error) => tracing::debug!("{}: client {peer}: {error}", self.listener.name),
            Err(error) if self.warnings.is_due() => tracing::warn!("{}: client {peer}: {error}", self.listener.name),
            Err(_) => {}
        }
    }

    async fn open(&self, stream: TcpStream, peer: SocketAddr) -> io::Result<Connection> {
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
        let local = stream.local_addr()?;
        let stream: Box<dyn Stream> = match &self.listener.tls {
            None => Box::new(stream),
            Some(tls) => {
                let late = |_| io::Error::new(ErrorKind::TimedOut, "its TLS handshake took longer than clientTimeout");
                Box::new(timeout(self.listener.limits.stall, tls.accept(stream)).await.map_err(late)??)
            }
        };
        Ok(Connection::new(stream, peer, local, self.state.clone()))
    }
}

async fn accept(sockets: &[TcpListener]) -> io::Result<(TcpStream, SocketAddr)> {
    poll_fn(|context| sockets.iter().map(|it| it.poll_accept(context)).find(Poll::is_ready).unwrap_or(Poll::Pending))
        .await
}

fn is_disconnect(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, NotConnected, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | NotConnected | UnexpectedEof)
}
