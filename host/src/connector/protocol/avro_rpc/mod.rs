//! Flume's event in Avro's binary encoding, and the RPC that carries events between agents.
//!
//! The protocol has one record and two calls, so it is read and written directly, with no schema at run time. A length
//! that a peer claims never decides how much memory is allocated, and a malformed request yields no events.

pub mod deflate;
pub mod event;
pub mod frame;
pub mod protocol;
pub mod reply;
pub mod request;
#[cfg(test)]
mod tests;

/// The help for bytes that make no sense. Neither TLS nor compression is negotiated, so a mismatch is the usual cause.
pub const MISMATCH: &str = "`ssl` and `compression-type` must be the same at both ends";
