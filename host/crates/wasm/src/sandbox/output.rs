//! Captures what one instance writes through `log`, standard output or standard error, and sends it to the guest's log.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use super::context::GuestContext;
use super::log::{MAX_TEXT, printable};
use super::wire::Level;

const WRITE_PERMIT: usize = 64 * 1024;

#[derive(Clone, Copy)]
pub enum Stream {
    Output,
    Error,
}

#[derive(Clone)]
pub struct GuestOutput {
    guest: Arc<GuestContext>,
    captured: Arc<Mutex<Captured>>,
}

#[derive(Default)]
struct Captured {
    /// The unfinished line of each stream.
    lines: [Vec<u8>; 2],
    /// The end of the error output of the call in progress, which explains a trap.
    last_error: String,
}

impl GuestOutput {
    pub fn new(guest: Arc<GuestContext>) -> Self {
        Self { guest, captured: Arc::default() }
    }

    pub fn log(&self, level: Level, text: &str) {
        if level == Level::Error {
            self.captured.lock().last_error = printable(text);
        }
        self.guest.log.write(level, text);
    }

    pub fn pipe(&self, stream: Stream) -> Pipe {
        Pipe { output: self.clone(), stream }
    }

    /// Logs any unfinished lines, and returns the call's last error output.
    pub fn end_call(&self) -> Option<String> {
        let mut captured = self.captured.lock();
        self.end_line(&mut captured, Stream::Output);
        self.end_line(&mut captured, Stream::Error);
        Some(std::mem::take(&mut captured.last_error)).filter(|words| !words.is_empty())
    }

    fn capture(&self, stream: Stream, bytes: &[u8]) {
        let mut captured = self.captured.lock();
        // The guest's deadline cannot interrupt this loop, so its length is bounded.
        for piece in bytes[..bytes.len().min(WRITE_PERMIT)].split_inclusive(|&byte| byte == b'\n') {
            let line = &mut captured.lines[stream as usize];
            line.extend(piece.iter().take((MAX_TEXT + 1).saturating_sub(line.len())));
            if piece.ends_with(b"\n") {
                self.end_line(&mut captured, stream);
            }
        }
    }

    fn end_line(&self, captured: &mut Captured, stream: Stream) {
        let line = std::mem::take(&mut captured.lines[stream as usize]);
        let text = String::from_utf8_lossy(line.trim_ascii_end());
        match stream {
            _ if text.is_empty() => {}
            Stream::Output => self.guest.log.write(Level::Info, &text),
            Stream::Error => {
                self.guest.log.write(Level::Warn, &text);
                // Runtimes spread a fatal error over several lines, so the lines are joined.
                let words = format!("{} {}", captured.last_error, printable(&text));
                captured.last_error =
                    words[words.ceil_char_boundary(words.len().saturating_sub(MAX_TEXT))..].trim().into();
            }
        }
    }
}

/// A WASI stream that never blocks, fills or closes.
#[derive(Clone)]
pub struct Pipe {
    output: GuestOutput,
    stream: Stream,
}

impl IsTerminal for Pipe {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Pipe {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Pipe {
    async fn ready(&mut self) {}
}

impl OutputStream for Pipe {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.output.capture(self.stream, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(WRITE_PERMIT)
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<std::io::Result<usize>> {
        self.output.capture(self.stream, bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
