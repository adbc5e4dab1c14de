//! `weir run --drain --from … --until …`: a backfill between two Kafka times or offsets.
//!
//! A backfill has a state folder of its own, so it runs beside the agent. It cannot know that a partition is complete,
//! so it only revises markers, and asks the agents for those that are missing.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use weir_core::ids::random_name;
use weir_storage::dead_letters::Folders;
use weir_storage::store::Stores;
use weir_storage::table::Table;

use super::load::Configuration;
use super::offsets::Target;
use super::run::{Claim, Summary, run_flows};
use crate::connector::source::kafka::Bound;
use crate::flow::{Mode, Stop};
use crate::repair::Rewriter;
use crate::topology::home::Home;

pub fn bound(text: &str) -> Result<Bound, &'static str> {
    match text.parse() {
        Ok(Target::Earliest) => Ok(Bound::Earliest),
        Ok(Target::Latest) => Ok(Bound::Latest),
        Ok(Target::Offset(offset)) if offset >= 0 => Ok(Bound::Offset(offset)),
        Ok(Target::Time(time)) => Ok(Bound::Time(time)),
        _ => Err("write earliest, latest, an offset, or a time with its zone, such as 2024-03-09T00:00:00Z"),
    }
}

pub fn run(
    configuration: &Configuration,
    (from, until): (Bound, Bound),
    give_up_after: Duration,
    stop: &Stop,
) -> Result<(Summary, Result<()>)> {
    if let (Bound::Offset(first), Bound::Offset(end)) | (Bound::Time(first), Bound::Time(end)) = (from, until) {
        ensure!(first < end, "--from is not before --until\n  help: --until names the first record that is not read");
    }
    let job = job_folder(configuration, (from, until))?;
    // A table keeps a backup of each ledger by its folder, so a new ledger must not take the folder of an ended one.
    let unfinished = fs::read_dir(&job).into_iter().flatten().flatten().next();
    let folder = unfinished.map_or_else(|| job.join(random_name()), |entry| entry.path());
    let own = Configuration { state_dir: Some(folder), ..configuration.clone() };
    let (mut planned, state) = Claim::on(&own)?.plan()?;
    planned.log_problems();
    planned.require_valid(false)?;
    // The agent's own monitoring port is taken.
    planned.context.system.retain(|key, _| !key.starts_with("flume.monitoring."));

    let mut handovers = Vec::new();
    for mut flow in std::mem::take(&mut planned.flows) {
        let stores = flow.stores(&planned.context);
        let letters = flow.ledger_group().map(|_| flow.dead_letters(&stores)).transpose()?.map(|it| it.folders);
        if flow.bound(from, until, &stores)? {
            let tables = Table::all(flow.sinks.iter().filter_map(|sink| sink.plan.table().cloned()), &stores);
            let letters = letters.filter(|folders| !flow.exposes(&folders.current));
            handovers.push(Handover { home: flow.find_home(&stores)?, tables, letters, stores });
            planned.flows.push(flow);
        }
    }
    ensure!(!planned.flows.is_empty(), "the agent has no kafka source\n  help: --from and --until bound only those");
    let (mut summary, outcome) = run_flows(planned, state.as_ref(), Mode::Drain { give_up_after }, stop)?;
    let outcome = outcome.and_then(|()| {
        let all = handovers.iter().map(Handover::run).collect::<Result<Vec<_>>>()?;
        if all.contains(&false) || summary.backlog > 0 {
            return Ok(());
        }
        let folders = handovers.iter().flat_map(|it| &it.letters).filter(|_| summary.tally.rejected > 0);
        summary.dead_letters = folders.map(|folders| folders.current.to_string()).collect();
        fs::remove_dir_all(&job).with_context(|| format!("cannot remove {job:?}"))
    });
    Ok((summary, outcome))
}

/// The same command finds the same folder, and so goes on where it stopped.
fn job_folder(configuration: &Configuration, bounds: (Bound, Bound)) -> Result<PathBuf> {
    let planned = configuration.plan_or_fail()?;
    let routes = Vec::from_iter(planned.flows.iter().map(|flow| flow.route_of(&flow.sources[0])));
    let name = format!("backfill-{:08x}", crc32c::crc32c(format!("{bounds:?} {routes:?}").as_bytes()));
    Ok(configuration.state_folder(&planned.agent)?.join(name))
}

/// What one flow of a backfill leaves to the agents.
struct Handover {
    home: Home,
    tables: Vec<Table>,
    /// The agents' dead letters. Among those, the backfill's own can be replayed, redone and purged.
    letters: Option<Folders>,
    stores: Stores,
}

impl Handover {
    /// False if dead letters have to stay with the backfill.
    fn run(&self) -> Result<bool> {
        let ledger = self.home.ledger.snapshot()?;
        for table in &self.tables {
            Rewriter::new(table, &table.sinks[0]).announce_ledger(ledger.ledger_id())?;
            table.run_notifications()?;
        }
        let roots = Vec::from_iter(ledger.letter_roots().iter().chain([&self.home.folder]).cloned());
        let former = Vec::from_iter(Folders::under(&roots, false).all().cloned());
        match &self.letters {
            Some(folders) => Ok(Folders { former, ..folders.clone() }.gather(&self.stores).map(|_| true)?),
            None => Ok(former.iter().all(|folder| self.stores.of(folder).list(folder).is_ok_and(|it| it.is_empty()))),
        }
    }
}
