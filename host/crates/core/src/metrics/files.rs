//! The live metrics of a sink that writes files. Their memory is bounded, however many partitions the sink writes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Calls, FileMetrics, OldestPending, PartitionMetrics};

const PARTITIONS_SHOWN: usize = 24;
/// When there are twice this many partitions, all but this many are forgotten.
const PARTITIONS_KEPT: usize = 1024;
/// Partitions that were written to within about this long of each other count as equally recent.
const RECENT_SECONDS: u64 = 300;

#[derive(Default)]
pub struct FileStats {
    state: Mutex<State>,
    /// The oldest closed file that waits for the checkpoint after which it can be published.
    pub closed: OldestPending,
    /// The calls into the sink. One call may sync or close thousands of files, so the sink reports its progress here.
    pub calls: Arc<Calls>,
}

#[derive(Default)]
struct State {
    open: u64,
    oldest_open: Option<Instant>,
    rolls: BTreeMap<&'static str, u64>,
    /// Each partition's number of events, and when the partition was last written to.
    partitions: HashMap<String, (u64, Instant)>,
    events: u64,
}

impl FileStats {
    /// Replaces the set of open files. Each item is the time at which a file was opened.
    pub fn note_open(&self, files: impl ExactSizeIterator<Item = Instant>) {
        let (open, oldest) = (files.len() as u64, files.min());
        let mut state = self.state.lock();
        (state.open, state.oldest_open) = (open, oldest);
    }

    pub fn note_roll(&self, reason: &'static str, opened: Instant) {
        self.closed.note(Some(opened));
        *self.state.lock().rolls.entry(reason).or_default() += 1;
    }

    /// Counts the open files as closed, because the flow rewinds and will publish them as they are.
    pub fn note_abandoned(&self) {
        self.closed.note(self.state.lock().oldest_open);
        self.note_open(std::iter::empty());
    }

    /// Takes each partition of one batch, with its number of events.
    pub fn note_events<'a>(&self, partitions: impl Iterator<Item = (&'a str, usize)>) {
        let (now, mut state) = (Instant::now(), self.state.lock());
        for (name, events) in partitions {
            state.events += events as u64;
            match state.partitions.get_mut(name) {
                Some(known) => *known = (known.0 + events as u64, now),
                None => _ = state.partitions.insert(name.to_owned(), (events as u64, now)),
            }
        }
        if state.partitions.len() >= 2 * PARTITIONS_KEPT {
            state.partitions = state.most_recent(PARTITIONS_KEPT).map(|(name, it)| (name.clone(), *it)).collect();
        }
    }

    /// When the oldest file was opened that is still open, or that waits for a checkpoint.
    pub fn unpublished_since(&self) -> Option<Instant> {
        let oldest_open = self.state.lock().oldest_open;
        oldest_open.into_iter().chain(self.closed.since()).min()
    }

    pub fn read(&self) -> FileMetrics {
        let state = self.state.lock();
        let shown = state.most_recent(PARTITIONS_SHOWN);
        let mut partitions =
            Vec::from_iter(shown.map(|(name, it)| PartitionMetrics { name: name.clone(), events: it.0 }));
        partitions.sort_by(|one, other| one.name.cmp(&other.name));
        FileMetrics {
            open: state.open,
            rolls: state.rolls.iter().map(|(&reason, &count)| (reason.to_owned(), count)).collect(),
            other_events: state.events - partitions.iter().map(|partition| partition.events).sum::<u64>(),
            partitions,
        }
    }
}

impl State {
    /// The most recently written partitions. Among equally recent partitions, the busiest are chosen.
    fn most_recent(&self, most: usize) -> impl Iterator<Item = (&String, &(u64, Instant))> {
        let (now, mut all) = (Instant::now(), Vec::from_iter(&self.partitions));
        if all.len() > most {
            all.select_nth_unstable_by_key(most, |&(name, &(events, written))| {
                ((now - written).as_secs() / RECENT_SECONDS, Reverse(events), name)
            });
        }
        all.into_iter().take(most)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_very_many_partitions_the_busiest_are_shown_and_no_event_is_left_out() {
        let stats = FileStats::default();
        for number in 0..10_000 {
            stats.note_events([("busy", 2), (number.to_string().as_str(), 1)].into_iter());
        }
        let FileMetrics { partitions, other_events, .. } = stats.read();
        assert!(stats.state.lock().partitions.len() < 2 * PARTITIONS_KEPT);
        assert_eq!((partitions.len(), other_events), (PARTITIONS_SHOWN, 10_000 - 23));
        assert_eq!((partitions[23].name.as_str(), partitions[23].events), ("busy", 20_000));
    }
}
