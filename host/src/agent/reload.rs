//! Moves a running agent to a changed configuration.
//!
//! Protective guests, such as masks, go live first, even if the rest of the reload is refused. Three steps can then
//! refuse the reload: the check, the trials of changed interceptors, and the opening of changed flows. A flow whose own
//! keys have not changed never stops.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use anyhow::{Context as _, Error, Result, ensure};
use weir_core::config::{Section, hidden};
use weir_storage::dead_letters;
use weir_wasm::chain::{Chain, Successor};

use super::control::Reloaded;
use super::guests::Source;
use super::runner::FlowRunner;
use super::systemd::Reloading;
use super::{Agent, AgentPlan, ComponentKeys, TICK};
use crate::connector::component::Context;
use crate::flow::{Flow, Handoff};
use crate::topology::{ChannelLogs, FlowPlan, PlannedSource};

/// What an agent keeps of its running configuration, to compare with the next and to fall back to.
pub struct Current {
    pub context: Context,
    pub keys: ComponentKeys,
    pub logs: ChannelLogs,
}

/// New interceptors that will replace those of a source's chain once the reload is accepted.
struct ChainUpdate {
    source: Source,
    next: Successor,
}

impl Agent {
    pub(super) fn reload(&self, is_forced: bool) -> Result<Reloaded> {
        let replan = self.options.replan.as_ref().context("a drain does not reload its configuration")?;
        let mut current = self.changing.lock();
        let _reloading = Reloading::begin(self);
        let (sources, mut new_keys, mut protected) = (self.sources(), Vec::new(), Vec::new());
        sources.iter().for_each(|source| source.chain.withdraw_reload());
        let agent_plan = replan(&mut |keys| {
            let is_changed =
                |source: &&Source| keys.iter().any(|it| it.name() == source.name && source.chain.protect(it));
            protected = sources.iter().filter(is_changed).map(|source| source.name.clone()).collect();
            new_keys = keys.to_vec();
        });
        let reloaded = agent_plan.and_then(|agent_plan| self.change_to(agent_plan, &mut current, protected, is_forced));
        match &reloaded {
            Ok(reloaded) => {
                *self.reload_refusal.lock() = None;
                self.reload_fault.clear();
                tracing::info!("reloaded: {reloaded}");
            }
            Err(error) => {
                hold_renamed_sources(&sources, &new_keys);
                self.note_refused_reload(error);
            }
        }
        reloaded
    }

    pub(super) fn note_refused_reload(&self, error: &Error) {
        *self.reload_refusal.lock() = Some((hidden(format!("{error:#}")), Instant::now()));
        self.reload_fault.raise_anew(format!("the reload is refused, and the agent goes on as it was: {error:#}"));
    }

    /// Applies a checked plan. `swapped` names the sources whose protective guests have already changed.
    fn change_to(
        &self,
        agent_plan: AgentPlan,
        current: &mut Current,
        mut swapped: Vec<String>,
        is_forced: bool,
    ) -> Result<Reloaded> {
        let AgentPlan { mut flows, context, keys, logs } = agent_plan;
        self.keep_secrets(keys.secrets());
        let updates = self.keep_chains(&mut flows, is_forced)?;
        let routes = routes(&flows);

        let runners = self.runners();
        let stays = |plan: &FlowPlan| {
            let is_alike = |flow: &Flow| {
                flow.has_completeness_rules_of(plan)
                    && flow.plan().has_folders_of(plan)
                    && flow.plan().makes_rows_like(plan)
            };
            runners.iter().any(|it| it.name == plan.name && it.with_flow(is_alike) != Some(false))
                && keys.have_same_flow(&current.keys, plan)
        };
        let (same, changed): (Vec<_>, Vec<_>) = flows.into_iter().partition(stays);
        changed.iter().try_for_each(FlowPlan::check_schemas)?;
        let (staying, ending): (Vec<_>, Vec<_>) =
            runners.into_iter().partition(|runner| same.iter().any(|plan| plan.name == runner.name));

        let _restarting = self.restarting.lock();
        ensure!(!self.is_stopping(), "the agent is stopping");
        let is_unchanged = |source: &str| keys.have_same_source(&current.keys, source);
        let (mut handoff, mut old_plans) = (Handoff::default(), Vec::new());
        self.end(&ending);
        for (plan, sources) in ending.iter().filter_map(|runner| runner.close()) {
            handoff.receive(&plan, sources, is_unchanged);
            old_plans.push(plan);
        }
        handoff.keep_for(&changed);
        let old_homes: Vec<_> = old_plans.iter().map(FlowPlan::home_pattern).collect();
        let mut opened = Vec::new();
        let open = |plan| self.open_flow(plan, &mut handoff, &context).map(|runner| opened.push(runner));
        // The logs are checked only now, because only now is it known what the ended flows have left in them.
        let open_all = |()| changed.into_iter().try_for_each(open).context("a flow cannot start");
        if let Err(error) = logs.check().and_then(open_all) {
            let closed = opened.iter().filter_map(|runner| runner.close());
            closed.for_each(|(plan, sources)| handoff.receive(&plan, sources, is_unchanged));
            self.go_back(&staying, old_plans, handoff, current);
            return Err(error);
        }
        logs.note_start();
        let homes: Vec<_> =
            opened.iter().filter_map(|runner| runner.with_flow(|it| it.plan().home_pattern())).collect();
        old_homes
            .iter()
            .filter(|home| home.is_local() && !homes.contains(home))
            .for_each(dead_letters::warn_if_left_in);
        let mut on_trial = Vec::new();
        for ChainUpdate { source, next } in updates {
            swapped.retain(|name| *name != source.name);
            if source.chain.take_over(next) { &mut swapped } else { &mut on_trial }.push(source.name);
        }
        for (chain, route) in &routes {
            if is_forced || !chain.is_on_route(route) {
                chain.accept();
            }
            chain.remember(route);
            chain.stop_waiting_for_protection();
        }
        self.launch(&staying, &opened);
        *current = Current { context, keys, logs };

        let names = |runners: &[Arc<FlowRunner>]| runners.iter().map(|runner| runner.name.clone()).collect::<Vec<_>>();
        let (restarted, started) = names(&opened).into_iter().partition(|name| names(&ending).contains(name));
        let stopped = names(&ending).into_iter().filter(|name| !names(&opened).contains(name)).collect();
        Ok(Reloaded { swapped, on_trial, restarted, started, stopped })
    }

