//! Takes over the interceptors of a reloaded configuration. Those whose keys are the same stay as they are.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Result, bail};

use super::Cause;
use super::journal::Refusal;
use crate::chain::version::Version;
use crate::chain::{Chain, Destinations, Lineup};
use crate::escape::quoted;

impl Chain {
    pub fn differs_from(&self, next: &Self) -> bool {
        let (lineup, next) = (self.lineup(), next.lineup());
        lineup.len() != next.len() || lineup.iter().zip(&*next).any(|(one, other)| !one.stage.is_same_as(&other.stage))
    }

    /// Gives `next` its trial, and changes nothing that runs. Returns the trial's summary.
    pub fn try_reloaded(&self, next: &Self, destinations: Destinations) -> Result<String> {
        let (report, breach) = self.try_out(&self.merged_with(next), destinations)?;
        if let Some(breach) = breach {
            self.remember_refusal_of(next, &breach);
            bail!(
                "{breach} ({})\n  help: if this is meant, raise that key, or use weir reload --force",
                report.summary()
            );
        }
        Ok(report.summary())
    }

    fn remember_refusal_of(&self, next: &Self, breach: &str) {
        let (lineup, next) = (self.lineup(), next.lineup());
        for (live, new) in lineup.iter().flat_map(|live| next.iter().map(|new| (&live.stage, &new.stage))) {
            if new.name == live.name && new.fingerprint != live.fingerprint {
                let refusal = Refusal::new(&new.origin.to_string(), &new.fingerprint, breach.to_owned());
                self.amend(live, |journal| journal.refused_keys = Some(refusal));
            }
        }
    }

    /// For an agent that starts: keys that a reload's trial refused do not get in by a restart.
    pub fn uphold_refusals(&self) {
        for version in self.lineup().iter() {
            let (stage, mut journal) = (&version.stage, version.stage.journal.lock());
            let refusal = journal.refused_keys.take().filter(|refusal| refusal.digest == stage.fingerprint);
            let Some((Refusal { reason, .. }, earlier)) = refusal.zip(journal.earlier.clone()) else { continue };
            let Ok(earlier) = Version::of_kept(stage, &earlier) else { continue };
            tracing::warn!(
                "{}: goes on with {} and its earlier settings, since a trial refused the present keys: {reason}\n  \
                 help: correct them; or, if this is meant, use weir swap --force {} {}",
                stage.name,
                earlier.kept(),
                quoted(&stage.name),
                quoted(&stage.origin.to_string())
            );
            journal.go_live(earlier.kept(), Cause::Revert);
            journal.refuse(&version.kept(), reason);
            self.set_lineup(self.lineup_with(&earlier));
        }
    }

    pub fn take_over(&self, next: &Self) {
        let old = self.lineup();
        let is_new = |version: &&Arc<Version>| !old.iter().any(|it| it.stage.is_same_as(&version.stage));
        let busiest = old.iter().map(|it| it.record.most_workers.load(Ordering::Relaxed)).max().unwrap_or(1);
        next.lineup().iter().filter(is_new).for_each(|version| version.warm_up(busiest));

        let _installing = self.0.installing.lock();
        let lineup = self.merged_with(next);
        lineup.iter().filter(is_new).for_each(|version| version.remember());
        for gone in old.iter().filter(|old| lineup.iter().all(|it| it.stage.name != old.stage.name)) {
            gone.stage.loader.shelf.as_ref().inspect(|shelf| shelf.forget(&gone.stage.name));
        }
        self.set_lineup(lineup);
    }

    fn merged_with(&self, next: &Self) -> Lineup {
        let lineup = self.lineup();
        let live_or =
            |new: &Arc<Version>| lineup.iter().find(|it| it.stage.is_same_as(&new.stage)).unwrap_or(new).clone();
        next.lineup().iter().map(live_or).collect()
    }
}
