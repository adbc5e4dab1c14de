//! Samples of the events that pass one point of a chain.
//!
//! A batch pays one relaxed load while there is no tap. A lane never waits for a reader: it leaves copies in a
//! bounded tray, and counts the events that find no place there.

mod buffer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::buffer::{Catch, Sighting};
use self::buffer::{EventGroup, TapBuffer};
use super::{Chain, Passed};

/// Interceptors are known by name, so a tap outlasts swaps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Point {
    /// What the source reads.
    Entrance,
    Before(String),
    After(String),
}

/// What an interceptor does with an event. All that enters one is `Kept` so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Kept,
    Dropped,
    Rejected,
}

/// The reader's end. Dropping it ends the copying.
pub struct Tap {
    chain: Chain,
    buffer: Arc<TapBuffer>,
}

/// All the taps on one chain.
#[derive(Default)]
pub(super) struct Taps {
    is_used: AtomicBool,
    buffers: Mutex<Vec<Arc<TapBuffer>>>,
}

/// The taps that see one batch.
#[derive(Default)]
pub(super) struct ActiveTaps(Vec<Arc<TapBuffer>>);

impl Chain {
    /// Takes at most `rate` events a second, of those with one of these fates.
    pub fn tap(&self, point: Point, outcomes: &[Fate], rate: u32) -> Tap {
        let buffer = Arc::new(TapBuffer::new(point, outcomes, rate));
        self.0.taps.change(|buffers| buffers.push(buffer.clone()));
        Tap { chain: self.clone(), buffer }
    }
}

impl Tap {
    /// What has come since the last call.
    pub fn collect(&self) -> Catch {
        self.buffer.drain()
    }

    pub fn is_on(&self, chain: &Chain) -> bool {
        Arc::ptr_eq(&self.chain.0, &chain.0)
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.chain.0.taps.change(|buffers| buffers.retain(|buffer| !Arc::ptr_eq(buffer, &self.buffer)));
    }
}

impl Taps {
    pub fn active(&self) -> ActiveTaps {
        ActiveTaps(if self.is_used.load(Ordering::Relaxed) { self.buffers.lock().clone() } else { Vec::new() })
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Arc<TapBuffer>>)) {
        let mut buffers = self.buffers.lock();
        change(&mut buffers);
        self.is_used.store(!buffers.is_empty(), Ordering::Relaxed);
    }
}

impl ActiveTaps {
    pub fn sample_input(&self, passed: &Passed) {
        let here = self.0.iter().filter(|buffer| buffer.point == Point::Entrance);
        here.for_each(|buffer| buffer.sample(&[EventGroup::Kept(&passed.batches)]));
    }

    /// `pass` takes the batches in `passed` through this interceptor.
    pub fn watch(
        &self,
        interceptor: &str,
        passed: &mut Passed,
        pass: impl FnOnce(&mut Passed) -> Result<()>,
    ) -> Result<()> {
        let before = self.0.iter().filter(|buffer| matches!(&buffer.point, Point::Before(name) if name == interceptor));
        before.for_each(|buffer| buffer.sample(&[EventGroup::Kept(&passed.batches)]));

        let after =
            || self.0.iter().filter(|buffer| matches!(&buffer.point, Point::After(name) if name == interceptor));
        passed.discards = after().any(|buffer| buffer.shows(Fate::Dropped)).then(Vec::new);
        let refused_before = passed.dead_letters.len();
        pass(passed)?;
        let (discards, letters) = (passed.discards.take().unwrap_or_default(), &passed.dead_letters[refused_before..]);
        let groups = [EventGroup::Kept(&passed.batches), EventGroup::Dropped(&discards), EventGroup::Rejected(letters)];
        after().for_each(|buffer| buffer.sample(&groups));
        Ok(())
    }
}
