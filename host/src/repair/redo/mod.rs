//! `weir redo`: reads again what some versions of a chain have read, and exchanges the result for their rows.
//!
//! The unit is the epoch. Its rows, its dead letters and its record in the manifest are replaced in one rewrite, so an
//! epoch is never half redone, and never redone twice. The replacement is a new epoch of the current version, with the
//! same stretches, so a redo can itself be redone.

mod difference;
mod letters;
mod reading;
mod repeat;
mod route;
mod rows;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use weir_core::event::Epoch;
use weir_core::failpoint::crash_point;
use weir_storage::manifest::{EpochRecord, ManifestContents, VersionCounts};
use weir_storage::table::History;
use weir_wasm::chain::Chain;

use self::difference::{Comparison, Difference};
pub use self::letters::Letters;
use self::reading::Destination;
use self::route::Route;
use self::rows::OldRows;
pub use self::versions::{Version, versions};
use super::draft::{Changes, Draft};
use super::outputs::Outputs;
use super::settle::{Awaited, Waiting, history};
use super::{LeftAlone, Rewriter, UNCHANGED};
use crate::connector::source::Missing;
use crate::topology::FlowPlan;

const COMMAND: &str = "redo";

type Epochs<'a> = BTreeMap<Epoch, &'a EpochRecord>;

pub struct Redo<'a> {
    pub rewriter: &'a Rewriter<'a>,
    pub flows: &'a [FlowPlan],
    /// Loads the interceptor with this full name, if the configuration defines one.
    pub interceptor: &'a dyn Fn(&str) -> Result<Option<Chain>>,
    pub versions: &'a [usize],
    /// Whether to go on without the epochs that cannot be redone.
    pub is_partial: bool,
    /// Whether the current chain may lack a protective guest that the events have passed.
    pub unmasks: bool,
    pub applies: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RedoReport {
    /// The events that are read again, and what the current chain makes of them.
    pub read: u64,
    pub written: u64,
    pub dropped: u64,
    pub rejected: u64,
    /// The events that are skipped, because their partitions have expired.
    pub expired: u64,
    /// The rows and the dead letters that these replace.
    pub old_rows: u64,
    pub old_letters: u64,
    pub old_files: u64,
    pub new_files: u64,
    /// The events that cannot be read again, with the others of their epochs. `missing` and `left_alone` say why.
    pub left_out: u64,
    pub missing: Vec<Missing>,
    pub left_alone: Vec<LeftAlone>,
    /// The sinks of the other tables that the same sources feed. Each needs a redo of its own.
    pub other_tables: BTreeSet<String>,
    /// Only a preview compares the rows.
    pub difference: Option<Difference>,
}

