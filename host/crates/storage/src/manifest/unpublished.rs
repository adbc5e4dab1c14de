//! The future manifest entry of a file that is not published yet. The ledger keeps it in the file's record.

use serde::{Deserialize, Serialize};
use weir_core::event::Batch;

use super::{FileEntry, LineageRun, Rows, add_rows, now};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UnpublishedEntry {
    pub events: u64,
    pub(crate) checksum: u32,
    late: u64,
    #[serde(rename = "stretches")]
    lineage_runs: Vec<LineageRun>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) rows: Vec<Rows>,
}

impl UnpublishedEntry {
    pub(crate) fn add_bytes(&mut self, bytes: &[u8]) {
        self.checksum = crc32c::crc32c_append(self.checksum, bytes);
    }

    pub(crate) fn add_events(&mut self, batch: &Batch, events: &[u32], are_late: bool) {
        self.events += events.len() as u64;
        self.late += if are_late { events.len() as u64 } else { 0 };
        let lineage = batch.lineage().cloned().unwrap_or_default();
        let run = add_rows((&mut self.lineage_runs, &mut self.rows), &lineage, batch.epoch, events.len() as u64);
        run.cover_events(batch, events.iter().map(|&event| batch.origins()[event as usize]));
    }

    pub fn closed(&self, path: &str, length: u64, ledger: &str) -> FileEntry {
        let Self { events, checksum, late, lineage_runs, rows } = self.clone();
        let (path, ledger) = (path.to_owned(), Some(ledger.to_owned()));
        FileEntry { path, added_at: now(), events, length, checksum, late, ledger, lineage_runs, rows, rewrite: None }
    }
}
