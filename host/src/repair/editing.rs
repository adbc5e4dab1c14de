//! The transformation of `weir rewrite`: guests may change, drop or split events, and each event keeps its partition.
//!
//! An event that the guests leave as it is keeps its record, byte for byte.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use memchr::memmem;
use weir_core::event::{Batch, Guest, Lineage};
use weir_core::sequencer::SequenceNumber;
use weir_storage::format::read::Records;
use weir_storage::store::folder_of;
use weir_wasm::chain::{Chain, ChainRun, Description};

use super::Rewriter;
use super::pass::{Effects, Example, Input, Transform, Transformed};
use super::restoring::Restoring;

pub struct Editor<'a> {
    rewriter: &'a Rewriter<'a>,
    chain: &'a Chain,
    steps: Vec<Step>,
    restoring: Restoring,
    excluded: Vec<String>,
    /// An event that a protective guest rejects is returned as a dead letter, where it would otherwise stay.
    pub takes_out_unmasked: bool,
}

struct Step {
    guest: Guest,
    salted: Guest,
    /// The guest's answer depends on other events or on the clock, so it may have more to do in a second rewrite.
    is_ever_due: bool,
}

impl Step {
    fn is_due(&self, lineage: &Lineage) -> bool {
        let is_same = |stored: &Guest| stored.digest == self.guest.digest && self.guest.has_settings_of(stored);
        match self.guest.is_protective {
            true => !lineage.passed().any(|stored| self.guest.is(stored)),
            false => self.is_ever_due || !lineage.also_passed.iter().any(is_same),
        }
    }
}

impl<'a> Editor<'a> {
    pub fn new(rewriter: &'a Rewriter<'a>, chain: &'a Chain) -> Self {
        let clocked = chain.clock_readers(true, false);
        let step = |(guest, description): (Guest, Description)| Step {
            salted: guest.salted(rewriter.table.root.path()),
            is_ever_due: !description.stateless || clocked.iter().any(|(name, _)| *name == guest.name),
            guest,
        };
        let steps = chain.guests().into_iter().zip(chain.describe()).map(step).collect();
        let restoring = Restoring::new(chain, rewriter.sink);
        Self { rewriter, chain, steps, restoring, excluded: chain.excluded_values(), takes_out_unmasked: false }
    }

    /// The guests, as the manifest names them.
    pub fn guests(&self) -> Vec<Guest> {
        self.steps.iter().map(|step| step.salted.clone()).collect()
    }
}

