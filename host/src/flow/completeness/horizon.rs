//! Up to when all that had arrived at a flow's sources is committed. One side asks, and the flow answers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use weir_storage::ledger::EventQuality;

/// A channel's two flows meet by its name, since a reload may restart either.
static OF_CHANNELS: Mutex<BTreeMap<String, Arc<Horizon>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub struct Horizon(Mutex<State>);

#[derive(Default)]
struct State {
    wanted: Option<Instant>,
    reached: Option<Instant>,
    hindrance: Option<String>,
    /// Whether a sink behind the channel writes markers.
    is_judged: bool,
    /// The id of the ledger before the channel, and all that it has recorded as gone wrong there.
    passed_on: Option<(String, EventQuality)>,
}

impl Horizon {
    pub fn of_channel(name: &str) -> Arc<Self> {
        OF_CHANNELS.lock().entry(name.to_owned()).or_default().clone()
    }

    /// Asks for it if it is not there yet. The error says what is in the way.
    pub fn reaches(&self, moment: Instant) -> Result<(), String> {
        let mut state = self.0.lock();
        if state.reached >= Some(moment) {
            return Ok(());
        }
        state.wanted = state.wanted.max(Some(moment));
        Err(state
            .hindrance
            .clone()
            .unwrap_or_else(|| "what had arrived at the sources is not committed yet".to_owned()))
    }

    pub fn reached(&self) -> Option<Instant> {
        self.0.lock().reached
    }

    pub fn is_wanted(&self) -> bool {
        let state = self.0.lock();
        state.wanted > state.reached
    }

    pub fn reach(&self, moment: Instant) {
        let mut state = self.0.lock();
        (state.reached, state.hindrance) = (state.reached.max(Some(moment)), None);
    }

    pub fn hinder(&self, reason: &str) {
        self.0.lock().hindrance = Some(reason.to_owned());
    }

    pub fn set_judged(&self, is_judged: bool) {
        self.0.lock().is_judged = is_judged;
    }

    pub fn is_judged(&self) -> bool {
        self.0.lock().is_judged
    }

    pub fn pass_on(&self, ledger: &str, total: EventQuality) {
        self.0.lock().passed_on = (!total.is_empty()).then(|| (ledger.to_owned(), total));
    }

    pub fn passed_on(&self) -> Option<(String, EventQuality)> {
        self.0.lock().passed_on.clone()
    }
}
