//! Repeats earlier runs of `weir rewrite` in a redo, so that the redo does not bring back what they took out.
//!
//! The guests get each new row, just as they got the old one. The chain may since have renamed or hashed the field by
//! which a filter knew a person, so a filter also judges the source's event.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use weir_core::event::{Batch, DeadLetter, Lineage};
use weir_core::sequencer::SequenceNumber;
use weir_storage::format::read::{Kind, Records};
use weir_storage::manifest::{LineageRun, Rewritten};
use weir_storage::store::folder_of;
use weir_storage::table::Selection;
use weir_wasm::chain::{Chain, ChainRun};

use super::Redo;
use crate::repair::Rewriter;
use crate::repair::editing::Editor;
use crate::repair::original::Piece;
use crate::repair::pass::{Effects, Input, Transform};
use crate::repair::purge::{LetterPurge, Purge};

/// A rewrite, with its guests as the configuration defines them now.
pub struct Repeat {
    pub until: i64,
    /// `None` if the rewrite covers all partitions.
    partitions: Option<Selection>,
    chain: Chain,
    purged_offsets: BTreeSet<u64>,
}

/// The guests of a [`Repeat`], which all workers share.
pub struct RepeatRun<'a> {
    pub repeat: &'a Repeat,
    editor: Editor<'a>,
    pub guests: ChainRun<'a>,
    next: AtomicU64,
}

/// How sure it is that a source's event has been erased.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Erased {
    /// A filter drops the event. If the chain splits the event, only some of its parts may be meant.
    IfWhole,
    /// A purge has removed the event's dead letter.
    Surely,
}

impl Repeat {
    /// `current` is the source's chain, whose guests need not run a second time.
    pub fn load(redo: &Redo, current: &Chain, rewritten: &Rewritten) -> Result<Self> {
        let (Rewritten { until, guests, partitions, purged_offsets }, mut chains) = (rewritten, Vec::new());
        for guest in guests {
            if let Some(live) = current.guests().iter().find(|live| live.is(guest)) {
                chains.extend(current.only(&live.name).filter(|filter| !filter.excluded_values().is_empty()));
                continue;
            }
            let chain = (redo.interceptor)(&guest.name)?.filter(|chain| chain.guests().iter().all(|it| it.is(guest)));
            let time = chrono::DateTime::from_timestamp_millis(*until).unwrap_or_default().format("%F %R UTC");
            chains.push(chain.with_context(|| {
                format!(
                    "`weir rewrite` passed these events through {} on {time}, and the configuration no longer defines it \
                     with those settings\n  help: define it again, in a second -f file. Without it, a redo would bring \
                     back what it took out",
                    guest.name
                )
            })?);
        }
        let partitions = (!partitions.is_empty()).then(|| Selection::new(&redo.rewriter.table.root, partitions));
        Ok(Self { until: *until, partitions, chain: Chain::joined(&chains), purged_offsets: purged_offsets.clone() })
    }

    pub fn start<'a>(&'a self, rewriter: &'a Rewriter<'a>) -> RepeatRun<'a> {
        let mut editor = Editor::new(rewriter, &self.chain);
        editor.takes_out_unmasked = true;
        RepeatRun { repeat: self, editor, guests: self.chain.start(), next: AtomicU64::new(0) }
    }

    /// Each worker has one of these.
    pub fn judge(&self) -> LetterPurge<'_> {
        LetterPurge::new(&self.chain)
    }

    /// The events of a source's batch that the rewrite has erased, by their indices.
    pub fn erased(&self, judge: &mut LetterPurge, batch: &Batch) -> Result<Vec<(usize, Erased)>> {
        let mut erased = Vec::new();
        for event in (0..batch.len()).filter(|_| self.partitions.is_none()) {
            if !judge.has_value(batch.bodies().get(event)) {
                continue;
            }
            if self.purged_offsets.contains(&batch.origins()[event].offset) {
                erased.push((event, Erased::Surely));
            } else if matches!(judge.pass(&mut batch.refuse(event, "", String::new()))?, Purge::Removed) {
                erased.push((event, Erased::IfWhole));
            }
        }
        Ok(erased)
    }
}

impl RepeatRun<'_> {
    /// Passes the records that the file `path` is to get. Returns how many are dropped, and those that a mask rejects.
    pub fn apply(
        &self,
        (path, kind): (&str, &Kind),
        records: &mut Records,
        lineage: &mut Arc<Lineage>,
    ) -> Result<(u64, Vec<DeadLetter>)> {
        if self.repeat.partitions.as_ref().is_some_and(|selection| !selection.includes(folder_of(path))) {
            return Ok((0, Vec::new()));
        }
        let run = LineageRun { lineage: lineage.clone(), ..LineageRun::default() }.into();
        let piece = Piece { records: std::mem::take(records), before: 0, run, epoch: None };
        let number = SequenceNumber(self.next.fetch_add(1, Ordering::Relaxed));
        let (mut parts, Effects { dropped, mut unmasked, .. }) =
            self.editor.apply(&self.guests, number, Input { path, kind, piece })?;
        unmasked.iter_mut().for_each(|letter| letter.passed.extend(lineage.passed().map(|guest| guest.name.clone())));
        (*records, *lineage) = (parts.pop().unwrap_or_default().1, self.editor.lineage_after(lineage));
        Ok((dropped, unmasked))
    }
}
