//! Enforces the time limit, with a thread that advances the engine's epoch and sleeps while no guest runs.
//!
//! A deadline is a number of ticks and not an instant, so suspending the process causes no timeout.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::Context;
use wasmtime::{Engine, Store};

const TICK: Duration = Duration::from_millis(10);

/// Stored in place of the number of calls when the ticker is dropped, to end the thread.
const STOPPED: usize = usize::MAX;

pub struct Ticker {
    calls: Arc<AtomicUsize>,
    thread: Thread,
}

/// Keeps the ticker's thread awake while a call runs.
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
                // The thread sleeps even if the call that woke it is over, or every short call would wake it.
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        };
        let thread = thread::Builder::new().name("guest-clock".into()).spawn(tick);
        Ok(Self { calls, thread: thread.context("cannot start the sandbox's clock")?.thread().clone() })
    }

    /// Sets the deadline of `store` to at least `time` from now.
    pub fn allow<T>(&self, store: &mut Store<T>, time: Duration) -> Running<'_> {
        // One tick is added, because the tick in progress may be nearly over.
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
