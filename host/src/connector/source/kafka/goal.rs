//! Where a drain ends, and what it does about the partitions that the group has given to others.

use std::time::{Duration, Instant};

use super::{Ends, Kafka, Offsets};

/// Each rebalance begins the wait again, and some groups never settle.
const MOST_WAITS: u32 = 3;

pub struct Goal {
    pub ends: Offsets,
    /// All that had arrived, with what is behind an open transaction.
    pub arrived: Ends,
    /// An agent that dies while it joins is given partitions all the same. By this time Kafka has taken them back.
    patience: Duration,
    waiting_since: Option<Instant>,
}

impl Goal {
    pub fn new(plan: &Kafka, ends: Offsets, arrived: Ends) -> Self {
        for (partition, end) in ends.iter().filter(|(it, end)| arrived.offsets.get(it).is_some_and(|all| all > end)) {
            tracing::warn!(
                "{}: this drain ends at offset {end} of {partition}, where a transaction is open. The next reads the rest",
                plan.name
            );
        }
        Self { ends, arrived, patience: plan.client.session_timeout() * 2, waiting_since: None }
    }

    /// A log that is cut short or made again may never get back to its end.
    pub fn lower_to(&mut self, later: &Offsets) {
        for (partition, end) in &mut self.ends {
            *end = later.get(partition).map_or(*end, |now| *now.min(end));
        }
    }

    /// Whether a drain may end that has read its share, which it has had for this long.
    pub fn is_met_by(&mut self, source: &str, share: &Offsets, had_for: Duration) -> bool {
        let others = Vec::from_iter(self.ends.keys().filter(|partition| !share.contains_key(partition)));
        if others.is_empty() {
            return true;
        }
        let names = || Vec::from_iter(others.iter().map(ToString::to_string)).join(", ");
        if had_for >= self.patience || self.waiting_since.is_some_and(|it| it.elapsed() >= self.patience * MOST_WAITS) {
            let help = "to drain every partition here, stop those first";
            tracing::warn!("{source}: this drain leaves {} to other members of the group (help: {help})", names());
            return true;
        }
        if self.waiting_since.is_none() {
            self.waiting_since = Some(Instant::now());
            let wait = humantime::format_duration(self.patience);
            tracing::info!("{source}: waits up to {wait} to see if the members that have {} are alive", names());
        }
        false
    }
}