impl Transform for Editor<'_> {
    fn command(&self) -> &'static str {
        "rewrite"
    }

    fn chain(&self) -> &Chain {
        self.chain
    }

    fn obstacle(&self, lineage: &Lineage) -> Option<String> {
        self.steps.iter().filter(|step| step.guest.is_protective && step.is_due(lineage)).find_map(
            |Step { guest, .. }| {
                let name = &guest.name;
                if lineage.unsure.iter().any(|stored| guest.is(stored) || stored.name == *name) {
                    return Some(format!("some of its events have passed {name} already, and nothing says which"));
                }
                let help = "Give the new fields an interceptor of their own";
                let has_other = lineage.passed().any(|stored| stored.name == *name);
                has_other.then(|| format!("its events have passed {name} with other settings. {help}"))
            },
        )
    }

    fn lineage_after(&self, lineage: &Arc<Lineage>) -> Arc<Lineage> {
        let mut after = Lineage::clone(lineage);
        let due = self.steps.iter().filter(|step| step.is_due(lineage)).map(|step| &step.salted);
        after.also_passed.extend(due.filter(|guest| !lineage.also_passed.contains(guest)).cloned());
        after.into()
    }

    fn apply(&self, guests: &ChainRun, number: SequenceNumber, input: Input) -> Result<Transformed> {
        let Input { path, kind, piece } = input;
        let (old, partition) = (&piece.records, folder_of(path));
        let mut before = self.restoring.events(kind, &old.values)?;
        self.restoring.add_headers(&mut before, kind, &self.rewriter.table.values_of(path));
        let passed =
            guests.pass_chosen(&|index, _| self.steps[index].is_due(&piece.run.lineage), number, before.clone())?;

        // Each record's outcomes: the new event's body, with its record unless that is the old one.
        let mut outcomes = Vec::from_iter((0..before.len()).map(|_| Ok(Vec::new())));
        for after in &passed.batches {
            let changed = changed_events(&before, after);
            let mut records = changed.iter().zip(self.restoring.records(kind, after, &changed)).peekable();
            for (event, origin) in (0..).zip(after.origins()) {
                let (at, record) = (origin.offset as usize, records.next_if(|(changed, _)| **changed == event));
                match (record.map(|(_, record)| record).transpose(), &mut outcomes[at]) {
                    (Ok(record), Ok(all)) => {
                        all.push((after.bodies().get(event as usize), record.filter(|new| new != old.values.get(at))));
                    }
                    (Err(reason), outcome) => *outcome = Err(reason),
                    (_, Err(_)) => {}
                }
            }
        }
        for letter in &passed.dead_letters {
            outcomes[letter.offset as usize] = Err(format!("{}: {}", letter.refused_by, letter.reason));
        }

        let (mut new, mut effects) =
            (Records::default(), Effects { events: before.len() as u64, ..Effects::default() });
        let is_mask = |name: &String| self.steps.iter().any(|it| it.guest.is_protective && it.guest.name == *name);
        let unmasked = passed.dead_letters.iter().filter(|it| self.takes_out_unmasked && is_mask(&it.refused_by));
        effects.unmasked = unmasked.cloned().collect();
        let taken_out = BTreeSet::from_iter(effects.unmasked.iter().map(|letter| letter.offset as usize));
        for (at, outcome) in outcomes.into_iter().enumerate().filter(|(at, _)| !taken_out.contains(at)) {
            let body = before.bodies().get(at);
            let (count, example) = match outcome.as_deref() {
                Ok([(_, None)]) => (&mut 0, None),
                Ok([]) => (&mut effects.dropped, Some(("dropped", None))),
                Ok([(first, _), ..]) => (&mut effects.changed, Some(("changed", Some(*first)))),
                Err(reason) => (&mut effects.rejected, Some(("rejected", Some(reason.as_bytes())))),
            };
            *count += 1;
            if let Some((kind, outcome)) = example.filter(|(kind, _)| effects.wants_example(kind)) {
                effects.examples.push(Example::new(kind, partition, body, outcome));
            }
            let kept = outcome.unwrap_or_else(|_| vec![(body, None)]);
            effects.added += kept.len().saturating_sub(1) as u64;
            for (body, record) in kept {
                effects.mentions += u64::from(self.excluded.iter().any(|value| mentions(body, value)));
                new.values.push(record.as_deref().unwrap_or(old.values.get(at)));
                new.keys.extend(old.keys.get(at));
            }
        }
        Ok((vec![(partition.to_owned(), new)], effects))
    }
}

/// The events of `after` whose body or headers differ from those of the event of `before` that they were made of.
fn changed_events(before: &Batch, after: &Batch) -> Vec<u32> {
    let names = BTreeSet::from_iter(before.headers().iter().chain(after.headers()).map(|it| it.name()));
    let columns = Vec::from_iter(names.into_iter().map(|name| (before.header(name), after.header(name))));
    let differs = |&event: &u32| {
        let (event, at) = (event as usize, after.origins()[event as usize].offset as usize);
        before.bodies().get(at) != after.bodies().get(event)
            || columns.iter().any(|(old, new)| old.and_then(|it| it.get(at)) != new.and_then(|it| it.get(event)))
    };
    (0..after.len() as u32).filter(differs).collect()
}

/// Whether the text has the value as a word of its own, so that `u17` is not found in `u170`.
pub fn mentions(text: &[u8], value: &str) -> bool {
    let is_part = |at: Option<usize>| at.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_alphanumeric);
    memmem::find_iter(text, value).any(|at| !is_part(at.checked_sub(1)) && !is_part(Some(at + value.len())))
}
