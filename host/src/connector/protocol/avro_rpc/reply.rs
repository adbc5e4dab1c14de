//! What a server sends in a frame: a handshake response if the request had a handshake, and then the call's result.

use weir_storage::format::avro::binary::{bytes, long, metadata, put_bytes, put_count};

use super::protocol::{HASH, TEXT};

/// The start of the error that tells a Weir client not to retry, because the request will never fit.
pub const TOO_LARGE: &str = "the request is too large";

/// Avro's `HandshakeMatch`: which ends already know the other end's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandshakeMatch {
    Both,
    /// The call goes ahead, and the client learns the server's protocol.
    Client,
    /// The client must repeat its call, with its protocol's text.
    None,
}

impl HandshakeMatch {
    pub fn read(mut payload: &[u8]) -> Option<Self> {
        [Self::Both, Self::Client, Self::None].get(usize::try_from(long(&mut payload)?).ok()?).copied()
    }

    pub fn put(self, out: &mut Vec<u8>) {
        put_count(out, self as usize);
        if self == Self::Both {
            out.extend([0, 0]);
        } else {
            put_count(out, 1);
            put_bytes(out, TEXT.as_bytes());
            put_count(out, 1);
            out.extend(*HASH);
        }
        put_count(out, 0);
    }
}

/// The result of an `append` or `appendBatch` call.
#[derive(Debug, PartialEq, Eq)]
pub enum CallResult {
    Accepted,
    /// Flume's status FAILED or UNKNOWN. The client may send the events again.
    Failed,
    Error(String),
}

impl CallResult {
    pub fn read(mut rest: &[u8]) -> Option<Self> {
        metadata(&mut rest)?;
        match (rest.split_off_first()?, long(&mut rest)?) {
            (0, 0) => Some(Self::Accepted),
            (0, 1 | 2) => Some(Self::Failed),
            (1, 0) => Some(Self::Error(String::from_utf8_lossy(bytes(&mut rest)?).into_owned())),
            _ => None,
        }
    }

    /// Writes empty metadata, a flag for an error, and the index of the status or of the kind of error.
    pub fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Accepted => out.extend([0, 0, 0]),
            Self::Failed => out.extend([0, 0, 2]),
            Self::Error(text) => {
                out.extend([0, 1, 0]);
                put_bytes(out, text.as_bytes());
            }
        }
    }
}
