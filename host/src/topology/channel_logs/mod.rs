//! Tracks the channel logs that an agent keeps on local disk, so that a change of configuration cannot strand events.
//!
//! A file channel has a channel log, and so has each listener and command. The state folder has a [`Record`] of each
//! log. The records give two guarantees:
//!
//! - A log that still has work stays with its component, even if the component has a new name, type or folder.
//! - The start is refused if no component takes such a log over, or if a log is lost or is an older copy.

mod assign;
mod problem;
mod record;
mod records;

use std::path::Path;

use anyhow::{Result, bail};
use weir_storage::channel_log::{Contents, Folder, Log};
use weir_storage::store::Location;

pub use self::problem::{LogProblem, LogProblemKind};
pub use self::record::SavedConfiguration;
use self::record::{Kind, Record};
use self::records::Records;
use crate::topology::home::flow_folder;

/// The channel logs of one configuration.
#[derive(Default)]
pub struct ChannelLogs {
    /// `None` if nothing is to be recorded.
    records: Option<Records>,
    /// The logs that this configuration uses, as they will be recorded.
    used: Vec<Record>,
    /// The components that have errors. Their logs are left alone.
    broken: Vec<(Kind, String)>,
    /// For each component that goes on with its earlier folder, a sentence that says so.
    pub deferrals: Vec<String>,
    pub configuration: SavedConfiguration,
}

impl ChannelLogs {
    /// What is wrong with the logs now. Nothing is changed.
    pub fn problems(&self) -> Result<Vec<LogProblem>> {
        let Some(records) = &self.records else { return Ok(Vec::new()) };
        let problem = |record: Record| {
            let is_used = self.uses(&record) || self.is_broken(&record);
            LogProblem::of(record, records, is_used)
        };
        let of_neighbours = if records.exist() { Vec::new() } else { self.left_in_former_state_folders(records) };
        Ok(records.read()?.into_iter().filter_map(problem).chain(of_neighbours).collect())
    }

    /// Finds the logs that this agent left in another state folder. An agent gets a new state folder when it or its
    /// configuration file is renamed, and is recognised by the ports of its listeners.
    fn left_in_former_state_folders(&self, own: &Records) -> Vec<LogProblem> {
        let is_succeeded = |record: &Record| {
            let is_successor = |it: &Record| it.kind == Kind::Source && it.inputs == record.inputs;
            record.kind == Kind::Source && self.used.iter().any(is_successor) && !self.uses(record)
        };
        let (mut problems, has_sources) = (Vec::new(), self.used.iter().any(|record| record.kind == Kind::Source));
        for records in has_sources.then(|| own.of_stopped_neighbours()).into_iter().flatten() {
            let all = records.read().unwrap_or_default();
            let succeeded = Vec::from_iter(all.iter().filter(|it| is_succeeded(it)).map(|it| it.name.clone()));
            let is_left = |it: &Record| is_succeeded(it) || it.inputs.iter().any(|source| succeeded.contains(source));
            let left = all.into_iter().filter(|it| is_left(it) && !self.uses(it));
            problems.extend(left.filter_map(|record| LogProblem::of(record, &records, false)));
        }
        problems.retain(|problem| matches!(problem.cause, LogProblemKind::Stranded { .. }));
        problems
    }

    /// Refuses a start or a reload that would strand events, or pass over their loss.
    pub fn check(&self) -> Result<()> {
        let problems = Vec::from_iter(self.problems()?.iter().map(LogProblem::to_string));
        if !problems.is_empty() {
            bail!(
                "{}\n  help: `weir recover` says what it would do about that, and does it with --apply",
                problems.join("\n")
            );
        }
        Ok(())
    }

    /// Moves each log that was restored from an older copy past the events that were already delivered. That is safe
    /// only if the newer log was left empty. Call this before the logs are opened.
    pub fn catch_up(&self) -> Result<()> {
        let Some(records) = &self.records else { return Ok(()) };
        for record in records.read()?.iter().filter(|record| record.was_left_empty) {
            let Some(delivered) = records.further_than_folder(record) else { continue };
            tracing::warn!("{}: {} is an older copy, and all of it has been delivered", record.name, record.folder.0);
            // The older ledger would make the sources repeat events. Their own positions are exact after a clean stop.
            record.remove_entrance_ledger()?;
            Log::hold(&record.folder)?.take(delivered)?;
        }
        Ok(())
    }

