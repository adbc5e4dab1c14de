//! Implements the `host` interface of the contract.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, WasmStr};
use wasmtime_wasi::{WasiCtxView, WasiView};
use weir_core::config::Zone;
use weir_core::os::machine;

use super::context::GuestContext;
use super::counters::Counters;
use super::deterministic_mode::DeterministicMode;
use super::limits::MemoryBudget;
use super::output::GuestOutput;
use super::wasi::{Wasi, link_wasi};
use super::wire::Level;

/// No zone has a longer name. The bound matters because looking a name up copies it.
const MAX_ZONE_BYTES: usize = 64;

/// The host's side of one instance, which wasmtime passes to every host function.
pub struct State {
    pub guest: Arc<GuestContext>,
    pub memory: MemoryBudget,
    pub wasi: Wasi,
    pub output: GuestOutput,
    /// The counts of the call in progress. A call that fails loses them, since its events will be passed again.
    pub counts: Counters,
    random: fastrand::Rng,
}

impl State {
    pub fn new(guest: Arc<GuestContext>) -> Self {
        let (output, deterministic_mode) = (GuestOutput::new(guest.clone()), guest.environment.deterministic_mode());
        let fresh = || fastrand::Rng::with_seed(getrandom::u64().unwrap_or_else(|_| fastrand::u64(..)));
        Self {
            memory: MemoryBudget::new(guest.setup.limits.memory, guest.metrics.clone()),
            wasi: Wasi::new(&output, deterministic_mode),
            output,
            counts: Counters::default(),
            random: deterministic_mode.map_or_else(fresh, DeterministicMode::random),
            guest,
        }
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.ctx()
    }
}

type Caller<'a> = StoreContextMut<'a, State>;

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    link_wasi(linker, |state| &mut state.wasi)?;
    let mut host = linker.instance("weir:interceptor/host@1.0.0")?;
    host.func_wrap("log", |caller: Caller, (level, message): (Level, WasmStr)| {
        caller.data().output.log(level, &message.to_str(&caller)?);
        Ok(())
    })?;
    host.func_wrap("count", |mut caller: Caller, (name, amount): (String, u64)| {
        let state = caller.data_mut();
        if !state.counts.add(&name, amount) {
            state.guest.warn_of_bad_counter();
        }
        Ok(())
    })?;
    host.func_wrap("now", |caller: Caller, ()| {
        let deterministic_mode = caller.data().guest.environment.deterministic_mode();
        let now = || deterministic_mode.map_or_else(Utc::now, |mode| mode.now).timestamp_millis();
        Ok((super::clock::shown().unwrap_or_else(now),))
    })?;
    host.func_wrap("time-zone", |caller: Caller, ()| {
        Ok((caller.data().guest.environment.agent_info.zone.to_string(),))
    })?;
    host.func_wrap("utc-offset", |caller: Caller, (zone, seconds): (WasmStr, i64)| {
        Ok((utc_offset(&zone.to_str(&caller)?, seconds),))
    })?;
    host.func_wrap("random", |mut caller: Caller, ()| Ok((caller.data_mut().random.u64(..),)))?;
    host.func_wrap("agent-info", |caller: Caller, (key,): (WasmStr,)| {
        Ok((agent_info(&caller.data().guest, &key.to_str(&caller)?),))
    })?;
    host.func_wrap("read-data", |caller: Caller, (name,): (WasmStr,)| {
        Ok((caller.data().guest.setup.data.get(&*name.to_str(&caller)?).cloned(),))
    })
}

fn utc_offset(zone: &str, seconds: i64) -> Option<i32> {
    let zone = Some(zone).filter(|name| name.len() <= MAX_ZONE_BYTES).and_then(Zone::named)?;
    // `None` means an unknown zone, so an instant beyond the calendar gets the offset at the calendar's edge.
    let edge = if seconds < 0 { DateTime::<Utc>::MIN_UTC } else { DateTime::<Utc>::MAX_UTC };
    Some(zone.offset_at(DateTime::from_timestamp(seconds, 0).unwrap_or(edge)).local_minus_utc())
}

fn agent_info(guest: &GuestContext, key: &str) -> Option<String> {
    let is_deterministic = guest.environment.deterministic_mode().is_some();
    match key {
        "name" => Some(guest.environment.agent_info.agent.clone()),
        "hostname" | "fqdn" if is_deterministic => Some("localhost".to_owned()),
        "ip" if is_deterministic => Some("127.0.0.1".to_owned()),
        "hostname" => Some(machine::hostname().to_owned()),
        "fqdn" => Some(machine::fqdn().to_owned()),
        "ip" => Some(machine::address().to_string()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_zone_has_an_offset_at_any_instant() {
        assert_eq!(utc_offset("CTT", 1_595_289_600), Some(8 * 3600));
        assert!(utc_offset("Europe/Paris", i64::MAX).is_some() && utc_offset("Europe/Paris", i64::MIN).is_some());
        assert_eq!(utc_offset("Nowhere", 0), None);
    }
}
