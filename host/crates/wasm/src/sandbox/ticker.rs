//! The clock behind the time limit: a thread that advances the engine's epoch, and sleeps while no guest runs.
//!
//! A deadline is a number of ticks, not an instant, so a suspended process times nobody out.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::Context;
use wasmtime::{Engine, Store};

const TICK: Duration = Duration::from_millis(10);

/// In place of the number of calls: the ticker is gone, and its thread should end.
const STOPPED: usize = usize::MAX;

pub struct Ticker {
    calls: Arc<AtomicUsize>,
    thread: Thread,
}

/// Keeps the clock going.
pub struct Running<'a>(&'a Ticker);

impl Ticker {
    pub fn start(engine: Engine) -> anyhow::Result<Self> {
        let calls = Arc::new(AtomicUsize::new(0));
        let seen = calls.clone();
        let tick = move || {
            loop {
                match seen.load(Ordering::Acquire) {
                    STOPPED => return,
                    0 => thread::park(),
                    _ => {}
                }
                // Also after a wake-up whose call is over, or a stream of short calls would each wake the thread.
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        };
        let thread = thread::Builder::new().name("guest-clock".into()).spawn(tick);
        Ok(Self { calls, thread: thread.context("cannot start the sandbox's clock")?.thread().clone() })
    }

    /// Gives what runs in `store` at least `time` from now.
    pub fn allow<T>(&self, store: &mut Store<T>, time: Duration) -> Running<'_> {
        // The tick in progress may be nearly over.
        store.set_epoch_deadline(time.as_nanos().div_ceil(TICK.as_nanos()) as u64 + 1);
        if self.calls.fetch_add(1, Ordering::AcqRel) == 0 {
            self.thread.unpark();
        }
        Running(self)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Ordering::AcqRel);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.calls.store(STOPPED, Ordering::Release);
        self.thread.unpark();
    }
}
