//! The measurements behind Flume's metrics for a Kafka consumer.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

#[derive(Default)]
pub struct Timers {
    poll_micros: AtomicU64,
    commit_micros: AtomicU64,
    empty_polls: AtomicU64,
}

impl Timers {
    /// Notes one poll. `took` is `None` if the poll brought no records.
    pub fn note_poll(&self, took: Option<Duration>) {
        match took {
            Some(took) => self.poll_micros.fetch_add(took.as_micros() as u64, Relaxed),
            None => self.empty_polls.fetch_add(1, Relaxed),
        };
    }

    pub fn note_commit(&self, took: Duration) {
        self.commit_micros.fetch_add(took.as_micros() as u64, Relaxed);
    }

    pub fn under_flume_names(&self, is_channel: bool) -> Vec<(&'static str, u64)> {
        let timers = [("KafkaEventGetTimer", &self.poll_micros), ("KafkaCommitTimer", &self.commit_micros)];
        let empty = (!is_channel).then(|| ("KafkaEmptyCount", self.empty_polls.load(Relaxed)));
        timers.into_iter().map(|(name, micros)| (name, micros.load(Relaxed) / 1000)).chain(empty).collect()
    }
}
