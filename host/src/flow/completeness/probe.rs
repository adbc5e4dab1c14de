//! Advances a flow's watermarks. The probe notes where the agent's local sources end, and waits until they have been
//! read to those ends.
//!
//! Kafka's end offsets are left to the leader, because Kafka's partitions belong to the whole group.

use std::time::{Duration, Instant};

use super::Completeness;
use super::watermark::Watermark;
use crate::flow::context::FlowContext;
use crate::flow::sources::Sources;

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A probe lives for one attempt, because a rewind takes back what has been read.
pub struct EndOffsetProbe<'a> {
    context: &'a FlowContext,
    state: &'a Completeness,
    sources: &'a Sources,
    /// When the current probing began, and how many sources have noted their ends since.
    probing: Option<(Instant, usize)>,
    retry_at: Instant,
}

impl<'a> EndOffsetProbe<'a> {
    pub fn new(context: &'a FlowContext, state: &'a Completeness, sources: &'a Sources) -> Self {
        Self { context, state, sources, probing: None, retry_at: Instant::now() }
    }

    /// Returns a time once all that had arrived by that time has been read. The caller must then take a checkpoint, and
    /// call [`Self::confirm`].
    pub fn step(&mut self) -> Option<Instant> {
        // A drain does not probe, because it reads nothing that arrived after it began.
        let may_probe = self.context.reads_sources && !self.context.is_drain();
        if !may_probe || !self.watermarks().any(Watermark::is_requested) || Instant::now() < self.retry_at {
            return None;
        }
        self.probe().inspect_err(|reason| self.watermarks().for_each(|watermark| watermark.set_obstacle(reason))).ok()
    }

    pub fn confirm(&mut self, time: Instant) {
        self.probing = None;
        self.watermarks().for_each(|watermark| watermark.advance(time));
    }

    fn probe(&mut self) -> Result<Instant, String> {
        let (begun, noted) = self.probing.get_or_insert_with(|| (Instant::now(), 0));
        if let Some(upstream) = &self.state.upstream {
            upstream.require(*begun)?;
        }
        let local = || self.context.plan.sources.iter().zip(self.sources.iter()).filter(|it| !it.0.plan.is_shared());
        for (planned, source) in local().skip(*noted) {
            if let Err(error) = source.lock().note_end() {
                self.retry_at = Instant::now() + RETRY_AFTER;
                return Err(format!("{} cannot tell what has arrived: {error:#}", planned.name));
            }
            *noted += 1;
        }
        match local().find(|(_, source)| !source.lock().has_read_to_noted_end()) {
            Some((planned, _)) => Err(format!("{} has not read all that had arrived", planned.name)),
            None => Ok(*begun),
        }
    }

    fn watermarks(&self) -> impl Iterator<Item = &'a Watermark> {
        self.state.downstream.iter().map(|watermark| &**watermark).chain([&self.state.own])
    }
}
