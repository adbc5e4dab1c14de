//! Holds the entries about sources and gaps until they are in the tables' manifests.
//!
//! All the flows of an agent share one queue, and the flow that writes a table adds that table's entries. In this way
//! the entries get past a durable channel without entering it. The queue need not be durable, because the sources'
//! ledgers hold the same findings, and every start queues them again.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;

use super::{Entry, Gap, SourceEntry};
use crate::store::Location;

/// The most gaps that are queued for one table. Further gaps are only counted in their source's entry.
const MAX_GAPS: usize = 1024;

#[derive(Default)]
pub struct ManifestQueue(Mutex<HashMap<Location, Waiting>>);

#[derive(Default)]
struct Waiting {
    /// By the ledger's id and the source's name.
    sources: BTreeMap<(String, String), SourceEntry>,
    /// By the gap's id.
    gaps: BTreeMap<String, Gap>,
}

impl ManifestQueue {
    /// Queues a source's entry together with its gaps, so that no manifest counts a gap that it does not list.
    pub fn push(&self, table: &Location, source: Option<SourceEntry>, gaps: &[Gap]) {
        let mut tables = self.0.lock();
        let waiting = tables.entry(table.clone()).or_default();
        waiting.sources.extend(source.map(|source| ((source.ledger.clone(), source.source.clone()), source)));
        for gap in gaps {
            if waiting.gaps.len() < MAX_GAPS || waiting.gaps.contains_key(&gap.id) {
                waiting.gaps.insert(gap.id.clone(), gap.clone());
            }
        }
    }

    /// Removes all the entries of this source that are queued for the table.
    pub fn withdraw(&self, table: &Location, source: &str) {
        if let Some(waiting) = self.0.lock().get_mut(table) {
            waiting.sources.retain(|_, entry| entry.source != source);
            waiting.gaps.retain(|_, gap| gap.source != source);
        }
    }

    pub fn has_gaps(&self, table: &Location) -> bool {
        self.0.lock().get(table).is_some_and(|waiting| !waiting.gaps.is_empty())
    }

    pub fn entries(&self, table: &Location) -> Vec<Entry> {
        let tables = self.0.lock();
        let Some(Waiting { sources, gaps }) = tables.get(table) else { return Vec::new() };
        sources.values().cloned().map(Entry::Source).chain(gaps.values().cloned().map(Entry::Gap)).collect()
    }

    /// Removes the entries that have been added to the table's manifest. An entry that has changed since
    /// [`Self::entries`] returned it stays in the queue.
    pub(crate) fn remove_written(&self, table: &Location, entries: &[Entry]) {
        let mut tables = self.0.lock();
        let Some(waiting) = tables.get_mut(table) else { return };
        for entry in entries {
            match entry {
                Entry::Source(written) => waiting.sources.retain(|_, source| source != written),
                Entry::Gap(written) => waiting.gaps.retain(|_, gap| gap != written),
                _ => {}
            }
        }
    }
}