impl Redo<'_> {
    /// After an error, `report` says what is missing.
    pub fn run(&self, report: &mut RedoReport) -> Result<()> {
        let Self { rewriter, flows, applies, .. } = *self;
        if applies {
            rewriter.recover()?;
            Letters::finish_redos(flows, rewriter.table)?;
        }
        rewriter.table.read_notices()?;
        let first = history(rewriter.table, flows)?;
        let chosen = versions::epochs_of(&first.contents, self.versions)?;
        let routes = Route::all(self, &chosen, &first.contents)?;
        report.other_tables = routes.iter().flat_map(|route| route.other_tables.clone()).collect();
        let (letters, mut waiting) = (Letters::of(flows, rewriter.table)?, Waiting::default());
        let history = rewriter.settle(flows, |history| {
            awaited(history, &chosen).or_else(|| waiting.for_files([].iter(), Letters::unpublished(&letters, history)))
        })?;
        let contents = &history.contents;
        let mut epochs = Epochs::from_iter(
            contents.epochs().iter().filter(|it| chosen.contains_key(it.0)).map(|(epoch, it)| (*epoch, it)),
        );
        ensure!(
            epochs.values().all(|it| it.redone.is_none()) && contents.rewritten() == first.contents.rewritten(),
            CHANGED
        );

        let mut is_thorough = false;
        loop {
            for route in &routes {
                route.leave_out_missing(&mut epochs, is_thorough, report)?;
            }
            let old = OldRows::find(rewriter, contents, &mut epochs, report)?;
            ensure!(
                self.is_partial || report.missing.len() + report.left_alone.len() == 0,
                "not all of it can be redone, so nothing was changed\n  help: restore what is missing, or pass --partial \
                 to redo the rest"
            );
            match self.replace(&routes, &epochs, &old, contents, report) {
                // Some damage shows only when a stretch is read, and there may be more of it.
                Err(error) if error.is::<Missing>() && !is_thorough => is_thorough = true,
                ended => return ended,
            }
        }
    }

    fn replace(
        &self,
        routes: &[Route],
        epochs: &Epochs,
        old: &OldRows,
        contents: &ManifestContents,
        report: &mut RedoReport,
    ) -> Result<()> {
        let Self { rewriter, flows, .. } = *self;
        let letters = Letters::of(flows, rewriter.table)?;
        let is_old = |epoch: Epoch| epochs.contains_key(&epoch);
        report.old_letters = letters.iter().map(|it| it.remove(false, &is_old, None)).sum::<Result<_>>()?;
        (report.old_rows, report.old_files) = (old.rows, old.files().count() as u64);
        if epochs.is_empty() && report.old_files == 0 {
            return Ok(());
        }
        if !self.applies {
            let mut comparison = Comparison::new(old.rows + epochs.values().map(|it| it.counts().read).sum::<u64>())?;
            self.read(routes, epochs, &mut Destination::Preview(&mut comparison), report)?;
            old.compare(&mut comparison)?;
            report.difference = Some(comparison.finish(rewriter)?);
            return Ok(());
        }

        let draft = Draft::begin(rewriter, COMMAND)?;
        let write = |report: &mut RedoReport| -> Result<_> {
            let mut outputs = Outputs::new(&draft);
            old.copy_others(&mut outputs)?;
            let mut drafts = letters.iter().map(|it| it.draft(draft.id())).collect::<Result<Vec<_>>>()?;
            let mut destination = Destination::Table { outputs: &mut outputs, letters: &letters, drafts: &mut drafts };
            let counts = self.read(routes, epochs, &mut destination, report)?;
            drafts.into_iter().try_for_each(|draft| draft.close())?;
            let entries = routes.iter().flat_map(|route| route.entries(epochs, &counts, draft.id())).collect();
            if report.written > 0 {
                rewriter.table.sinks.iter().flat_map(|sink| &sink.typed).try_for_each(|typed| typed.record())?;
            }
            Ok((outputs.finish(&[])?, entries))
        };
        let committed = write(report).context(UNCHANGED).and_then(|(new, entries)| {
            report.new_files = new.len() as u64;
            let is_as_before = |now: &ManifestContents| {
                let is_redone = |epoch| now.epochs().get(epoch).is_some_and(|it| it.redone.is_some());
                let has_news = now.rewritten().difference(contents.rewritten()).next().is_some();
                ensure!(!epochs.keys().any(is_redone) && !has_news && old.is_all_in(now), CHANGED);
                Ok(())
            };
            draft.commit(Changes { old: old.files().cloned().collect(), new, entries, condition: Some(&is_as_before) })
        });
        drop(draft);
        crash_point("redo-before-letters");
        committed.and(Letters::finish_redos(flows, rewriter.table))
    }

    fn read<'a>(
        &self,
        routes: &[Route],
        epochs: &Epochs,
        destination: &mut Destination<'_, 'a>,
        report: &mut RedoReport,
    ) -> Result<BTreeMap<Epoch, VersionCounts>> {
        self.rewriter.show_progress("reading the source", epochs.values().map(|it| it.counts().read).sum());
        let (mut counts, mut expired) = (BTreeMap::new(), 0);
        for route in routes {
            expired += route.read(self.rewriter, epochs, destination, &mut counts)?;
        }
        let mut sum = VersionCounts::default();
        counts.values().for_each(|counts| sum += *counts);
        (report.read, report.written, report.rejected) = (sum.read, sum.written, sum.rejected);
        (report.dropped, report.expired) = (sum.dropped - expired, expired);
        Ok(counts)
    }
}

const CHANGED: &str = "another redo, a rewrite or a replay has changed those rows meanwhile\n  help: run this again";

fn awaited(history: &History, chosen: &Epochs) -> Option<Awaited> {
    let files = history.unpublished.iter().filter(|file| file.epochs.iter().any(|it| chosen.contains_key(it)));
    if let Some(file) = files.max_by_key(|file| file.is_unattended) {
        return Some(Awaited {
            what: format!("an agent has not published {}", file.path),
            is_hopeless: file.is_unattended,
        });
    }
    let unsettled = history.unsettled().into_iter().filter(|epoch| chosen.contains_key(epoch)).min()?;
    let epoch = &history.contents.epochs()[&unsettled];
    let what = match epoch.counts() {
        _ if history.is_open(epoch) => "an agent may still be reading with that version".to_owned(),
        VersionCounts { sent, taken, .. } => {
            format!("{} of that version's events are still in a channel", sent - taken)
        }
    };
    Some(Awaited { what, is_hopeless: false })
}

fn refuse(cause: &str, help: &str) -> Result<()> {
    bail!("{cause}\n  help: {help}")
}
