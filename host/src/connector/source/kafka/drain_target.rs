//! Decides when a drain has ended, also when the group has given some partitions to other members.

use std::time::{Duration, Instant};

use super::config::Kafka;
use super::end_offsets::EndOffsets;
use super::partition::Offsets;

/// Each rebalance restarts the wait, and some groups never settle. So a drain waits at most this many timeouts in all.
const MOST_WAITS: u32 = 3;

pub struct DrainTarget {
    /// The offsets that the drain reads up to.
    pub ends: Offsets,
    /// The partitions' ends when the drain began, with the records after the start of an open transaction.
    pub arrived: EndOffsets,
    /// How long to wait for other members' partitions. An agent that dies while joining is still given partitions, and
    /// Kafka has taken them back within this time.
    timeout: Duration,
    waiting_since: Option<Instant>,
}

impl DrainTarget {
    pub fn new(plan: &Kafka, ends: Offsets, arrived: EndOffsets) -> Self {
        for (partition, end) in ends.iter().filter(|(it, end)| arrived.offsets.get(it).is_some_and(|all| all > end)) {
            tracing::warn!(
                "{}: this drain ends at offset {end} of {partition}, where a transaction is open. The next reads the rest",
                plan.name
            );
        }
        Self { ends, arrived, timeout: plan.client.session_timeout() * 2, waiting_since: None }
    }

    /// Lowers the ends to `later`, because a log that was truncated or created again may never reach its old end.
    pub fn lower_to(&mut self, later: &Offsets) {
        for (partition, end) in &mut self.ends {
            *end = later.get(partition).map_or(*end, |now| *now.min(end));
        }
    }

    /// Whether the drain may end, given that it has read all its own partitions. `assigned` has those partitions, and
    /// `had_for` is how long ago they were assigned.
    pub fn is_met_by(&mut self, source: &str, assigned: &Offsets, had_for: Duration) -> bool {
        let others = Vec::from_iter(self.ends.keys().filter(|partition| !assigned.contains_key(partition)));
        if others.is_empty() {
            return true;
        }
        let names = || Vec::from_iter(others.iter().map(ToString::to_string)).join(", ");
        if had_for >= self.timeout || self.waiting_since.is_some_and(|it| it.elapsed() >= self.timeout * MOST_WAITS) {
            let help = "to drain every partition here, stop those first";
            tracing::warn!("{source}: this drain leaves {} to other members of the group (help: {help})", names());
            return true;
        }
        if self.waiting_since.is_none() {
            self.waiting_since = Some(Instant::now());
            let wait = humantime::format_duration(self.timeout);
            tracing::info!("{source}: waits up to {wait} to see if the members that have {} are alive", names());
        }
        false
    }
}