    /// Lets each source that still reads the same input keep its chain, and so its recent batches, even if its flow
    /// restarts. Changed interceptors get their trial here, unless their events now go somewhere else.
    fn keep_chains(&self, flows: &mut [FlowPlan], is_forced: bool) -> Result<Vec<ChainUpdate>> {
        let mut updates = Vec::new();
        for source in self.sources() {
            let is_same =
                |planned: &PlannedSource| planned.name == source.name && planned.plan.describe().reads == source.reads;
            let found = flows.iter_mut().find_map(|flow| Some((flow.sources.iter().position(is_same)?, flow)));
            let Some((index, flow)) = found else { continue };
            let has_trial = !is_forced && source.chain.is_on_route(&flow.route_of(&flow.sources[index]));
            let next = std::mem::replace(&mut flow.sources[index].chain, source.chain.clone());
            if source.chain.differs_from(&next) {
                let next =
                    source.chain.try_reloaded(&next, has_trial.then_some(&|batch| source.destinations(batch)))?;
                updates.push(ChainUpdate { source, next });
            }
        }
        Ok(updates)
    }

    /// Stops the flows and waits for them. A stopping flow retries nothing, so a failing sink delays this by one
    /// attempt at most.
    fn end(&self, runners: &[Arc<FlowRunner>]) {
        runners.iter().for_each(|runner| runner.ask_to_stop());
        while !runners.iter().all(|runner| runner.has_ended()) {
            thread::sleep(TICK / 10);
        }
        runners.iter().filter_map(|runner| runner.take_error()).for_each(|error| tracing::warn!("{error:#}"));
        runners
            .iter()
            .filter_map(|runner| runner.with_flow(Flow::committed_without_relays))
            .for_each(|tally| *self.past.lock() += tally);
    }

    fn go_back(&self, staying: &[Arc<FlowRunner>], plans: Vec<FlowPlan>, mut handoff: Handoff, current: &Current) {
        handoff.keep_for(&plans);
        let reopen = |plan: FlowPlan| {
            let name = plan.name.clone();
            self.open_flow(plan, &mut handoff, &current.context).unwrap_or_else(|error| FlowRunner::failed(name, error))
        };
        let reopened: Vec<_> = plans.into_iter().map(reopen).collect();
        self.launch(staying, &reopened);
    }

    fn open_flow(&self, plan: FlowPlan, handoff: &mut Handoff, context: &Context) -> Result<Arc<FlowRunner>> {
        FlowRunner::open(plan, handoff, context, &self.options, &self.totals)
    }

    fn launch(&self, staying: &[Arc<FlowRunner>], opened: &[Arc<FlowRunner>]) {
        let mut runners = [staying, opened].concat();
        runners.sort_by(|one, other| one.name.cmp(&other.name));
        *self.runners.lock() = runners;
        self.totals.forget_unused();
        opened.iter().filter(|runner| !runner.has_ended()).for_each(|runner| runner.start(&self.flow_ended.0));
    }
}

/// Each source's chain, with its route.
pub(super) fn routes(flows: &[FlowPlan]) -> Vec<(Chain, String)> {
    flows
        .iter()
        .flat_map(|flow| flow.sources.iter().map(|source| (source.chain.clone(), flow.route_of(source))))
        .collect()
}

/// Holds back the sources that a refused configuration may have renamed. If a new source has a mask, the old source
/// must not go on delivering without that mask.
fn hold_renamed_sources(running: &[Source], configured: &[Section]) {
    let is_new = |keys: &&Section| running.iter().all(|source| source.name != keys.name());
    let Some(successor) = configured.iter().filter(is_new).find(|keys| Chain::is_protected_by(keys)) else { return };
    let is_gone = |source: &&Source| !source.is_relay && configured.iter().all(|keys| keys.name() != source.name);
    running.iter().filter(is_gone).for_each(|source| source.chain.wait_for_successor(successor.name()));
}
