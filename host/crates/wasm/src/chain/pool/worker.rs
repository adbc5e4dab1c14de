//! Passes events to one instance of a guest, and replaces the instance when it fails or grows too large.
//!
//! An event is blamed only if it fails alone on a fresh instance.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::anyhow;
use weir_core::event::Batch;
use weir_core::fault::Throttle;

use super::batch_size::BatchSizer;
use crate::chain::version::GuestVersion;
use crate::sandbox::{Changes, Failure, FailureKind, Instance};

/// A growing stateless instance is replaced once it has used this share of its spare memory.
const MAX_GROWTH: f64 = 0.25;

pub struct Worker {
    version: Arc<GuestVersion>,
    /// The instance is started when it is first needed.
    instance: Option<Instance>,
    sizer: BatchSizer,
    lost_state: Throttle,
}

/// The result of giving a worker some events.
pub enum Attempt {
    Done(Changes),
    /// The call failed, and no single event is to blame yet. Try again from the same event, with the new batch size.
    Again,
    /// The call had one event, and that event is to blame.
    FailedEvent(Failure),
}

impl Worker {
    pub fn new(version: Arc<GuestVersion>) -> Self {
        Self { version, instance: None, sizer: BatchSizer::default(), lost_state: Throttle::default() }
    }

    pub fn batch_size(&self) -> usize {
        self.sizer.size()
    }

    /// An error means that the guest no longer starts.
    pub fn attempt(&mut self, events: &Batch, max_bytes: usize) -> anyhow::Result<Attempt> {
        let is_fresh = self.instance.is_none();
        let mut result = self.call(events, max_bytes)?;
        // A busy machine can cause a timeout on a good event, so a timeout is retried even on a fresh instance.
        let is_late = result.as_ref().is_err_and(|failure| failure.cause == FailureKind::Timeout);
        // The search for the bad event can take minutes, so the operator is told now.
        if let Some(failure) = result.as_ref().err().filter(|_| is_late && self.version.stats.timeout_warning.is_due())
        {
            tracing::warn!("{}: a call is tried again with fewer events: {failure}", self.version.guest.setup.name);
        }
        if events.len() == 1 && result.is_err() && (is_late || !is_fresh) {
            result = self.call(events, max_bytes)?;
        }
        Ok(match result {
            Ok(changes) => Attempt::Done(changes),
            Err(failure) if events.len() == 1 => {
                self.sizer.found_bad_event();
                Attempt::FailedEvent(failure)
            }
            Err(failure) => {
                tracing::debug!(
                    "{}: trying fewer than {} events: {failure}",
                    self.version.guest.setup.name,
                    events.len()
                );
                self.sizer.failed(events.len());
                Attempt::Again
            }
        })
    }

    fn call(&mut self, events: &Batch, max_bytes: usize) -> anyhow::Result<Result<Changes, Failure>> {
        let (setup, stats) = (&self.version.guest.setup, &self.version.stats);
        let growth_before = self.instance.as_ref().map(Instance::growth);
        let instance = self.instance.take().map_or_else(|| self.version.fresh_instance(), Ok);
        let instance = instance.map_err(|error| anyhow!("{}: cannot start the guest: {error}", setup.name))?;
        let started = Instant::now();
        let answer = instance.intercept(events, max_bytes);
        stats.metrics.busy_nanos.add(started.elapsed().as_nanos() as u64);
        let (instance, changes) = match answer {
            Ok(success) => success,
            Err(failure) => {
                let was_alone_and_fresh = events.len() == 1 && growth_before.is_none();
                if was_alone_and_fresh || !failure.cause.is_overload() {
                    stats.traps.fetch_add(1, Ordering::Relaxed);
                }
                stats.restarts.fetch_add(1, Ordering::Relaxed);
                // A leak sends no event to the dead letters, so only this warning tells the operator of it.
                let had_state = growth_before.is_some() && !self.version.is_stateless;
                if had_state && failure.cause == FailureKind::Memory && self.lost_state.is_due() {
                    tracing::warn!("{}: {failure}, so it starts again without its state", setup.name);
                }
                return Ok(Err(failure));
            }
        };

        let growth = instance.growth();
        let utilization = growth.max(started.elapsed().div_duration_f64(setup.limits.timeout));
        self.sizer.succeeded(events.len(), utilization);
        // A guest's memory never shrinks. The first call's growth is the working set, which a new instance would need
        // again. An instance with state is worth more than its memory, so it runs until it hits the limit.
        if instance.is_stateless() && growth > MAX_GROWTH && growth_before.is_some_and(|before| growth > before) {
            instance.close();
            stats.restarts.fetch_add(1, Ordering::Relaxed);
        } else {
            self.instance = Some(instance);
        }
        Ok(Ok(changes))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(instance) = self.instance.take() {
            instance.close();
        }
    }
}
