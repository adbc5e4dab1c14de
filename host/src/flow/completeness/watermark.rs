//! The ingestion watermark: a time such that all that had arrived at a flow's sources by then is committed.
//!
//! A watermark advances only on request. The leader or the flow behind a durable channel asks for a time, and the flow
//! that owns the sources reads to their ends, takes a checkpoint, and advances the watermark.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use weir_storage::ledger::EventQuality;

/// The watermarks of an agent's durable channels. The two flows of a channel find their watermark here by the channel's
/// name, because a reload may restart either flow without the other.
#[derive(Default)]
pub struct ChannelWatermarks(Mutex<BTreeMap<String, Arc<Watermark>>>);

impl ChannelWatermarks {
    pub(super) fn of(&self, channel: &str) -> Arc<Watermark> {
        self.0.lock().entry(channel.to_owned()).or_default().clone()
    }
}

#[derive(Default)]
pub(super) struct Watermark(Mutex<State>);

#[derive(Default)]
struct State {
    requested: Option<Instant>,
    reached: Option<Instant>,
    /// Why the watermark has not reached the requested time.
    obstacle: Option<String>,
    /// Whether a sink behind the channel writes markers.
    feeds_markers: bool,
    /// The id of the ledger before the channel, and that ledger's counts of bad events.
    passed_on: Option<(String, EventQuality)>,
}

impl Watermark {
    /// Succeeds if the watermark has reached this time. Otherwise requests the time, and says what is in the way.
    pub fn require(&self, time: Instant) -> Result<(), String> {
        let mut state = self.0.lock();
        if state.reached >= Some(time) {
            return Ok(());
        }
        state.requested = state.requested.max(Some(time));
        Err(state.obstacle.clone().unwrap_or_else(|| "what had arrived at the sources is not committed yet".to_owned()))
    }

    pub fn reached(&self) -> Option<Instant> {
        self.0.lock().reached
    }

    pub fn is_requested(&self) -> bool {
        let state = self.0.lock();
        state.requested > state.reached
    }

    pub fn advance(&self, time: Instant) {
        let mut state = self.0.lock();
        (state.reached, state.obstacle) = (state.reached.max(Some(time)), None);
    }

    pub fn set_obstacle(&self, reason: &str) {
        self.0.lock().obstacle = Some(reason.to_owned());
    }

    pub fn set_feeds_markers(&self, feeds_markers: bool) {
        self.0.lock().feeds_markers = feeds_markers;
    }

    pub fn feeds_markers(&self) -> bool {
        self.0.lock().feeds_markers
    }

    /// Hands the upstream ledger's counts of bad events to the flow behind the channel.
    pub fn pass_on(&self, ledger: &str, total: EventQuality) {
        self.0.lock().passed_on = (!total.is_empty()).then(|| (ledger.to_owned(), total));
    }

    pub fn passed_on(&self) -> Option<(String, EventQuality)> {
        self.0.lock().passed_on.clone()
    }
}
