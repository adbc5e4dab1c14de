//! Compresses frames on a thread pool that all sinks share, and returns each file's frames in order.

use std::collections::VecDeque;
use std::io;
use std::sync::LazyLock;

use bytes::Bytes;
use crossbeam_channel::Receiver;
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use weir_storage::format::Frame;

/// More threads would outrun the one thread that a sink writes with.
const MOST_THREADS: usize = 8;

static THREADS: LazyLock<usize> = LazyLock::new(|| weir_core::os::machine::cores().min(MOST_THREADS));

/// A separate pool from rayon's global pool, which compiles guests. The panic handler does nothing, because the file
/// that waits for the frame reports the panic.
static POOL: LazyLock<Result<ThreadPool, ThreadPoolBuildError>> = LazyLock::new(|| {
    ThreadPoolBuilder::new().num_threads(*THREADS).thread_name(|_| "compressor".into()).panic_handler(drop).build()
});

/// The frames of one file that are not written yet, oldest first.
#[derive(Default)]
pub struct Frames {
    /// Each frame, with its size before compression.
    queue: VecDeque<(Receiver<io::Result<Bytes>>, usize)>,
    bytes: usize,
}

impl Frames {
    pub fn push(&mut self, frame: Frame, bytes: usize) -> io::Result<()> {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        let is_ready = matches!(frame, Frame::Ready(_));
        let finish = move || _ = sender.send(frame.finish());
        match is_ready {
            true => finish(),
            false => POOL.as_ref().map_err(io::Error::other)?.spawn_fifo(finish),
        }
        self.queue.push_back((receiver, bytes));
        self.bytes += bytes;
        Ok(())
    }

    /// The size of the queued frames before compression.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the oldest frame should be written now: it is finished, or so many frames are queued that waiting for it
    /// leaves no thread idle.
    pub fn is_one_due(&self) -> bool {
        self.queue.front().is_some_and(|(oldest, _)| !oldest.is_empty()) || self.queue.len() > 2 * *THREADS
    }

    /// Waits for the oldest frame, and returns its bytes.
    pub fn pop(&mut self) -> io::Result<Option<Bytes>> {
        let Some((oldest, bytes)) = self.queue.pop_front() else { return Ok(None) };
        self.bytes -= bytes;
        oldest.recv().map_err(|_| io::Error::other("compression panicked, which is a bug"))?.map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_come_back_in_order_though_a_later_one_is_finished_first() {
        let (mut frames, (release, released)) = (Frames::default(), crossbeam_channel::bounded::<()>(0));
        let slow = move || released.recv().map(|()| Bytes::from("first")).map_err(io::Error::other);
        frames.push(Frame::Deferred(Box::new(slow)), 10).unwrap();
        frames.push(Frame::Ready("second".into()), 6).unwrap();
        assert_eq!((frames.is_one_due(), frames.bytes()), (false, 16));

        release.send(()).unwrap();
        let written: Vec<_> = std::iter::from_fn(|| frames.pop().unwrap()).collect();
        assert_eq!((written, frames.bytes()), (vec!["first".into(), "second".into()], 0));
    }

    #[test]
    fn a_panic_in_a_codec_is_an_error_of_its_file() {
        let mut frames = Frames::default();
        frames.push(Frame::Deferred(Box::new(|| panic!("a codec's bug"))), 1).unwrap();
        assert!(frames.pop().unwrap_err().to_string().contains("panicked"));
    }
}
