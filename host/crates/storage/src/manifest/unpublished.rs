//! The future manifest entry of a file that is not published yet. The ledger keeps it in the file's record.

use serde::{Deserialize, Serialize};
use weir_core::event::Batch;

use super::{FileEntry, LineageRun, now};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UnpublishedEntry {
    pub events: u64,
    pub(crate) checksum: u32,
    late: u64,
    #[serde(rename = "stretches")]
    lineage_runs: Vec<LineageRun>,
}

/// Once a file has this many lineage runs, a swap back to earlier guests continues their earlier run.
const MANY_RUNS: usize = 32;

impl UnpublishedEntry {
    pub(crate) fn add_bytes(&mut self, bytes: &[u8]) {
        self.checksum = crc32c::crc32c_append(self.checksum, bytes);
    }

    pub(crate) fn add_events(&mut self, batch: &Batch, events: &[u32], are_late: bool) {
        self.events += events.len() as u64;
        self.late += if are_late { events.len() as u64 } else { 0 };
        let (lineage, lineage_runs) = (batch.lineage().cloned().unwrap_or_default(), &mut self.lineage_runs);
        // Events from several sources and from replays are interleaved in a file, so each of them has its own runs.
        let is_candidate = |run: &LineageRun| match lineage_runs.len() {
            ..MANY_RUNS => (&run.lineage.source, run.lineage.is_replay) == (&lineage.source, lineage.is_replay),
            _ => run.lineage == lineage,
        };
        let current =
            lineage_runs.iter().rposition(is_candidate).filter(|&place| lineage_runs[place].lineage == lineage);
        let place = current.unwrap_or_else(|| {
            lineage_runs.push(LineageRun { lineage, ..LineageRun::default() });
            lineage_runs.len() - 1
        });
        lineage_runs[place].add(batch, events.iter().map(|&event| batch.origins()[event as usize]));
    }

    pub fn closed(&self, path: &str, length: u64, ledger: &str) -> FileEntry {
        let Self { events, checksum, late, lineage_runs } = self.clone();
        let (path, ledger) = (path.to_owned(), Some(ledger.to_owned()));
        FileEntry { path, added_at: now(), events, length, checksum, late, ledger, lineage_runs, rewrite: None }
    }
}
