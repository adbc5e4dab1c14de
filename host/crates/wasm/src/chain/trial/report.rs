//! Counts and shows how a candidate differs from the live guest.

use std::collections::{BTreeMap, BTreeSet};

use indicatif::HumanCount;
use serde::{Deserialize, Serialize};
use weir_core::event::{DeadLetter, Event};

use super::causes::Causes;
use super::event_result::{Disposition, EventResult};
use crate::sandbox::printable;

const EXAMPLES_OF_EACH: u64 = 3;

/// How many bytes of a body an example shows, and how many of those come before the first difference.
const SHOWN_BYTES: usize = 100;
const CONTEXT_BYTES: usize = 30;

/// The result of a trial. The counts from `failed` to `changed` cover only events that the live guest treats
/// differently.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TrialReport {
    /// How many events were compared.
    pub events: u64,
    /// How many events a shadow run skipped, so as not to slow the flow.
    pub skipped: u64,
    /// Events on which the candidate traps, breaks a limit or gives an invalid answer.
    pub failed: u64,
    pub rejected: u64,
    pub dropped: u64,
    /// Events that the candidate delivers, and that the live guest drops, rejects, fails on, or sends to the partition
    /// for bad times.
    pub recovered: u64,
    /// Events that the candidate delivers to another partition.
    pub moved: u64,
    /// Events that the candidate delivers with another body or other headers. They may also count as moved.
    pub changed: u64,
    pub nanos_per_event: u64,
    pub live_nanos_per_event: u64,
    pub examples: Vec<Example>,
    /// The causes behind each count, by the count's name.
    #[serde(skip)]
    causes: BTreeMap<&'static str, Causes>,
    /// The counter in which the candidate's guests most exceed the live guests, and by how much.
    #[serde(skip)]
    pub(super) top_counter: Option<(String, u64)>,
}

/// One event that the two sides treat differently. The text is safe to print, but quotes the event, so it is never
/// logged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Example {
    /// The name of the count that the example belongs to.
    pub kind: String,
    pub stream: String,
    pub offset: u64,
    /// The start of the event's body, as the source read it.
    pub body: String,
    pub live: String,
    pub candidate: String,
}

impl TrialReport {
    /// Adds one event. `input` is called only if the event becomes an example.
    pub(super) fn add(&mut self, old: &EventResult, new: &EventResult, input: impl Fn() -> DeadLetter) {
        self.events += 1;
        let mut note = |count: &mut u64, kind: &'static str, sides: &dyn Fn() -> [String; 2]| {
            *count += 1;
            match kind {
                "failed" | "rejected" | "dropped" => self.causes.entry(kind).or_default().add(&new.describe()),
                "moved" => self.causes.entry(kind).or_default().add(&format!("sent to {}", new.describe())),
                _ => {}
            }
            if *count <= EXAMPLES_OF_EACH {
                let (input, [live, candidate]) = (input(), sides().map(|side| printable(&side)));
                let (stream, body) = (printable(&input.stream), printable(&excerpt(&input.event.body, 0)));
                self.examples.push(Example {
                    kind: kind.to_owned(),
                    stream,
                    offset: input.offset,
                    body,
                    live,
                    candidate,
                });
            }
        };
        let ends = || [old.describe(), new.describe()];
        match (old.end(), new.end()) {
            (Disposition::Delivered, Disposition::Delivered) => {
                if old.partitions != new.partitions && old.bad_times > new.bad_times {
                    note(&mut self.recovered, "recovered", &ends);
                } else if old.partitions != new.partitions {
                    note(&mut self.moved, "moved", &ends);
                }
                if old.outputs != new.outputs {
                    note(&mut self.changed, "changed", &|| difference(&old.outputs, &new.outputs));
                }
            }
            (one, other) if one == other => {}
            (Disposition::Failed, Disposition::Rejected) => {}
            (_, Disposition::Failed) => note(&mut self.failed, "failed", &ends),
            (_, Disposition::Rejected) => note(&mut self.rejected, "rejected", &ends),
            (_, Disposition::Dropped) => note(&mut self.dropped, "dropped", &ends),
            (_, Disposition::Delivered) => note(&mut self.recovered, "recovered", &ends),
        }
    }

    pub fn counts(&self) -> [(&'static str, u64); 6] {
        let Self { failed, rejected, dropped, recovered, moved, changed, .. } = *self;
        [
            ("failed", failed),
            ("rejected", rejected),
            ("dropped", dropped),
            ("recovered", recovered),
            ("moved", moved),
            ("changed", changed),
        ]
    }

    /// The counts that have limits, in the order of `TRIAL_LIMITS`.
    pub(super) fn limited(&self) -> [(&'static str, u64); 4] {
        [("failed", self.failed), ("rejected", self.rejected), ("dropped", self.dropped), ("moved", self.moved)]
    }

    /// How many events the candidate newly keeps out of the table.
    pub fn lost(&self) -> u64 {
        self.failed + self.rejected + self.dropped
    }

    /// Describes the commonest cause in the counts named `kinds`. The text may quote what a guest said of an event.
    pub fn commonest_cause(&self, kinds: &[&str]) -> String {
        let of_kind = |kind: &&str| self.causes.get(*kind)?.commonest();
        let (events, cause) = kinds.iter().filter_map(of_kind).max().unwrap_or((0, "unknown"));
        // A guest gives no reason for a drop or a move, but often raises a counter that explains it.
        let counter = self.top_counter.as_ref().filter(|(_, count)| *count >= events);
        let counter = counter.map(|(name, count)| format!(", with {name} up by {}", HumanCount(*count)));
        format!("the commonest cause, for {}: {}{}", HumanCount(events), printable(cause), counter.unwrap_or_default())
    }

    /// One line that quotes no event, and so may be logged.
    pub fn summary(&self) -> String {
        if self.events == 0 {
            return "there were no events to try it on".to_owned();
        }
        let counts = self.counts().map(|(kind, count)| format!("{} {kind}", HumanCount(count)));
        format!("of {} events tried, {}", HumanCount(self.events), counts.join(", "))
    }
}

/// Describes the first difference between two lists of outputs, once for each side.
fn difference(old: &[Event], new: &[Event]) -> [String; 2] {
    let pair = old.iter().zip(new).find(|(one, other)| one != other).filter(|_| old.len() == new.len());
    let Some((old, new)) = pair else { return [old.len(), new.len()].map(|count| format!("{count} out of it")) };
    let names: BTreeSet<_> = old.headers.keys().chain(new.headers.keys()).collect();
    let alike = old.body.iter().zip(&new.body).take_while(|(one, other)| one == other).count();
    [old, new].map(|event| {
        let names = names.iter().filter(|name| old.headers.get(**name) != new.headers.get(**name));
        let show = |name: &&String| event.headers.get(*name).map_or(format!("no {name}"), |it| format!("{name}={it}"));
        let body = (old.body != new.body).then(|| excerpt(&event.body, alike.saturating_sub(CONTEXT_BYTES)));
        names.map(show).chain(body).collect::<Vec<_>>().join(", ")
    })
}

fn excerpt(body: &[u8], start: usize) -> String {
    let end = body.len().min(start + SHOWN_BYTES);
    let cut = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", cut(start > 0), String::from_utf8_lossy(&body[start..end]), cut(end < body.len()))
}
