//! TCP and TLS for listeners, and TLS for sinks.
//!
//! A listener serves a bounded number of clients, and no stalled client holds its connection for ever. A listener that
//! is closing first reads what its clients have already sent, for a bounded time.

mod address;
mod connection;
pub mod http;
mod limits;
mod listener;
pub mod peer;
mod tls_client;
mod tls_server;

pub use self::address::{Address, Binding, Port};
pub use self::connection::{Connection, Stream};
pub use self::limits::Limits;
pub use self::listener::Listener;
pub use self::tls_client::{ClientTls, TlsFailure};
pub use self::tls_server::{ServerTls, TlsKeys};
