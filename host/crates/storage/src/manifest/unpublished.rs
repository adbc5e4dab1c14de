//! The future manifest entry of a file that is not published yet. The ledger keeps it in the file's record.

use serde::{Deserialize, Serialize};
use weir_core::event::Batch;

use super::{FileEntry, LineageRun, now};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UnpublishedEntry {
    pub events: u64,
    checksum: u32,
    late: u64,
    stretches: Vec<LineageRun>,
}

/// Once a file has this many lineage runs, a swap back to earlier guests continues their earlier run.
const MANY_STRETCHES: usize = 32;

impl UnpublishedEntry {
    pub fn add_bytes(&mut self, bytes: &[u8]) {
        self.checksum = crc32c::crc32c_append(self.checksum, bytes);
    }

    pub fn add_events(&mut self, batch: &Batch, events: &[u32], are_late: bool) {
        self.events += events.len() as u64;
        self.late += if are_late { events.len() as u64 } else { 0 };
        let (lineage, stretches) = (batch.lineage().cloned().unwrap_or_default(), &mut self.stretches);
        // Events from several sources and from replays are interleaved in a file, so each of them has its own runs.
        let is_candidate = |stretch: &LineageRun| match stretches.len() {
            ..MANY_STRETCHES => {
                (&stretch.lineage.source, stretch.lineage.is_replay) == (&lineage.source, lineage.is_replay)
            }
            _ => stretch.lineage == lineage,
        };
        let current = stretches.iter().rposition(is_candidate).filter(|&place| stretches[place].lineage == lineage);
        let place = current.unwrap_or_else(|| {
            stretches.push(LineageRun { lineage, ..LineageRun::default() });
            stretches.len() - 1
        });
        stretches[place].add(batch, events.iter().map(|&event| batch.origins()[event as usize]));
    }

    pub fn closed(&self, path: &str, length: u64, ledger: &str) -> FileEntry {
        let Self { events, checksum, late, stretches } = self.clone();
        let (path, ledger) = (path.to_owned(), Some(ledger.to_owned()));
        FileEntry { path, booked: now(), events, length, checksum, late, ledger, stretches, rewrite: None }
    }
}
