//! Finds the flow that has an interceptor, and runs swaps, rollbacks and shadow runs there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use weir_core::config::nearest;
use weir_core::event::Batch;
use weir_wasm::chain::{Chain, ModuleLocation, SwapOutcome};

use super::Agent;
use super::control::{Caller, Shadow};
use super::runner::FlowRunner;
use crate::flow::Flow;
use crate::topology::PlannedSource;

const REPORT_EVERY: Duration = Duration::from_millis(250);

/// A running source, with its chain of interceptors and its flow.
pub struct Source {
    pub name: String,
    pub reads: Vec<String>,
    pub chain: Chain,
    /// Whether the source reads a durable channel that another of the agent's flows fills.
    pub is_relay: bool,
    pub runner: Arc<FlowRunner>,
}

impl Source {
    /// Where each event of the batch would be written. Empty once a reload has ended the flow.
    pub fn destinations(&self, batch: &Batch) -> Vec<Result<Vec<String>, String>> {
        let of_flow = |flow: &Flow| {
            let source = flow.plan().sources.iter().find(|it| it.name == self.name)?;
            Some(flow.plan().trial_destinations(source, batch))
        };
        self.runner.with_flow(of_flow).flatten().unwrap_or_default()
    }
}

impl Agent {
    pub(super) fn swap(&self, name: &str, module: &str, is_forced: bool) -> Result<SwapOutcome> {
        let _changing = self.changing.lock();
        let (source, name) = self.find(name)?;
        source.chain.swap(&name, module, (!is_forced).then_some(&|batch| source.destinations(batch)))
    }

    pub(super) fn rollback(&self, name: &str) -> Result<SwapOutcome> {
        let changing = self.changing.lock();
        let (source, name) = self.find(name)?;
        let (bad, mut outcome) = (source.chain.guest_with_events(&name), source.chain.rollback(&name)?);
        drop(changing);
        // A rollback may only have called off a trial.
        if let Some(bad) = bad.filter(|bad| !source.chain.guests().contains(bad)) {
            outcome.redo = self.redo_commands(&source, bad);
        }
        Ok(outcome)
    }

    pub(super) fn shadow(&self, request: &Shadow, caller: &Caller) -> Result<SwapOutcome> {
        let (source, name) = self.find(&request.name)?;
        let is_running = || !source.runner.has_ended() && !self.is_stopping();
        let (mut started, mut reported, mut is_interrupted) = (None, None::<Instant>, false);
        let goes_on = |outcome: &SwapOutcome| {
            let lasted = started.get_or_insert_with(Instant::now).elapsed();
            if reported.is_none_or(|at| at.elapsed() >= REPORT_EVERY) {
                reported = Some(Instant::now());
                is_interrupted |= caller.report(outcome).is_err();
            }
            is_interrupted |= caller.has_hung_up();
            let events = outcome.trial.as_ref().map_or(0, |report| report.events);
            let is_done = request.time.is_some_and(|it| lasted >= it) || request.events.is_some_and(|it| events >= it);
            !is_done && !is_interrupted && is_running()
        };
        let shadowed = source.chain.shadow(&name, &request.module, &|batch| source.destinations(batch), goes_on)?;
        let _changing = request.promote.then(|| self.changing.lock());
        if !is_running() {
            bail!("the flow stopped during the shadow run\n  help: run it again");
        }
        if !request.promote || is_interrupted {
            return Ok(shadowed.outcome);
        }
        // With `--events`, the operator has decided how many events are enough, so no further trial is needed.
        source.chain.promote(shadowed, request.events.is_none().then_some(&|batch| source.destinations(batch)))
    }

    /// Swaps in each module whose file has changed, if the module passes its trial.
    pub(super) fn follow_modules(&self, location: ModuleLocation) {
        for source in self.sources() {
            for offer in source.chain.changed_modules(location) {
                let _changing = self.changing.lock();
                // Look the source up again, since a reload may have restarted its flow before the lock was taken.
                if let Some(source) = self.sources().into_iter().find(|it| it.name == source.name) {
                    source.chain.consider(offer, &|batch| source.destinations(batch));
                }
            }
            source.chain.end_probations();
        }
    }

    /// Continues the trials that are waiting for events, and retries protective guests that did not load.
    pub(super) fn follow_unfinished_changes(&self) {
        let is_due = |source: &Source| source.chain.has_candidates() || source.chain.keys_to_retry().is_some();
        if !self.sources().iter().any(is_due) {
            return;
        }
        let _changing = self.changing.lock();
        for source in self.sources() {
            if let Some(keys) = source.chain.keys_to_retry() {
                source.chain.protect(&keys);
            }
            if let Err(error) = source.chain.advance_candidates(&|batch| source.destinations(batch)) {
                self.note_refused_reload(&error);
            }
        }
    }

    pub(super) fn sources(&self) -> Vec<Source> {
        let of_runner = |runner: Arc<FlowRunner>| {
            let source = |PlannedSource { name, plan, chain, is_relay, .. }: &PlannedSource| Source {
                name: name.clone(),
                reads: plan.describe().reads,
                chain: chain.clone(),
                is_relay: *is_relay,
                runner: runner.clone(),
            };
            runner.with_flow(|flow| Vec::from_iter(flow.plan().sources.iter().map(source))).unwrap_or_default()
        };
        self.runners().into_iter().flat_map(of_runner).collect()
    }

    /// Finds an interceptor by a name such as `r1.i1`, or `i1` if that is unique. Returns its source and its full name.
    pub(super) fn find(&self, name: &str) -> Result<(Source, String)> {
        let mut sources = self.sources();
        let all =
            sources.iter().enumerate().flat_map(|(at, it)| it.chain.interceptors().into_iter().map(move |it| (at, it)));
        let all: Vec<_> = all.collect();
        let mut found: Vec<_> = all.iter().filter(|(_, full)| full == name).collect();
        if found.is_empty() {
            found.extend(all.iter().filter(|(at, full)| *full == format!("{}.{name}", sources[*at].name)));
        }
        let names = |list: &[&(usize, String)]| Vec::from_iter(list.iter().map(|(_, full)| full.as_str())).join(", ");
        let help = match (&found[..], nearest(name, all.iter().map(|(_, full)| full.as_str()))) {
            ([(at, full)], _) => return Ok((sources.swap_remove(*at), full.clone())),
            ([_, ..], _) => {
                bail!("several sources have an interceptor {name:?}\n  help: write one of: {}", names(&found))
            }
            ([], Some(near)) => format!("did you mean {near}?"),
            ([], None) if all.is_empty() => "it has none. Add one to the configuration, which it reloads".to_owned(),
            ([], None) => format!("write one of: {}", names(&Vec::from_iter(&all))),
        };
        bail!("the agent has no interceptor {name:?}\n  help: {help}")
    }
}
