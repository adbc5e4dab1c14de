//! The main loop of an attempt. The coordinator decides when to take a checkpoint, and which checkpoint is the last.
//!
//! Replays run on the coordinator's thread too, so no checkpoint is ever taken in the middle of another.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::Result;
use weir_core::fault::Fault;

use super::checkpointer::Checkpointer;
use super::completeness::EndOffsetProbe;
use super::context::TICK;
use super::counts::EventCounts;
use super::replay::ReplayRequests;
use super::source_task::SourceTask;

pub struct Coordinator<'a> {
    pub checkpointer: Checkpointer<'a>,
    pub probe: EndOffsetProbe<'a>,
    pub replays: &'a ReplayRequests,
    pub close_requests: &'a AtomicU64,
    /// The flow's fault, which the coordinator clears when the flow works again.
    pub fault: &'a Fault,
}

impl Coordinator<'_> {
    /// Returns after the last checkpoint, or when another task has ended the attempt.
    pub fn run(mut self) -> Result<()> {
        let Checkpointer { context, schedule, sources, is_over, .. } = self.checkpointer;
        let started = Instant::now();
        let mut served = self.close_requests.load(Ordering::Relaxed);
        if self.fault.ongoing().is_none() {
            tracing::info!("{}: running", context.plan.name);
        }
        while !is_over.load(Ordering::Relaxed) {
            self.replays.serve(&mut self.checkpointer)?;
            let asked = self.close_requests.load(Ordering::Relaxed);
            if std::mem::replace(&mut served, asked) != asked {
                self.checkpointer.close_all()?;
            }
            let is_due = schedule.wait(TICK);
            let is_last = self.is_ending() && self.wind_down();
            let watermark = self.probe.step();
            let counts = match is_due || is_last || watermark.is_some() {
                true => self.checkpointer.checkpoint(is_last, Vec::new())?,
                false => EventCounts::default(),
            };
            watermark.into_iter().for_each(|time| self.probe.confirm(time));
            // A fault is over when events get through again, or when there are no events to try the flow with.
            let is_idle =
                started.elapsed() > context.plan.checkpoint_interval && sources.iter().all(SourceTask::is_idle);
            if counts.read > 0 || is_last || is_idle {
                self.fault.clear();
            }
            if is_idle {
                context.metrics.note_idle();
            }
            if is_last {
                break;
            }
        }
        Ok(())
    }

    fn is_ending(&self) -> bool {
        let Checkpointer { context, sources, .. } = self.checkpointer;
        let ended = sources.iter().filter(|source| source.ending().is_some()).count();
        // Outside a drain, a source ends only when it has failed.
        context.is_stopping() || ended == sources.len() || (ended > 0 && !context.is_drain())
    }

    /// Asks the sources to wind down, and returns whether the last checkpoint can now be taken.
    fn wind_down(&self) -> bool {
        let is_busy = |source: &&SourceTask| !source.wind_down() && source.ending().is_none();
        // `count` asks every source, where `any` would stop at the first busy one. So the sources wind down together.
        self.checkpointer.sources.iter().filter(is_busy).count() == 0
    }
}
