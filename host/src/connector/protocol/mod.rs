//! The network protocols that sources, channels and sinks share.
//!
//! - `avro_rpc` is the RPC between Flume agents.
//! - `kafka` configures a Kafka client from Flume's keys, and explains the client's errors.
//! - `net` accepts TCP clients, and makes TLS connections in both directions.
//! - `tls` reads Java's key stores and trust stores.

pub mod avro_rpc;
pub mod kafka;
pub mod net;
pub mod tls;
