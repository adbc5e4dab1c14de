//! What every listener shares: ports, TLS, bounds on clients, and an orderly close. And TLS for sinks.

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
