//! What failed writes have shown about a cluster's DataNodes. The NameNode says nothing of a dead one for minutes.

use std::time::{Duration, Instant};

/// About as long as the NameNode goes on offering a dead node.
const MEMORY: Duration = Duration::from_secs(600);
/// After this, the full number of replicas is tried again.
const FEWER_FOR: Duration = Duration::from_secs(60);
const FIRST_STALL_LIMIT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Health {
    /// When a block last failed to start.
    failed_start: Option<Instant>,
    fell_back: Option<Instant>,
    counted_replicas: Option<Instant>,
    /// When a write last stalled, and how long it was given.
    stalled: Option<(Instant, Duration)>,
}

impl Health {
    pub fn note_failed_start(&mut self) {
        self.failed_start = Some(Instant::now());
    }

    /// Whether a file had better end than start another block.
    pub fn is_risky_to_start_blocks(&self) -> bool {
        self.failed_start.is_some_and(|at| at.elapsed() < MEMORY)
    }

    /// Notes that a file could start only with fewer replicas, and returns whether that is news.
    pub fn fall_back(&mut self) -> bool {
        self.fell_back.replace(Instant::now()).is_none_or(|at| at.elapsed() > MEMORY)
    }

    pub fn needs_fewer_replicas(&self) -> bool {
        self.fell_back.is_some_and(|at| at.elapsed() < FEWER_FOR)
    }

    /// Whether a new file's replicas should be counted, which costs two calls.
    pub fn is_time_to_count_replicas(&mut self) -> bool {
        let is_time = self.counted_replicas.is_none_or(|at| at.elapsed() > MEMORY);
        if is_time {
            self.counted_replicas = Some(Instant::now());
        }
        is_time
    }

    pub fn note_stall(&mut self, limit: Duration) {
        self.stalled = Some((Instant::now(), limit));
    }

    /// How long a write may wait. A hang never ends, so this starts short. It grows for a cluster that is only slow.
    pub fn stall_limit(&self, call_timeout: Duration) -> Duration {
        let recent = self.stalled.filter(|(at, _)| at.elapsed() < MEMORY);
        recent.map_or(FIRST_STALL_LIMIT, |(_, limit)| limit * 2).min(call_timeout)
    }
}
