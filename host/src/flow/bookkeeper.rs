//! A flow's totals, and the upkeep of its tables' books.

use std::collections::BTreeSet;

use weir_storage::manifest::{CommittedCounts, Counts};
use weir_storage::publish::FilePublisher;

use super::{Flow, Tally};
use crate::topology::PlannedSink;

/// Adds what a sink has done since the last checkpoint. All that it has read itself is replayed.
pub fn count_sink(turnover: &mut CommittedCounts, sink: &PlannedSink, Tally { read, written, rejected, .. }: Tally) {
    turnover.counts += Counts { replayed: read, written, rejected, ..Counts::default() };
    if let Some(table) = sink.table() {
        *turnover.tables.entry(table.clone()).or_default() += written;
    }
}

impl Flow {
    pub(super) fn has_tables(&self) -> bool {
        self.plan.sinks.iter().any(|sink| sink.table().is_some())
    }

    pub(super) fn has_unbooked_gaps(&self) -> bool {
        self.plan.sinks.iter().filter_map(PlannedSink::table).any(|table| self.audit.outbox.has_gaps(table))
    }

    /// The ledger keeps them, so a failure only puts them off.
    pub(super) fn add_totals_to_manifests(&self, publisher: &FilePublisher) {
        let working = self.plan.sinks.iter().zip(&self.seats).filter(|(_, seat)| seat.is_working());
        let tables: BTreeSet<_> = working.filter_map(|(sink, _)| sink.table().cloned()).collect();
        match publisher.add_totals_to_manifests(&Vec::from_iter(tables)) {
            Ok(()) => self.booking_fault.clear(),
            Err(error) => self.booking_fault.raise(error.to_string()),
        }
    }

    pub(super) fn fold_books(&self, publisher: &FilePublisher) {
        for book in publisher.take_grown_manifests() {
            if let Err(error) = book.merge()
                && self.is_warning_due(book.folder().path())
            {
                tracing::warn!("{}: the pages in {} are not all folded: {error}", self.plan.name, book.folder());
            }
        }
    }
}
