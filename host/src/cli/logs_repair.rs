//! Repairs the on-disk log of a channel or a source when that log is stranded, lost or restored from a backup.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use weir_core::config::Section;
use weir_wasm::chain::Chain;

use super::load::{Configuration, Planned};
use super::run::run_flows;
use super::state::State;
use crate::flow::{Mode, Repair, Stop};
use crate::topology::{ChannelLogs, FlowPlan, LogProblem, LogProblemKind, Role};

const GIVE_UP_AFTER: Duration = Duration::from_secs(30);

pub fn repairs(logs: ChannelLogs, configuration: &Configuration, state: Rc<State>) -> Result<Vec<Repair>> {
    let (problems, shared) = (logs.problems()?, Rc::new((logs, configuration.clone(), state)));
    let repair = |problem: LogProblem| {
        let (fault, shared) = (problem.to_string(), shared.clone());
        if !matches!(problem.cause, LogProblemKind::Stranded { .. }) {
            let remedy = "go on with what is there. If its disk is only unmounted, mount it instead";
            return Repair::new(fault, remedy, move || shared.0.give_up(&problem));
        }
        let remedy = "deliver what waits with the earlier configuration, and the masks of this one";
        Repair::new(fault, remedy, move || {
            let (_, configuration, state) = &*shared;
            let help = "if those sinks are gone for good, move that folder away and run this again";
            deliver(&problem, configuration, state, false)
                .with_context(|| format!("it is not delivered (help: {help})"))
        })
    };
    Ok(problems.into_iter().map(repair).collect())
}

/// Before a start, moves the events that a removed source left in its log into the file channel that the source fed, if
/// that channel is still in use.
///
/// This needs no operator, since nothing leaves the host. A log that cannot be emptied here makes the start fail later.
pub fn empty_logs_into_channels(logs: &ChannelLogs, configuration: &Configuration, state: &State) -> Result<()> {
    for problem in logs.problems()?.iter().filter(|problem| logs.is_stranded_before_a_channel(problem)) {
        tracing::info!("{problem}. They are moved into its channel");
        deliver(problem, configuration, state, true).unwrap_or_else(|error| tracing::warn!("{error:#}"));
    }
    Ok(())
}

/// The agent's logs. Only the agent's own host has a record of any, so sources and modules are planned only on that
/// host.
pub fn logs_of(configuration: &Configuration) -> Result<ChannelLogs> {
    let loaded = configuration.load()?;
    let state = loaded.agent.as_ref().and_then(|agent| configuration.state_folder(&agent.name).ok());
    Ok(if state.is_some_and(|state| ChannelLogs::are_recorded_in(&state)) {
        loaded.plan(None)?.logs
    } else {
        ChannelLogs::default()
    })
}

/// Runs the flows that last used a log until the log is empty. Those flows read no other source.
fn deliver(problem: &LogProblem, present: &Configuration, state: &State, ends_at_channels: bool) -> Result<()> {
    // The repair of another log may have emptied this log too.
    if !problem.has_work() {
        return Ok(());
    }
    let former_state = (problem.state != state.folder).then(|| State::take(&problem.state)).transpose()?;
    let state = former_state.as_ref().unwrap_or(state);
    let (saved, scratch) = (problem.configuration(), tempfile::tempdir_in(&state.folder)?);
    let write = |(index, text): (usize, &String)| {
        let file = scratch.path().join(format!("earlier-{}.conf", index + 1));
        std::fs::write(&file, text).map(|()| file)
    };
    let earlier = Configuration {
        files: saved.files.iter().enumerate().map(write).collect::<Result<_, _>>()?,
        agent: Some(saved.agent.clone()),
        state_dir: Some(state.folder.clone()),
        hadoop: present.hadoop.as_deref().map(std::path::absolute).transpose()?,
        ..present.clone()
    };
    let mut planned = plan_in(&earlier, saved.working_folder.clone().into(), present)?;
    let is_own = |flow: &FlowPlan| {
        let fills_it = flow.sinks.iter().any(|sink| sink.root.as_ref() == Some(&problem.folder().0));
        fills_it || flow.logs().contains(&problem.folder())
    };
    let (mut flows, others): (Vec<_>, Vec<_>) = std::mem::take(&mut planned.flows).into_iter().partition(is_own);
    if ends_at_channels {
        flows.retain(|flow| flow.channels.iter().all(|channel| channel.role == Role::Entrance));
    } else {
        let is_next = |flow: &FlowPlan| {
            !flow.logs().is_empty() && flow.exit().is_some_and(|it| flows.iter().any(|own| own.fills(it)))
        };
        let next = Vec::from_iter(others.into_iter().filter(is_next));
        flows.extend(next);
    }
    if flows.is_empty() {
        planned.log_problems();
    }
    flows.iter_mut().for_each(|flow| flow.reads_only_logs = true);
    (planned.flows, planned.logs) = (flows, ChannelLogs::default());
    run_flows(planned, Some(state), Mode::Drain { give_up_after: GIVE_UP_AFTER }, &Stop::default())?.1?;
    anyhow::ensure!(!problem.has_work(), "the earlier configuration has no flow that empties it");
    Ok(())
}

/// Plans the earlier configuration in its own working folder, so that relative paths mean what they meant then.
fn plan_in(earlier: &Configuration, working_folder: PathBuf, present: &Configuration) -> Result<Planned> {
    let (here, present) = (std::env::current_dir()?, present.load()?.agent.map(|agent| agent.sources));
    std::env::set_current_dir(working_folder).ok();
    let planned = earlier.load().and_then(|mut loaded| {
        loaded.agent.iter_mut().for_each(|agent| protect(&mut agent.sources, &present.clone().unwrap_or_default()));
        loaded.plan(None)
    });
    std::env::set_current_dir(here)?;
    planned
}

/// Adds the present masks to the earlier sources. A log holds unmasked events, so it needs the masks of its own source,
/// or of the sources that have replaced that source.
fn protect(earlier: &mut [Section], present: &[Section]) {
    let names = Vec::from_iter(earlier.iter().map(|source| source.name().to_owned()));
    for source in earlier {
        let name = source.name().to_owned();
        let is_successor = |it: &&Section| it.name() == name || names.iter().all(|name| name != it.name());
        present.iter().filter(is_successor).for_each(|successor| Chain::add_protection(source, successor));
    }
}
