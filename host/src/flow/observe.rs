//! What can be asked of a flow while it runs.

use std::time::Duration;

use weir_core::fault::Fault;

use super::{Flow, TICK, Tally};

impl Flow {
    pub fn tally(&self) -> Tally {
        self.tallies.lock().own
    }

    /// Its part of the agent's tally, in which a durable channel between two flows counts for nothing.
    pub fn outer_tally(&self) -> Tally {
        self.tallies.lock().outer
    }

    /// Each fault that lasts, with how long it has.
    pub fn faults(&self) -> impl Iterator<Item = (String, Duration)> {
        let free_sources = self.sources.iter().filter_map(|source| source.try_lock_for(10 * TICK));
        let of_sources = free_sources.flat_map(|source| [source.fault(), source.lesser_fault()]).flatten();
        let sinks = self.plan.sinks.iter().zip(&self.seats).map(|(sink, seat)| (&sink.name, &seat.fault));
        let parts = self.plan.sources.iter().map(|source| &source.name).zip(&self.hold_ups).chain(sinks);
        let of_parts =
            parts.filter_map(|(name, it)| it.ongoing().map(|(what, lasted)| (format!("{name}: {what}"), lasted)));
        let of_parts = of_parts.chain(self.completion.faults());
        [&self.fault, &self.publishing_fault].into_iter().filter_map(Fault::ongoing).chain(of_sources).chain(of_parts)
    }

    /// False while a source waits for a server, when [`Self::backlog`] and [`Self::counters`] would wait too.
    pub fn sources_are_free(&self) -> bool {
        self.sources.iter().all(|source| source.try_lock_for(10 * TICK).is_some())
    }

    pub fn backlog(&self) -> u64 {
        self.sources.iter().map(|source| source.lock().backlog()).sum()
    }

    pub fn unfinished_lines(&self) -> Vec<String> {
        self.sources.iter().flat_map(|source| source.lock().unfinished_lines()).collect()
    }

    /// The counters of the flow's parts that are above 0. They count work that a rewind repeats again.
    pub fn counters(&self) -> Vec<(String, u64)> {
        let sources = self.sources.iter().flat_map(|source| source.lock().counters());
        let chains = self.plan.sources.iter().flat_map(|source| source.chain.counters());
        let sinks = (0..self.plan.sinks.len()).flat_map(|sink| self.sink_counters(sink));
        let selectors = self.plan.sources.iter().zip(&self.meters.sources);
        let selectors = selectors.map(|(source, meter)| (format!("{}.unrouted", source.name), meter.unrouted.get()));
        let channels = self.plan.channels.iter().zip(&self.meters.channels);
        let channels = channels.map(|(channel, meter)| (format!("{}.missed", channel.name), meter.missed.get()));
        sources.chain(chains).chain(selectors).chain(channels).chain(sinks).filter(|(_, count)| *count > 0).collect()
    }

    pub(super) fn sink_counters(&self, index: usize) -> Vec<(String, u64)> {
        let (sink, lost) = (&self.plan.sinks[index], self.meters.sinks[index].lost.get());
        let mut counters = sink.plan.counters();
        counters.extend((lost > 0).then(|| (format!("{}.lost-events", sink.name), lost)));
        counters
    }
}
