//! Opens and closes the taps on a chain, and shows them each batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use parking_lot::Mutex;

use super::buffer::{EventGroup, TapBuffer, TapSample};
use super::point::{TapOutcome, TapPoint};
use crate::chain::pool::Passed;

/// The reader's end of a tap. Dropping it ends the sampling.
pub struct Tap {
    taps: Arc<Taps>,
    buffer: Arc<TapBuffer>,
}

/// All the taps on one chain.
#[derive(Default)]
pub struct Taps {
    is_used: AtomicBool,
    buffers: Mutex<Vec<Arc<TapBuffer>>>,
}

/// The taps that were open when one batch entered the chain.
#[derive(Default)]
pub struct ActiveTaps(Vec<Arc<TapBuffer>>);

impl Tap {
    /// Takes the events that have been sampled since the last call.
    pub fn collect(&self) -> TapSample {
        self.buffer.drain()
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.taps.change(|buffers| buffers.retain(|buffer| !Arc::ptr_eq(buffer, &self.buffer)));
    }
}

impl Taps {
    pub fn open(self: &Arc<Self>, point: TapPoint, outcomes: &[TapOutcome], rate: u32) -> Tap {
        let buffer = Arc::new(TapBuffer::new(point, outcomes, rate));
        self.change(|buffers| buffers.push(buffer.clone()));
        Tap { taps: self.clone(), buffer }
    }

    pub fn includes(self: &Arc<Self>, tap: &Tap) -> bool {
        Arc::ptr_eq(self, &tap.taps)
    }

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
        let here = self.0.iter().filter(|buffer| buffer.point == TapPoint::Entrance);
        here.for_each(|buffer| buffer.sample(&[EventGroup::Kept(&passed.batches)]));
    }

    /// Calls `pass`, which takes the batches in `passed` through `interceptor`, and samples the events before and
    /// after.
    pub fn watch(
        &self,
        interceptor: &str,
        passed: &mut Passed,
        pass: impl FnOnce(&mut Passed) -> Result<()>,
    ) -> Result<()> {
        let before =
            self.0.iter().filter(|buffer| matches!(&buffer.point, TapPoint::Before(name) if name == interceptor));
        before.for_each(|buffer| buffer.sample(&[EventGroup::Kept(&passed.batches)]));

        let after =
            || self.0.iter().filter(|buffer| matches!(&buffer.point, TapPoint::After(name) if name == interceptor));
        passed.discards = after().any(|buffer| buffer.shows(TapOutcome::Dropped)).then(Vec::new);
        let refused_before = passed.dead_letters.len();
        pass(passed)?;
        let (discards, letters) = (passed.discards.take().unwrap_or_default(), &passed.dead_letters[refused_before..]);
        let groups = [EventGroup::Kept(&passed.batches), EventGroup::Dropped(&discards), EventGroup::Rejected(letters)];
        after().for_each(|buffer| buffer.sample(&groups));
        Ok(())
    }
}
