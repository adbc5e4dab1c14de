//! `compression-type = deflate`: each direction of a connection is one zlib stream, flushed after every write.

use std::io::{self, ErrorKind, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use flate2::write::ZlibEncoder;
use flate2::{Compression, Decompress, FlushDecompress, Status};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader, ReadBuf};
use weir_core::config::{Invalid, Section};

use super::MISMATCH;

const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];

/// Appends a stored block: one that is not compressed, and is not the last (RFC 1951, section 3.2.4).
fn put_stored_block(out: &mut Vec<u8>, bytes: &[u8]) {
    let length = bytes.len() as u16;
    out.push(0);
    out.extend([length, !length].into_iter().flat_map(u16::to_le_bytes));
    out.extend_from_slice(bytes);
}

/// Reads `compression-type`, and returns whether it asks for deflate.
pub fn is_wanted(keys: &mut Section) -> bool {
    const KEY: &str = "compression-type";
    let kind: String = keys.or(KEY, "none", "`none` or `deflate`. Both ends must say the same.");
    if !["none", "deflate"].iter().any(|known| known.eq_ignore_ascii_case(&kind)) {
        keys.warn(KEY, Invalid::new(format!("{kind:?} counts as none"), "write deflate at both ends, or none"));
    }
    kind.eq_ignore_ascii_case("deflate")
}

/// A stream that inflates what it reads and deflates what it writes.
pub struct Deflated<S> {
    stream: BufReader<S>,
    inflater: Decompress,
    /// `None` at level 0, which saves a server a third of a megabyte for each client.
    deflater: Option<ZlibEncoder<Vec<u8>>>,
    unsent: Vec<u8>,
    sent: usize,
}

impl<S: AsyncRead> Deflated<S> {
    pub fn new(stream: S, level: u32) -> Self {
        let deflater = (level > 0).then(|| ZlibEncoder::new(Vec::new(), Compression::new(level)));
        let unsent = if deflater.is_some() { Vec::new() } else { ZLIB_HEADER.to_vec() };
        Self { stream: BufReader::new(stream), inflater: Decompress::new(true), deflater, unsent, sent: 0 }
    }

    pub fn get_mut(&mut self) -> &mut S {
        self.stream.get_mut()
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Deflated<S> {
    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let unsent @ [_, ..] = &self.unsent[self.sent..] {
            match ready!(Pin::new(&mut self.stream).poll_write(context, unsent))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                count => self.sent += count,
            }
        }
        self.unsent.clear();
        self.sent = 0;
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Deflated<S> {
    /// Asks the inflater before the stream. The inflater may hold the end of a message, and no more input may follow.
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { stream, inflater, .. } = self.get_mut();
        let not_zlib = |_| io::Error::other(format!("what it sent does not inflate (help: {MISMATCH})"));
        loop {
            let before = (inflater.total_in(), inflater.total_out());
            let space = out.initialize_unfilled_to(out.remaining().min(64 << 10));
            let status = inflater.decompress(stream.buffer(), space, FlushDecompress::None).map_err(not_zlib)?;
            Pin::new(&mut *stream).consume((inflater.total_in() - before.0) as usize);
            let inflated = (inflater.total_out() - before.1) as usize;
            out.advance(inflated);
            let is_done = inflated > 0 || out.remaining() == 0 || status == Status::StreamEnd;
            if is_done || ready!(Pin::new(&mut *stream).poll_fill_buf(context))?.is_empty() {
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Deflated<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.poll_send(context))?;
        let Self { deflater, unsent, .. } = &mut *self;
        match deflater {
            Some(deflater) => {
                deflater.write_all(bytes)?;
                deflater.flush()?;
                std::mem::swap(unsent, deflater.get_mut());
            }
            None => bytes.chunks(u16::MAX.into()).for_each(|chunk| put_stored_block(unsent, chunk)),
        }
        // Bytes that cannot be sent now are sent by the next write or flush.
        let _ = self.poll_send(context)?;
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context))?;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context))?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
