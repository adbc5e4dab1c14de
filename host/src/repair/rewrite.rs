//! `weir rewrite`: passes a table's events through guests, and records that a later redo must do the same.

use anyhow::{Result, ensure};
use serde::Serialize;
use weir_storage::manifest::{Entry, ManifestContents, Rewritten, now};
use weir_storage::store::folder_of;
use weir_storage::table::{History, Selection};
use weir_wasm::chain::Chain;

use super::Rewriter;
use super::draft::{Changes, Draft};
use super::editing::Editor;
use super::pass::{Pass, PassReport, Transform};
use super::purge::Purged;
use super::redo::Letters;
use super::settle::Waiting;
use crate::topology::FlowPlan;

pub struct Rewrite<'a> {
    pub rewriter: &'a Rewriter<'a>,
    pub flows: &'a [FlowPlan],
    pub chain: &'a Chain,
    /// The patterns of the partitions. An empty list stands for all.
    pub partitions: &'a [String],
    pub purges: bool,
    pub applies: bool,
}

#[derive(Default, Serialize)]
pub struct RewriteReport {
    #[serde(flatten)]
    pub pass: PassReport,
    pub purged: Option<Purged>,
}

impl Rewrite<'_> {
    /// After an error, `report` has what was done before it.
    pub fn run(&self, report: &mut RewriteReport) -> Result<()> {
        let Self { rewriter, applies, .. } = *self;
        let selection = Selection::new(&rewriter.table.root, self.partitions);
        let letters = if self.purges { Letters::of(self.flows, rewriter.table)? } else { Vec::new() };
        let mut waiting = Waiting::default();
        rewriter.settle(self.flows, |history: &History| {
            let files = history.unpublished.iter().filter(|file| selection.includes(folder_of(&file.path)));
            waiting.for_files(files, Letters::unpublished(&letters, history))
        })?;
        let (editor, until) = (Editor::new(rewriter, self.chain), now());
        let (files, contents) = rewriter.files(&selection, applies)?;

        let (guests, partitions) = (editor.guests(), if self.purges { Vec::new() } else { self.partitions.to_vec() });
        let record = Rewritten { until, guests, partitions, ..Rewritten::default() };
        // A redo that commits after the record applies the guests itself. One that commits before must be in the
        // listing.
        let redos = |contents: &ManifestContents| contents.epochs().values().filter(|it| it.redone.is_some()).count();
        let no_redo = |now: &ManifestContents| {
            ensure!(redos(now) <= redos(&contents), "a redo has changed the table meanwhile\n  help: run this again");
            Ok(())
        };
        let first = || Changes {
            entries: vec![Entry::Rewritten(record.clone())],
            condition: Some(&no_redo),
            ..Changes::default()
        };

        let (pass, mut is_recorded) = (Pass { rewriter, transform: &editor, applies }, false);
        let rounds: Box<dyn Iterator<Item = _>> =
            if pass.has_state() { Box::new([&files[..]].into_iter()) } else { Box::new(rewriter.rounds(&files)) };
        for round in rounds {
            let changes = if is_recorded { Changes::default() } else { first() };
            is_recorded |= pass.run(round, &contents, changes, &mut report.pass)?;
        }
        // The table may lack the events only because a bad guest has dropped them.
        if applies && !is_recorded {
            Draft::begin(rewriter, editor.command())?.commit(first())?;
        }
        if self.purges {
            report.purged = Some(rewriter.purge(self.flows, self.chain, record, applies)?);
        }
        Ok(())
    }
}
