//! The committed counts: what has become of the events that checkpoints cover.
//!
//! Each task counts what it does between two barriers, and hands its counts to the checkpoint. The counts of an attempt
//! that fails are discarded with the attempt, so each event counts once, however often a rewind repeats the work.

use std::iter::Sum;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use weir_storage::manifest::{CommittedCounts, Counts};

use crate::topology::FlowPlan;

/// What became of events. They balance: read + split + copied = written + dropped + rejected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventCounts {
    /// Events from the sources, and replayed dead letters.
    pub read: u64,
    pub written: u64,
    pub dropped: u64,
    /// Events that were sent to the dead letters.
    pub rejected: u64,
    /// Output files that were closed.
    pub files: u64,
    /// The replayed dead letters among `read`. Only the manifests show this count and the next two.
    #[serde(skip)]
    pub replayed: u64,
    /// Events that guests added, by making several events of one.
    #[serde(skip)]
    pub split: u64,
    /// Events that selectors added, by giving one event to several channels.
    #[serde(skip)]
    pub copied: u64,
}

impl AddAssign for EventCounts {
    fn add_assign(&mut self, Self { read, written, dropped, rejected, files, replayed, split, copied }: Self) {
        self.read += read;
        self.written += written;
        self.dropped += dropped;
        self.rejected += rejected;
        self.files += files;
        self.replayed += replayed;
        self.split += split;
        self.copied += copied;
    }
}

impl Sum for EventCounts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|counts| sum += counts);
        sum
    }
}

/// The counts of each source and each sink of a flow, in the order of the plan.
pub struct FlowCounts {
    pub sources: Vec<EventCounts>,
    pub sinks: Vec<EventCounts>,
}

impl FlowCounts {
    pub fn new(plan: &FlowPlan) -> Self {
        let zeros = |length| vec![EventCounts::default(); length];
        Self { sources: zeros(plan.sources.len()), sinks: zeros(plan.sinks.len()) }
    }

    pub fn add(&mut self, more: &Self) {
        self.sources.iter_mut().chain(&mut self.sinks).zip(more.all()).for_each(|(sum, more)| *sum += more);
    }

    pub fn total(&self) -> EventCounts {
        self.all().sum()
    }

    /// The total without the events that only pass from one of the agent's flows to another, through a durable channel.
    /// These totals can be summed over the agent's flows.
    pub fn total_without_relays(&self, plan: &FlowPlan) -> EventCounts {
        let relays = plan.sources.iter().map(|it| it.is_relay).chain(plan.sinks.iter().map(|it| it.is_relay));
        let without_relay = |(counts, is_relay): (EventCounts, bool)| match is_relay {
            true => EventCounts { dropped: counts.dropped, rejected: counts.rejected, ..EventCounts::default() },
            false => counts,
        };
        self.all().zip(relays).map(without_relay).sum()
    }

    /// The form in which the ledger and the manifests store the counts. Returns `None` if the flow writes no table.
    pub fn to_stored(&self, plan: &FlowPlan) -> Option<CommittedCounts> {
        let EventCounts { read, written, dropped, rejected, replayed, split, copied, .. } = self.total();
        let counts = Counts { read: read - replayed, replayed, split, copied, written, dropped, rejected };
        let mut stored = CommittedCounts { flow: plan.name.clone(), counts, ..CommittedCounts::default() };
        for (table, counts) in plan.sinks.iter().zip(&self.sinks).filter_map(|(sink, it)| Some((sink.table()?, it))) {
            *stored.tables.entry(table.clone()).or_default() += counts.written;
        }
        (!stored.tables.is_empty()).then_some(stored)
    }

    fn all(&self) -> impl Iterator<Item = EventCounts> {
        self.sources.iter().chain(&self.sinks).copied()
    }
}
