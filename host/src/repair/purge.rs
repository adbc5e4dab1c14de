//! Removes the copies of a table's old events that Weir keeps beside the table: originals, drafts and dead letters.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;
use weir_core::event::{Batch, DeadLetter, Event, Packed};
use weir_core::sequencer::SequenceNumber;
use weir_storage::dead_letters::{Edit, Letter};
use weir_storage::manifest::{Entry, Rewritten};
use weir_storage::table::rewrites::area::Phase;
use weir_wasm::chain::{Chain, ChainRun};

use super::Rewriter;
use super::editing::mentions;
use super::redo::Letters;
use crate::topology::FlowPlan;

const REASON: &str = "the reason has been purged, since it may quote the event";

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Purged {
    /// The originals of earlier rewrites.
    pub originals: u64,
    /// The dead letters that are removed or changed.
    pub letters: u64,
    /// The ids of the dead letters that stay as they were, because a protective guest refuses them.
    pub letters_left: BTreeSet<String>,
}

/// What a purge makes of a dead letter.
pub enum Purge {
    Same,
    Removed,
    Changed,
    /// A protective guest cannot process the event.
    Refused,
}

/// Passes dead letters through the guests of a rewrite, one at a time.
pub struct LetterPurge<'a> {
    guests: ChainRun<'a>,
    next: SequenceNumber,
    /// The guests that judge each letter. A guest with state is left out, since a letter may be judged twice.
    stateless: Vec<String>,
    protective: Vec<String>,
    excluded: Vec<String>,
}

impl<'a> LetterPurge<'a> {
    pub fn new(chain: &'a Chain) -> Self {
        let stateless = chain.describe().into_iter().filter(|guest| guest.stateless).map(|guest| guest.name).collect();
        let (protective, excluded) = (chain.protective(), chain.excluded_values());
        Self { guests: chain.start(), next: SequenceNumber::default(), stateless, protective, excluded }
    }

    pub fn has_value(&self, text: &[u8]) -> bool {
        self.excluded.iter().any(|value| mentions(text, value))
    }

    pub fn apply(&mut self, letter: &mut DeadLetter) -> Result<Purge> {
        let Event { headers, body } = &letter.event;
        // Dead letters are often malformed, so a filter may not find the value that it is to drop.
        if self.has_value(body) || headers.values().chain([&letter.reason]).any(|it| self.has_value(it.as_bytes())) {
            return Ok(Purge::Removed);
        }
        self.pass(letter)
    }

    /// Like [`Self::apply`], but only the guests decide.
    pub fn pass(&mut self, letter: &mut DeadLetter) -> Result<Purge> {
        let Event { headers, body } = &letter.event;
        let is_due = |name: &&String| !letter.passed.contains(name) && !letter.rewritten.contains(name);
        let (due, passed): (Vec<_>, Vec<_>) = self.protective.iter().partition(is_due);
        let is_chosen = |_, name: &str| {
            let is_named = |it: &String| it == name;
            let has_passed = passed.iter().copied().any(is_named);
            !has_passed && due.iter().copied().chain(self.stateless.iter()).any(is_named)
        };
        let mut batch = Batch::numbered(Packed::from_iter([body]));
        headers.iter().for_each(|(name, value)| batch.header_mut(name).set(0, value));
        let outcome = self.guests.pass_chosen(&is_chosen, self.next, batch)?;
        self.next.0 += 1;
        let events =
            Vec::from_iter(outcome.batches.iter().flat_map(|batch| (0..batch.len()).map(|at| batch.event(at))));
        Ok(match (<[Event; 1]>::try_from(events), outcome.dead_letters.is_empty()) {
            (Err(events), true) if events.is_empty() => Purge::Removed,
            (Ok([event]), true) if event != letter.event => {
                letter.rewritten.extend(due.into_iter().cloned());
                (letter.event, letter.reason) = (event, REASON.to_owned());
                Purge::Changed
            }
            (Err(_), _) if !due.is_empty() => Purge::Refused,
            _ => Purge::Same,
        })
    }
}

impl Rewriter<'_> {
    pub(super) fn purge(&self, flows: &[FlowPlan], chain: &Chain, record: Rewritten, applies: bool) -> Result<Purged> {
        let (area, mut purged) = (&self.area, Purged::default());
        if applies {
            // A command that is still at work loses its draft, which holds old events too.
            self.recover()?;
            area.ids(Phase::Staging)?.iter().try_for_each(|id| area.discard(id, Phase::Staging))?;
            self.recover()?;
            area.ids(Phase::Trash)?.iter().try_for_each(|id| area.store().remove(&area.folder(Phase::Trash, id)))?;
            Letters::finish_redos(flows, self.table)?;
        }
        // An original may hold the events of any partition, since a rewrite may have moved them.
        for rewrite in area.done()? {
            purged.originals += rewrite.plan.old.len() as u64;
            applies.then(|| area.delete_originals(&rewrite.id)).transpose()?;
        }
        let (mut purge, mut left) = (LetterPurge::new(chain), BTreeSet::new());
        let (all, mut purged_offsets) = (Letters::of(flows, self.table)?, BTreeSet::new());
        // With a mended chain, a redo would make rows of the malformed events that no filter can recognise.
        for letters in all.iter().filter(|_| applies && !purge.excluded.is_empty()) {
            letters.store.edit(false, |line| {
                let letter = line.ok().map(Letter::to_dead_letter).transpose()?;
                purged_offsets.extend(letter.filter(|it| purge.has_value(&it.event.body)).map(|it| it.offset));
                Ok(Edit::Keep)
            })?;
        }
        if !purged_offsets.is_empty() {
            self.table.manifest().add([Entry::Rewritten(Rewritten { purged_offsets, ..record })])?;
        }
        let mut edit = |line: Result<&Letter, &[u8]>| {
            let stored = match line {
                Ok(stored) => stored,
                Err(damaged) => return Ok(if purge.has_value(damaged) { Edit::Remove } else { Edit::Keep }),
            };
            let mut letter = stored.to_dead_letter()?;
            Ok(match purge.apply(&mut letter)? {
                Purge::Same => Edit::Keep,
                Purge::Removed => Edit::Remove,
                Purge::Changed => Edit::Replace(stored.with(&letter).into()),
                Purge::Refused => {
                    left.insert(stored.id.clone());
                    Edit::Keep
                }
            })
        };
        for letters in all {
            applies.then(|| letters.store.remove_drafts()).transpose()?;
            purged.letters += letters.store.edit(applies, &mut edit)?;
        }
        Ok(Purged { letters_left: left, ..purged })
    }
}
