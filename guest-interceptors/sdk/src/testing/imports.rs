//! Simulates the agent's host functions for native tests. Each thread has its own state, so tests can run in parallel.

use std::cell::RefCell;
use std::collections::HashMap;

use chrono::{DateTime, Offset, TimeZone};
use chrono_tz::Tz;

use crate::host::Level;

pub(super) struct State {
    pub now: i64,
    pub time_zone: String,
    pub data: HashMap<String, Vec<u8>>,
    pub logs: Vec<(Level, String)>,
    pub counters: HashMap<String, u64>,
    pub calls: u64,
    random: fastrand::Rng,
}

impl Default for State {
    fn default() -> Self {
        Self {
            now: super::TestHost::START,
            time_zone: "UTC".to_owned(),
            data: HashMap::new(),
            logs: Vec::new(),
            counters: HashMap::new(),
            calls: 0,
            random: fastrand::Rng::with_seed(0),
        }
    }
}

thread_local! {
    pub(super) static STATE: RefCell<State> = RefCell::default();
}

fn call<T>(answer: impl FnOnce(&mut State) -> T) -> T {
    STATE.with_borrow_mut(|state| {
        state.calls += 1;
        answer(state)
    })
}

pub fn log(level: Level, message: &str) {
    call(|state| state.logs.push((level, message.to_owned())));
}

pub fn count(name: &str, amount: u64) {
    call(|state| *state.counters.entry(name.to_owned()).or_default() += amount);
}

pub fn now() -> i64 {
    call(|state| state.now)
}

pub fn time_zone() -> String {
    call(|state| state.time_zone.clone())
}

pub fn utc_offset(zone: &str, epoch_seconds: i64) -> Option<i32> {
    call(|_| {
        let Ok(zone) = zone.parse::<Tz>() else { return fixed_offset(zone) };
        let instant = DateTime::from_timestamp(epoch_seconds, 0)?.naive_utc();
        Some(zone.offset_from_utc_datetime(&instant).fix().local_minus_utc())
    })
}

/// Parses `GMT+8` or `GMT-03:30` as seconds east of UTC.
fn fixed_offset(zone: &str) -> Option<i32> {
    let (sign, amount) = match zone.strip_prefix("GMT+") {
        Some(amount) => (1, amount),
        None => (-1, zone.strip_prefix("GMT-")?),
    };
    let (hours, minutes) = amount.split_once(':').unwrap_or((amount, "0"));
    let below = |text: &str, limit| text.parse::<u8>().ok().filter(|&number| number < limit).map(i32::from);
    Some(sign * (below(hours, 24)? * 3600 + below(minutes, 60)? * 60))
}

pub fn random() -> u64 {
    call(|state| state.random.u64(..))
}

pub fn agent_info(key: &str) -> Option<String> {
    let facts = [("name", "a1"), ("hostname", "weir"), ("fqdn", "weir.example"), ("ip", "192.0.2.1")];
    call(|_| facts.iter().find(|(known, _)| *known == key).map(|(_, fact)| (*fact).to_owned()))
}

pub fn read_data(name: &str) -> Option<Vec<u8>> {
    call(|state| state.data.get(name).cloned())
}
