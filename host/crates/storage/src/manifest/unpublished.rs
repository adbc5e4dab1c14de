//! The account of a file that is not published yet. It is a part of the file's record in the ledger.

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

/// Past this many, a return to earlier guests goes on in their earlier stretch.
const MANY_STRETCHES: usize = 32;

impl UnpublishedEntry {
    pub fn add_bytes(&mut self, bytes: &[u8]) {
        self.checksum = crc32c::crc32c_append(self.checksum, bytes);
    }

    pub fn add_events(&mut self, batch: &Batch, events: &[u32], are_late: bool) {
        self.events += events.len() as u64;
        self.late += if are_late { events.len() as u64 } else { 0 };
        let (lineage, stretches) = (batch.lineage().cloned().unwrap_or_default(), &mut self.stretches);
        // Sources and replays take turns in a file, and each has stretches of its own.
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