    /// Records the logs, once they are open. A failure does not stop the agent, which may be about to free space on a
    /// full disk.
    pub fn note_start(&self) {
        self.deferrals.iter().for_each(|deferral| tracing::warn!("{deferral}"));
        let Some(records) = &self.records else { return };
        let note = || {
            let configured = |record: &Record| Record { configuration: self.configuration.clone(), ..record.clone() };
            self.used.iter().try_for_each(|record| records.write(&configured(record)))?;
            for record in records.read()?.iter().filter(|it| !self.uses(it) && !self.is_broken(it)) {
                record.homes(&records.state).iter().for_each(weir_storage::dead_letters::warn_if_left_in);
                records.remove(record)?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = note() {
            tracing::warn!("{error:#}. Do not rename or remove a channel or a listener before the next start");
        }
        self.warn_of_neighbours();
    }

    /// Records which logs are empty, once every flow has ended. A user may safely delete the folder of such a log.
    pub fn note_stop(&self) {
        let Some(records) = &self.records else { return };
        for record in records.read().into_iter().flatten().filter(|record| self.uses(record)) {
            match Contents::size_of(&record.folder) {
                Ok(0) if record.is_at_rest(&records.state) && !record.is_gone() => {
                    records.write(&Record { was_left_empty: true, ..record }).ok();
                }
                Ok(events @ 1..) => {
                    tracing::info!(
                        "{}: events that wait in {} for the next start: {events}",
                        record.name,
                        record.folder.0
                    );
                }
                _ => {}
            }
        }
    }

    /// Whether the stranded log belongs to a removed source, and that source's file channel is still in use.
    pub fn is_stranded_before_a_channel(&self, problem: &LogProblem) -> bool {
        let is_its_channel =
            |channel: &Record| channel.folder.of_source(&problem.record.ledger_name) == *problem.folder();
        matches!(problem.cause, LogProblemKind::Stranded { .. }) && self.used.iter().any(is_its_channel)
    }

    /// Whether an agent with this state folder has used a log.
    pub fn are_recorded_in(state: &Path) -> bool {
        Records::in_folder(state).exist()
    }

    /// Lets the agent start without the events that a log has lost. The loss stays among the [`Self::findings`].
    pub fn give_up(&self, problem: &LogProblem) -> Result<()> {
        self.records.iter().try_for_each(|records| records.give_up(&problem.record))
    }

    /// The problems that make `weir verify` fail.
    pub fn findings(&self) -> Result<Vec<LogProblem>> {
        let Some(records) = &self.records else { return Ok(Vec::new()) };
        let given_up = |record| LogProblem { record, cause: LogProblemKind::GivenUp, state: records.state.clone() };
        Ok(self.problems()?.into_iter().chain(records.read_given_up()?.into_iter().map(given_up)).collect())
    }

    /// Forgets a finding that the operator has acknowledged. The log's folder is not touched.
    pub fn acknowledge(&self, LogProblem { record, cause, .. }: &LogProblem) -> Result<()> {
        let Some(records) = &self.records else { return Ok(()) };
        if *cause == LogProblemKind::GivenUp { records.remove_given_up(record) } else { records.remove(record) }
    }

    fn uses(&self, record: &Record) -> bool {
        self.used.iter().any(|used| used.folder == record.folder && used.ledger_name == record.ledger_name)
    }

    fn is_broken(&self, record: &Record) -> bool {
        self.broken.iter().any(|(kind, name)| *kind == record.kind && *name == record.name)
    }

    /// Warns of events in channel folders beside this agent's own. The start is not refused, because those folders have
    /// no record here and may belong to another agent with the same name.
    fn warn_of_neighbours(&self) {
        let channels = self.used.iter().filter(|record| record.kind == Kind::Channel);
        let neighbours: std::collections::BTreeSet<Folder> = channels.flat_map(|it| it.folder.neighbours()).collect();
        for Folder(other) in neighbours.iter().filter(|it| Log::if_open(it).is_none() && Contents::has_events(it)) {
            tracing::warn!(
                "events wait in {other}, which is no channel of this agent \
                 (help: if it was one, put it back with a sink until it is empty)"
            );
        }
    }
}

fn source_folder(state: &Path, source: &str) -> Folder {
    Folder(Location::local(&flow_folder(state, source).join("log")))
}
