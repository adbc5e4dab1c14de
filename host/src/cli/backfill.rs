//! `weir run --drain --from … --until …`: a backfill between two Kafka times or offsets.
//!
//! A backfill has a state folder of its own, so it runs beside the agent. It cannot know that a partition is complete,
//! so it only revises markers, and asks the agents for those that are missing.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use weir_storage::dead_letters::Folders;
use weir_storage::table::Table;

use super::load::Configuration;
use super::offsets::Target;
use super::run::{Claim, Summary, run_flows};
use crate::connector::source::kafka::Bound;
use crate::flow::{Mode, Stop};
use crate::repair::Rewriter;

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
    let usual = configuration.plan_or_fail()?;
    let job = format!(
        "{from:?} {until:?} {:?}",
        Vec::from_iter(usual.flows.iter().map(|flow| flow.route_of(&flow.sources[0])))
    );
    let job =
        configuration.state_folder(&usual.agent)?.join(format!("backfill-{:08x}", crc32c::crc32c(job.as_bytes())));
    let own = Configuration { state_dir: Some(folder_in(&job)), ..configuration.clone() };
    let (mut planned, state) = Claim::on(&own)?.plan()?;
    planned.log_problems();
    planned.require_valid(false)?;
    // The agent's own monitoring port is taken.
    planned.context.system.retain(|key, _| !key.starts_with("flume.monitoring."));

    let mut ends = Vec::new();
    for mut flow in std::mem::take(&mut planned.flows) {
        let stores = flow.stores(&planned.context);
        let agents_letters = flow.ledger_group().map(|_| flow.dead_letters(&stores)).transpose()?.map(|it| it.folders);
        if flow.bound(from, until, &stores)? {
            let tables = Table::all(flow.sinks.iter().filter_map(|sink| sink.plan.table().cloned()), &stores);
            let home = flow.find_home(&stores)?;
            ends.push((tables, agents_letters.filter(|it| !flow.exposes(&it.current)), home, stores));
            planned.flows.push(flow);
        }
    }
    ensure!(!planned.flows.is_empty(), "the agent has no kafka source\n  help: --from and --until bound only those");
    let (mut summary, outcome) = run_flows(planned, state.as_ref(), Mode::Drain { give_up_after }, stop)?;

    let mut finish = || {
        let mut has_letters = false;
        for (tables, agents_letters, home, stores) in &ends {
            let ledger = home.ledger.snapshot()?;
            for table in tables {
                Rewriter::new(table, &table.sinks[0]).announce_ledger(ledger.ledger_id())?;
                table.run_notifications()?;
            }
            // Among the agent's letters, they can be replayed, redone and purged.
            let roots = Vec::from_iter(ledger.letter_roots().iter().chain([&home.folder]).cloned());
            let former = Folders::under(&roots, false).all().cloned().collect();
            match agents_letters {
                Some(folders) => _ = Folders { former, ..folders.clone() }.gather(stores)?,
                None => {
                    has_letters |= summary.tally.rejected > 0
                        || roots
                            .iter()
                            .any(|it| stores.of(it).list(&it.join("dead-letters")).is_ok_and(|it| !it.is_empty()))
                }
            }
        }
        if !has_letters && summary.tally.rejected > 0 {
            summary.dead_letters = ends.iter().flat_map(|end| &end.1).map(|it| it.current.to_string()).collect();
        }
        anyhow::Ok(has_letters)
    };
    let outcome = outcome.and_then(|()| finish()).and_then(|has_letters| match has_letters || summary.backlog > 0 {
        true => Ok(()),
        false => fs::remove_dir_all(&job).with_context(|| format!("cannot remove {job:?}")),
    });
    Ok((summary, outcome))
}

/// The folder of the backfill's unfinished run, or else a new one. A table keeps a backup of each ledger by its folder,
/// so a new ledger must not take the folder of one that has ended.
fn folder_in(job: &std::path::Path) -> PathBuf {
    let unfinished = fs::read_dir(job).into_iter().flatten().flatten().next();
    unfinished.map_or_else(|| job.join(weir_core::ids::random_name()), |entry| entry.path())
}
