//! Netty's framing of Avro's messages: a serial number, a count of chunks, and each chunk after its length.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::MISMATCH;

const HEAD: usize = 12;
/// Java's chunks hold 8 KiB, so no real frame has this many. Four letters of text read as a larger count, which is how
/// other protocols are recognized.
const MAX_CHUNKS: u32 = 1 << 20;
/// A frame takes memory in steps of this size. The first step needs no permit, so a small frame never waits.
const STEP: usize = 16 << 10;
const SHARED_STEPS: usize = (64 << 20) / STEP;

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("what it sent is not Avro RPC (help: {MISMATCH})")]
    NotAvroRpc,
    #[error("its message is over {limit} bytes")]
    TooLarge { serial: u32, limit: usize },
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for FrameError {
    /// Treats a missing TLS `close_notify` as an ordinary disconnect. Frames have lengths, so truncation is still
    /// noticed.
    fn from(error: io::Error) -> Self {
        let stack = error.get_ref().and_then(|cause| cause.downcast_ref::<openssl::ssl::Error>()?.ssl_error());
        let mut reasons = stack.iter().flat_map(|stack| stack.errors()).filter_map(|it| it.reason());
        let is_end = reasons.any(|reason| reason.contains("unexpected eof"));
        Self::Io(if is_end { io::ErrorKind::UnexpectedEof.into() } else { error })
    }
}

/// Reads frames for any number of connections, and bounds the memory of the frames that are being read or processed.
pub struct FrameReader {
    limit: usize,
    /// Holds a permit for each step of memory that the connections share.
    shared: Semaphore,
    /// Lets one frame at a time grow without shared permits. Otherwise half-read frames could deadlock.
    reserve: Semaphore,
}

pub struct Frame<'a> {
    pub serial: u32,
    /// The frame's chunks, joined.
    pub payload: Vec<u8>,
    _memory: Vec<SemaphorePermit<'a>>,
}

impl FrameReader {
    pub fn new(limit: usize) -> Self {
        Self { limit, shared: Semaphore::new(SHARED_STEPS), reserve: Semaphore::new(1) }
    }

    /// Reads one frame. Memory grows only as bytes arrive, whatever lengths the frame claims.
    pub async fn read(&self, stream: &mut (impl AsyncRead + Unpin)) -> Result<Frame<'_>, FrameError> {
        let (serial, chunks) = (stream.read_u32().await?, stream.read_u32().await?);
        if !(1..=MAX_CHUNKS).contains(&chunks) {
            return Err(FrameError::NotAvroRpc);
        }
        let (mut payload, mut memory, mut allowed) = (Vec::new(), Vec::new(), STEP);
        for _ in 0..chunks {
            let length = stream.read_u32().await? as usize;
            if length > self.limit - payload.len() {
                return Err(FrameError::TooLarge { serial, limit: self.limit });
            }
            let end = payload.len() + length;
            while payload.len() < end {
                if payload.len() == allowed {
                    let (permit, more) = tokio::select! {
                        biased;
                        permit = self.shared.acquire() => (permit, STEP),
                        permit = self.reserve.acquire() => (permit, self.limit),
                    };
                    memory.extend(permit);
                    allowed = allowed.saturating_add(more);
                }
                let wanted = end.min(allowed) - payload.len();
                if (&mut *stream).take(wanted as u64).read_to_end(&mut payload).await? < wanted {
                    return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
                }
            }
        }
        Ok(Frame { serial, payload, _memory: memory })
    }
}

/// Overwrites `out` with a frame of one chunk. `fill` appends the chunk's bytes.
pub fn write(out: &mut Vec<u8>, serial: u32, fill: impl FnOnce(&mut Vec<u8>)) {
    out.clear();
    out.extend([serial, 1, 0].into_iter().flat_map(u32::to_be_bytes));
    fill(out);
    let length = u32::try_from(out.len() - HEAD).expect("the limits on events keep a frame under 4 GiB");
    out[HEAD - 4..HEAD].copy_from_slice(&length.to_be_bytes());
}
