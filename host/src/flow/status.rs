//! What the agent can ask of a flow while the flow runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use weir_core::fault::Fault;
use weir_core::metrics::{FlowMetrics, Problem};
use weir_storage::dead_letters::DeadLetterStore;
use weir_storage::ledger::Snapshot;
use weir_storage::store::Location;
use weir_storage::table::Table;

use super::{EventCounts, Flow, completeness, metrics, replay};
use crate::topology::FlowPlan;

/// How long a question waits for a source that is busy.
const SOURCE_TIMEOUT: Duration = Duration::from_secs(1);

impl Flow {
    pub fn plan(&self) -> &FlowPlan {
        &self.context.plan
    }

    /// The counts of all that checkpoints have covered since the flow started.
    pub fn committed(&self) -> EventCounts {
        self.committed.lock().total()
    }

    /// The flow's share of the agent's counts. A durable channel between two of the agent's flows counts for nothing.
    pub fn committed_without_relays(&self) -> EventCounts {
        self.committed.lock().total_without_relays(self.plan())
    }

    /// A snapshot of the flow's metrics, and the flow's problems. This call never waits for a source or a sink.
    pub fn metrics(&self) -> (FlowMetrics, Vec<Problem>) {
        let problems = metrics::problems(self);
        (metrics::snapshot(self.plan(), &self.context.metrics, &self.failover, &problems), problems)
    }

    /// The message of each ongoing fault, and how long the fault has lasted.
    pub fn faults(&self) -> impl Iterator<Item = (String, Duration)> {
        let free_sources = self.sources.iter().filter_map(|source| source.try_lock_for(SOURCE_TIMEOUT));
        let of_sources = free_sources.flat_map(|source| [source.fault(), source.minor_fault()]).flatten();
        let blocked = self.context.metrics.sources.iter().map(|stats| &stats.blocked);
        let sinks = self.plan().sinks.iter().enumerate().map(|(index, sink)| (&sink.name, self.failover.fault(index)));
        let components = self.plan().sources.iter().map(|source| &source.name).zip(blocked).chain(sinks);
        let of_components = components
            .filter_map(|(name, fault)| fault.ongoing().map(|(cause, lasted)| (format!("{name}: {cause}"), lasted)));
        let of_flow = [&self.fault, &self.publisher_faults.publishing].into_iter().filter_map(Fault::ongoing);
        of_flow.chain(of_sources).chain(of_components).chain(self.completeness.faults())
    }

    /// False while a source waits for a server. [`Self::backlog`] and [`Self::counters`] would then wait too.
    pub fn sources_are_free(&self) -> bool {
        self.sources.iter().all(|source| source.try_lock_for(SOURCE_TIMEOUT).is_some())
    }

    pub fn backlog(&self) -> u64 {
        self.sources.iter().map(|source| source.lock().backlog()).sum()
    }

    pub fn unfinished_lines(&self) -> Vec<String> {
        self.sources.iter().flat_map(|source| source.lock().unfinished_lines()).collect()
    }

    /// The components' named counters that are above 0. Work that a rewind repeats is counted again.
    pub fn counters(&self) -> Vec<(String, u64)> {
        let (plan, live) = (self.plan(), &self.context.metrics);
        let sources = self.sources.iter().flat_map(|source| source.lock().counters());
        let chains = plan.sources.iter().flat_map(|source| source.chain.counters());
        let selectors = plan.sources.iter().zip(&live.sources);
        let selectors = selectors.map(|(source, stats)| (format!("{}.unrouted", source.name), stats.unrouted.get()));
        let channels = plan.channels.iter().zip(&live.channels);
        let channels = channels.map(|(channel, stats)| (format!("{}.missed", channel.name), stats.missed.get()));
        let sinks = plan.sinks.iter().zip(&live.sinks).flat_map(|(sink, stats)| stats.counters(sink));
        sources.chain(chains).chain(selectors).chain(channels).chain(sinks).filter(|(_, count)| *count > 0).collect()
    }

    /// For each Parquet sink, the fields that most often find no column. Work that a rewind repeats is counted again.
    pub fn extra_fields(&self) -> BTreeMap<String, Vec<(String, u64)>> {
        let of_sinks = self.plan().sinks.iter().map(|sink| (sink.name.clone(), sink.plan.extra_fields()));
        of_sinks.filter(|(_, fields)| !fields.is_empty()).collect()
    }

    /// The partitions that are due and have no marker, each with the reason. Only the leader's agent knows them.
    pub fn held_partitions(&self) -> BTreeMap<String, String> {
        self.completeness.held_partitions()
    }

    /// Whether the flow finds partitions complete just as a flow with the plan `next` would. `next` has the same keys
    /// as this flow's plan, but may have other flows or guests before it.
    pub fn has_completeness_rules_of(&self, next: &FlowPlan) -> bool {
        completeness::have_same_rules(self.plan(), next)
    }

    /// The tables that the flow writes. Sinks that make different folders under one root count as different tables.
    pub fn tables(&self) -> Vec<Table> {
        Table::all(self.plan().sinks.iter().filter_map(|sink| sink.plan.table().cloned()), &self.context.stores)
    }

    /// The tables that a source feeds, in this flow or behind a file channel.
    pub fn tables_of(&self, source: &str) -> Vec<Table> {
        let plan = self.plan();
        let sources = plan.sources.iter().filter(|it| it.name == source && it.plan.rereader().is_some());
        let sinks =
            sources.flat_map(|it| plan.sinks_of(it)).filter_map(|sink| sink.table().filter(|it| plan.feeds(&it.root)));
        Table::all(sinks.cloned(), &self.context.stores)
    }

    /// What the flow's ledger holds now.
    pub fn ledger(&self) -> Result<Arc<Snapshot>> {
        Ok(self.dead_letters()?.snapshot)
    }

    pub fn dead_letter_folder(&self) -> Location {
        self.letter_folders.location(self.plan())
    }

    pub fn dead_letters(&self) -> Result<DeadLetterStore> {
        replay::dead_letter_store(&self.context)
    }
}
