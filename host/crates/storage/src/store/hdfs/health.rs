//! Tracks what failed writes have shown about a cluster's DataNodes. The NameNode takes minutes to notice a dead
//! DataNode.

use std::time::{Duration, Instant};

/// About as long as the NameNode goes on offering a dead node.
const MEMORY: Duration = Duration::from_secs(600);
/// How long new files start with fewer replicas before the full number is tried again.
const FEWER_FOR: Duration = Duration::from_secs(60);
const FIRST_STALL_LIMIT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Health {
    /// When a block last failed to start.
    failed_start: Option<Instant>,
    fell_back: Option<Instant>,
    counted_replicas: Option<Instant>,
    /// When a write last stalled, and the time limit that the write had.
    stalled: Option<(Instant, Duration)>,
}

impl Health {
    pub fn note_failed_start(&mut self) {
        self.failed_start = Some(Instant::now());
    }

    /// Whether a file should be closed before it needs another block, because a block recently failed to start.
    pub fn is_risky_to_start_blocks(&self) -> bool {
        self.failed_start.is_some_and(|at| at.elapsed() < MEMORY)
    }

    /// Notes that a file could start only with fewer replicas. Returns true if that has not happened recently.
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

    /// The time limit for a write. The limit starts short, because a hung write never ends. It doubles after a stall,
    /// in case the cluster is only slow.
    pub fn stall_limit(&self, call_timeout: Duration) -> Duration {
        let recent = self.stalled.filter(|(at, _)| at.elapsed() < MEMORY);
        recent.map_or(FIRST_STALL_LIMIT, |(_, limit)| limit * 2).min(call_timeout)
    }
}
