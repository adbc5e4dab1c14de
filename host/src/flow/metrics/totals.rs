//! The live counts that outlast a reload. The agent keeps them by name, and a restarted flow goes on adding to them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use weir_core::metrics::{Count, FileStats, LatenessStats, NamedCounters, TrafficStats};

/// The totals of one flow or one component. Each [`Kind`] uses only some of the fields.
#[derive(Default)]
pub struct RunningTotals {
    pub traffic: TrafficStats,
    /// The events that checkpoints cover.
    pub committed: Count,
    pub counters: NamedCounters,
    pub lateness: LatenessStats,
    pub files: Arc<FileStats>,
    pub rewinds: Count,
    pub checkpoints: Count,
    pub checkpoint_micros: Count,
}

/// Tells apart the things that share a name. A durable channel is a channel and a sink (its entrance) in one flow, and
/// a source (its exit) and a channel in the next flow.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Flow,
    Source,
    Channel,
    Sink,
    Entrance,
    Exit,
    ChannelAfterExit,
}

#[derive(Default)]
pub struct TotalsByName(Mutex<HashMap<(Kind, String), Arc<RunningTotals>>>);

impl TotalsByName {
    pub(super) fn of(&self, kind: Kind, name: &str) -> Arc<RunningTotals> {
        self.0.lock().entry((kind, name.to_owned())).or_default().clone()
    }

    /// Forgets the totals that no flow holds.
    pub fn forget_unused(&self) {
        self.0.lock().retain(|_, totals| Arc::strong_count(totals) > 1);
    }
}
