//! Finds, batch by batch, the ranges of a source in which every event was dropped.
//!
//! A filter that drops most events produces such ranges without end, so only a limited number are kept apart each hour.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_core::event::Lineage;
use weir_core::ids::random_name;

use super::{Dropped, Range};

const PERIOD: Duration = Duration::from_secs(3600);
/// Once a period has this many ranges, a stream's new range is merged into its last range.
const KEPT_APART: usize = 64;
/// Once a period has this many ranges, the drops of further streams are only counted.
const MAX_RUNS: usize = 512;

pub struct Drops {
    runs: Vec<DroppedRun>,
    since: Instant,
}

struct DroppedRun {
    dropped: Dropped,
    /// No event of the stream has been kept since the range began, so the range can still grow.
    is_open: bool,
    is_changed: bool,
}

impl Default for Drops {
    fn default() -> Self {
        Self { runs: Vec::new(), since: Instant::now() }
    }
}

impl Drops {
    pub fn note_kept(&mut self, stream: &str) {
        self.latest(stream).into_iter().for_each(|run| run.is_open = false);
    }

    pub fn note_dropped(&mut self, lineage: &Arc<Lineage>, range: Range) {
        let count = self.runs.len();
        if let Some(run) = self.latest(&range.stream).filter(|run| run.dropped.lineage == *lineage) {
            // Offsets start again when a log is rotated.
            let follows = run.is_open && range.first > run.dropped.range.last;
            if follows || count >= KEPT_APART {
                run.dropped.range.widen(range.first, range.last, range.events);
                run.dropped.is_whole &= follows;
                run.is_changed = true;
                return;
            }
        }
        if count < MAX_RUNS {
            let dropped = Dropped { id: random_name(), lineage: lineage.clone(), range, is_whole: true };
            self.runs.push(DroppedRun { dropped, is_open: true, is_changed: true });
        }
    }

    /// The ranges that have begun or grown since the last call.
    pub fn take_changed(&mut self) -> Vec<Dropped> {
        let changed = self.runs.iter_mut().filter_map(|run| std::mem::take(&mut run.is_changed).then_some(run));
        let changed = changed.map(|run| run.dropped.clone()).collect();
        if self.since.elapsed() >= PERIOD {
            *self = Self::default();
        }
        changed
    }

    fn latest(&mut self, stream: &str) -> Option<&mut DroppedRun> {
        self.runs.iter_mut().rfind(|run| run.dropped.range.stream == stream)
    }
}
