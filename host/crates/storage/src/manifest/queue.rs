//! What an agent's flows have found out about their sources, until it is in the tables' accounts.
//!
//! Whichever flow writes a table books its entries. So they get past a durable channel without entering it.
//! The sources' ledgers hold them too, and each start posts them again.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;

use super::{Entry, Gap, SourceEntry};
use crate::store::Location;

/// While a table cannot be written, further gaps are only counted in their source's account.
const MAX_GAPS: usize = 1024;

#[derive(Default)]
pub struct ManifestQueue(Mutex<HashMap<Location, Waiting>>);

#[derive(Default)]
struct Waiting {
    /// By ledger and source.
    sources: BTreeMap<(String, String), SourceEntry>,
    /// By id.
    gaps: BTreeMap<String, Gap>,
}

impl ManifestQueue {
    /// Together, so that no page counts a gap before it can name it.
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

    /// Takes back all that waits of this source.
    pub fn withdraw(&self, table: &Location, source: &str) {
        if let Some(waiting) = self.0.lock().get_mut(table) {
            waiting.sources.retain(|_, account| account.source != source);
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

    /// Those that have changed since [`Self::entries`] gave them stay.
    pub fn note_booked(&self, table: &Location, entries: &[Entry]) {
        let mut tables = self.0.lock();
        let Some(waiting) = tables.get_mut(table) else { return };
        for entry in entries {
            match entry {
                Entry::Source(booked) => waiting.sources.retain(|_, source| source != booked),
                Entry::Gap(booked) => waiting.gaps.retain(|_, gap| gap != booked),
                _ => {}
            }
        }
    }
}
