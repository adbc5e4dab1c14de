//! The sources that clients send lines, datagrams or HTTP requests to: netcat, syslog and HTTP.
//!
//! Each is a producer for [`super::push`], which makes the events durable. Every listener bounds the memory that its
//! clients can take.

mod datagrams;
mod decoder;
pub mod http;
pub mod netcat;
pub mod netcat_udp;
pub mod syslog;

use std::io;

use super::push::Parcel;
use weir_core::config::{Invalid, Positive, Section};

/// How much of a connection is read at a time.
const READ_BYTES: usize = 64 << 10;
/// The largest event or request that a key may allow.
const LARGEST: u64 = 512 << 20;

/// Reads one of Flume's size limits, which is a plain number with no unit.
fn size_limit(keys: &mut Section, key: &str, default: &'static str, meaning: &'static str) -> usize {
    let Positive(size) = keys.or(key, default, meaning);
    at_most_largest(keys, key, size)
}

/// Lowers a size to [`LARGEST`] with a warning, and not an error, because Flume's files often say 2147483647 for no
/// limit.
fn at_most_largest(keys: &mut Section, key: &str, size: u64) -> usize {
    if size > LARGEST {
        keys.warn(
            key,
            Invalid::new("no event can be this large, so 512 MiB holds", format!("write {LARGEST} or less")),
        );
    }
    size.min(LARGEST) as usize
}

/// Makes a dead letter of the bytes after a connection's last newline, because they may be half of a line.
fn reject_unfinished(unfinished: &[u8], end: &io::Result<()>, parcel: &mut Parcel) {
    if !unfinished.trim_ascii().is_empty() {
        let why = end.as_ref().err().map_or_else(|| "the client hung up".to_owned(), io::Error::to_string);
        parcel.reject(unfinished, format!("the connection ended before this line's newline: {why}"));
    }
}
