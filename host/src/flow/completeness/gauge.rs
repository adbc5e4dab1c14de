//! What each checkpoint adds to the agenda: its files' partitions, and how many events have gone wrong.

use weir_storage::ledger::{Checkpoint, EventQuality, PendingUpdate, TrackedFile, Writer};

use super::{baseline, near_deadline, now};
use crate::flow::{Flow, Tally};

/// It lives for one attempt, as its writer does.
pub struct Gauge {
    quality: EventQuality,
    /// The guests' own count, which a swap may start again.
    last_fallbacks: u64,
    undated_before: u64,
    /// Of the ledger's whole life.
    passed_on: EventQuality,
}

impl Gauge {
    pub fn new(flow: &Flow, writer: &Writer) -> Self {
        let passed_on = writer.snapshot().pending().passed_on;
        Self {
            quality: EventQuality::default(),
            last_fallbacks: fallbacks(flow),
            undated_before: undated(flow),
            passed_on,
        }
    }

    /// `tally` is the checkpoint's own.
    pub fn news(&mut self, flow: &Flow, checkpoint: &Checkpoint, tally: Tally) -> Option<PendingUpdate> {
        let completion = &flow.completion;
        let fallbacks = fallbacks(flow);
        let fallen_back = fallbacks.saturating_sub(std::mem::replace(&mut self.last_fallbacks, fallbacks));
        let is_heeded = completion.downstream.iter().any(|channel| channel.is_judged());
        if !is_heeded && flow.followed_tables().next().is_none() {
            return None;
        }
        let own = EventQuality { events: tally.read, rejected: tally.rejected, fallen_back, undated: 0 };
        self.quality = EventQuality { undated: undated(flow) - self.undated_before, ..self.quality.plus(own) };
        if is_heeded {
            // The events that do enter a channel are counted behind it.
            self.passed_on = self.passed_on.plus(EventQuality { events: own.rejected, ..own });
        }
        let files = checkpoint.final_names().filter_map(|name| {
            let (table, partition) = flow.partition_of(name)?;
            let (root, needs_marker) = (table.root.clone(), near_deadline(table, partition).is_some());
            let baseline = baseline(table, partition);
            let file =
                TrackedFile { name: name.clone(), root, partition: partition.to_owned(), needs_marker, baseline };
            (needs_marker || table.command.is_some()).then_some(file)
        });
        let taken_over = completion.upstream.as_ref().and_then(|channel| channel.passed_on());
        Some(PendingUpdate {
            files: files.collect(),
            quality: self.quality,
            passed_on: self.passed_on,
            taken_over,
            now: now(),
        })
    }
}

fn fallbacks(flow: &Flow) -> u64 {
    flow.plan.sources.iter().map(|source| source.chain.fallbacks()).sum()
}

fn undated(flow: &Flow) -> u64 {
    flow.followed_tables().map(|table| table.undated()).max().unwrap_or(0)
}
