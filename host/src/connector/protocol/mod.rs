//! The network protocols that sources, channels and sinks share.

pub mod avro_rpc;
pub mod kafka;
pub mod net;
pub mod tls;
