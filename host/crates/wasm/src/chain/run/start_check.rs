//! Checks a change that was made while the agent was down, on the first events that the source reads.
//!
//! The changed chain is live from the start. Before each checkpoint, copies of the first events go through both the
//! changed chain and the chain of the last run. While the change newly drops or rejects over half of those events, no
//! checkpoint is taken.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use indicatif::HumanCount;
use weir_core::event::Batch;
use weir_core::sequencer::SequenceNumber;

use crate::chain::live::LiveChain;
use crate::chain::trial::{Destinations, ENOUGH_EVENTS, Trial};
use crate::chain::version::ChainVersion;

const FIRST_EVENTS: usize = 1000;

/// Between two checkpoints, batches beyond this many bytes are left out of the check.
const MAX_COPIED_BYTES: usize = 32 << 20;

/// The check's progress in one run of the chain. A rewind reads the events again, and restarts the count.
#[derive(Default)]
pub struct StartCheck {
    /// The batches that have yet to be compared, each with the chain version that it went through.
    copies: BTreeMap<SequenceNumber, (ChainVersion, Batch)>,
    events: usize,
    comparison: Option<Comparison>,
}

struct Comparison {
    versions: ChainVersion,
    trial: Trial,
    events: u64,
}

/// Why the start check forbids a checkpoint.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct StartRefusal {
    message: String,
    /// Whether the refusal would stand even if the events were read again.
    pub is_final: bool,
}

impl StartCheck {
    pub fn copy(&mut self, sequence_number: SequenceNumber, versions: &ChainVersion, batch: &Batch) {
        let earlier = || self.copies.range(..sequence_number).map(|(_, (_, batch))| batch);
        let has_room = earlier().map(Batch::memory).sum::<usize>() < MAX_COPIED_BYTES;
        if has_room && !batch.is_empty() && self.events + earlier().map(Batch::len).sum::<usize>() < FIRST_EVENTS {
            self.copies.insert(sequence_number, (versions.clone(), batch.clone()));
        }
    }

    /// Fails with a [`StartRefusal`], or because a guest does not start. `is_drained` says that no more events will
    /// come.
    pub fn check(&mut self, chain: &LiveChain, destinations: Destinations, is_drained: bool) -> Result<()> {
        let Some(baseline) = chain.baseline.lock().as_ref().map(|baseline| baseline.versions.clone()) else {
            *self = Self::default();
            return Ok(());
        };
        let started = Instant::now();
        for (versions, batch) in std::mem::take(&mut self.copies).into_values() {
            if self.events >= FIRST_EVENTS {
                break;
            }
            // The losses of an earlier chain version must not be committed just because a later version does better.
            if let Some(earlier) = self.comparison.take_if(|it| !Arc::ptr_eq(&it.versions, &versions))
                && let Some(message) = earlier.refusal(chain)
            {
                return Err(StartRefusal { message, is_final: false }.into());
            }
            let begin = || Comparison { trial: Trial::new(&baseline, &versions), versions, events: 0 };
            let Comparison { trial, events, .. } = self.comparison.get_or_insert_with(begin);
            let wanted = batch.select(&Vec::from_iter(0..batch.len().min(FIRST_EVENTS - self.events) as u32));
            let time = trial.limits.time;
            let left = trial.take(&wanted, destinations, |report| report.events == 0 || started.elapsed() < time)?;
            *events += (wanted.len() - left) as u64;
            // A slow guest is judged on the events that there was time for.
            self.events = if left > 0 { FIRST_EVENTS } else { self.events + wanted.len() };
        }
        self.conclude(chain, is_drained)
    }

    fn conclude(&mut self, chain: &LiveChain, is_drained: bool) -> Result<()> {
        let Some(comparison) = &self.comparison else { return Ok(()) };
        let (lost, is_few) = (comparison.trial.report.lost(), comparison.events < ENOUGH_EVENTS);
        let is_complete = self.events >= FIRST_EVENTS || (is_drained && !is_few);
        // A small drain gets no more events to even out its share, so only the loss of every event counts against it.
        let is_tolerated = is_drained && is_few && lost < comparison.events;
        let is_live = Arc::ptr_eq(&comparison.versions, &chain.versions());
        let Some(message) = comparison.refusal(chain).filter(|_| !is_tolerated) else {
            if is_complete && is_live {
                chain.accept();
            } else if is_complete {
                *self = Self::default();
            }
            return Ok(());
        };
        let is_final = is_live && (is_complete || is_drained || lost * 2 > FIRST_EVENTS as u64);
        if let Some(baseline) = chain.baseline.lock().as_mut().filter(|_| is_final) {
            baseline.refusal = Some((comparison.versions.clone(), message.clone()));
        }
        Err(StartRefusal { message, is_final }.into())
    }
}

impl Comparison {
    fn refusal(&self, chain: &LiveChain) -> Option<String> {
        let Trial { report, limits, .. } = &self.trial;
        (report.lost() * 2 > self.events && !limits.allow_losses(report)).then(|| {
            // `/readyz` shows only the first line, so the cause, which may quote an event, goes on the second.
            format!(
                "the interceptors of {} changed while the agent was down, and newly drop or reject {} of the first {} \
                 events, so nothing is committed until they are corrected, or accepted with weir reload --force\n  {}",
                chain.source,
                HumanCount(report.lost()),
                HumanCount(self.events),
                report.commonest_cause(&["failed", "rejected", "dropped"])
            )
        })
    }
}
