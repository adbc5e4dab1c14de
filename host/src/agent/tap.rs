//! Serves `weir tap`.

use std::thread;

use anyhow::{Result, bail, ensure};
use weir_wasm::chain::{Tap, TapOutcome, TapPoint};

use super::control::{Caller, TapRequest, Tapped};
use super::guests::Source;
use super::{Agent, TICK};

impl Agent {
    pub(super) fn tap(&self, request: &TapRequest, caller: &Caller) -> Result<Tapped> {
        let (Source { name: source, chain, .. }, point) = self.find_point(request)?;
        let place = match &point {
            TapPoint::Entrance => format!("what {source} reads"),
            TapPoint::Before(name) => format!("what enters {name}"),
            TapPoint::After(name) => format!("what {name} makes of its events"),
        };
        ensure!(
            matches!(point, TapPoint::After(_)) || request.fates.contains(&TapOutcome::Kept),
            "nothing is dropped or rejected yet in {place}\n  help: tap after an interceptor, or leave --only out"
        );
        let tap = chain.tap(point.clone(), &request.fates, request.rate);
        let so_far = || Tapped { place: place.clone(), catch: tap.collect() };
        // A reader that pauses, as a pager does, blocks only this thread.
        caller.wait_without_end()?;
        caller.report(&so_far())?;
        while !caller.has_hung_up() {
            thread::sleep(TICK);
            let (outlook, tapped) = (self.check_tap(&tap, &source, &point), so_far());
            if tapped.catch.seen > 0 {
                caller.report(&tapped)?;
            }
            outlook?;
        }
        Ok(so_far())
    }

    fn find_point(&self, request: &TapRequest) -> Result<(Source, TapPoint)> {
        let _no_restart = self.restarting.lock();
        let mut sources = self.sources();
        let names = Vec::from_iter(sources.iter().map(|source| source.name.as_str())).join(", ");
        let named = match &request.name {
            Some(name) => sources.iter().position(|source| source.name == *name),
            None => match Vec::from_iter((0..sources.len()).filter(|&at| !sources[at].is_relay))[..] {
                [only] => Some(only),
                _ => bail!("the agent has several sources\n  help: name an interceptor, or one of: {names}"),
            },
        };
        if let Some(at) = named {
            return Ok((sources.swap_remove(at), TapPoint::Entrance));
        }
        let found = self.find(request.name.as_deref().unwrap_or_default());
        let (source, name) = found.map_err(|error| anyhow::anyhow!("{error}\n  help: or name a source: {names}"))?;
        Ok((source, if request.is_before { TapPoint::Before(name) } else { TapPoint::After(name) }))
    }

    /// Fails once no more events can reach the tap.
    fn check_tap(&self, tap: &Tap, source: &str, point: &TapPoint) -> Result<()> {
        // Skip the check during a reload, since a source cannot be found while its flow restarts.
        let Some(_no_restart) = self.restarting.try_lock() else { return Ok(()) };
        ensure!(!self.is_stopping(), "the agent is stopping");
        let mut chains = self.runners().into_iter().flat_map(|runner| runner.chains());
        let Some((_, chain)) = chains.find(|(_, chain)| tap.is_on(chain)) else {
            bail!("a reload has ended the source {source}\n  help: if it only reads something else now, tap it again");
        };
        match point {
            TapPoint::Before(name) | TapPoint::After(name) if !chain.interceptors().contains(name) => {
                bail!("a reload has removed the interceptor {name}\n  help: weir status lists those that are left")
            }
            _ => Ok(()),
        }
    }
}
