//! Flume's event in Avro's binary encoding, and the RPC that carries it between agents.
//!
//! The protocol has one record and two calls, so it is read and written directly, with no schema at run time.

pub mod deflate;
pub mod event;
pub mod frame;
pub mod protocol;
pub mod reply;
pub mod request;
#[cfg(test)]
mod tests;

/// Neither is negotiated, so this is the usual cause of bytes that make no sense.
pub const MISMATCH: &str = "`ssl` and `compression-type` must be the same at both ends";
