//! The source's position in the ledger.
//!
//! The position lists the records that have changed lately. With many logs, all other records are in a compressed
//! attachment. The attachment is rewritten only when listing idle records in every checkpoint has cost about as much,
//! so a checkpoint's cost follows the logs that changed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, BufWriter};
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use weir_storage::ledger::{Attachment, Partitions, Update};

use super::clock::Time;
use super::files::Files;
use super::record::Record;

/// All of a source's files are one partition of the ledger, because no other agent can take over some of them.
pub const PARTITION: &str = "files";
/// Listing up to this many idle records costs less than writing an attachment.
const MOST_IDLE_RECORDS: usize = 32;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    /// Records by number, which override those in the attachment. `None` for a generation that has since been
    /// forgotten.
    pub files: BTreeMap<u64, Option<Record>>,
    pub next_number: u64,
    pub scanned_at: Time,
    /// The checksums of the position file before and after this checkpoint. A file with any other checksum is not
    /// Weir's.
    pub position_files: Vec<u32>,
}

/// Builds each checkpoint's position, and tracks which records are newer than the attachment.
#[derive(Default)]
pub struct Saver {
    attachment: Option<Attachment>,
    listed: BTreeSet<u64>,
    /// How many idle records the checkpoints since the attachment have carried.
    carried: usize,
}

impl Saver {
    /// Loads the ledger's position, with the attachment's records merged into `files`.
    pub fn load(recorded: &Partitions) -> anyhow::Result<Option<(Self, Saved)>> {
        let Some(partition) = recorded.get(PARTITION) else { return Ok(None) };
        let (mut saved, attachment) = (Saved::deserialize(&*partition.position)?, partition.attachment.clone());
        let listed = saved.files.keys().copied().collect();
        if let Some(attachment) = &attachment {
            let mut all: BTreeMap<_, _> =
                serde_json::from_reader(BufReader::new(zstd::Decoder::new(attachment.bytes())?))?;
            all.extend(saved.files);
            saved.files = all;
        }
        Ok(Some((Self { attachment, listed, carried: 0 }, saved)))
    }

    /// Makes the next checkpoint list these generations. After a failed checkpoint, the attachment may have later
    /// cursors than the generations were rewound to.
    pub fn list(&mut self, numbers: impl Iterator<Item = u64>) {
        self.listed.extend(numbers);
    }

    /// The ledger's updates for a checkpoint. The caller fills in every field of `saved` except `files`.
    pub fn save(&mut self, files: &mut Files, changed: &[u64], mut saved: Saved) -> Vec<(String, Update)> {
        self.listed.extend(changed.iter().copied().chain(files.forgotten.drain(..)));
        self.listed.retain(|&number| self.attachment.is_some() || files.get(number).is_some());
        let idle = self.listed.len() - changed.len();
        self.carried += if idle > MOST_IDLE_RECORDS { idle } else { 0 };
        if changed.len() > (files.len() / 8).clamp(256, 2048) || self.carried > (files.len() / 4).max(256) {
            let attachment = Attachment::new(compress(files).expect("records hold only numbers and text"));
            *self = Self { attachment: Some(attachment), ..Self::default() };
        }
        saved.files =
            self.listed.iter().map(|&number| (number, files.get(number).map(|it| it.record.clone()))).collect();
        let position = Arc::new(serde_json::to_value(saved).expect("records hold only numbers and text"));
        let updates = [Update::Claim(position.clone()), Update::Advance(position)].into_iter();
        updates
            .chain(self.attachment.clone().map(Update::Attach))
            .map(|update| (PARTITION.to_owned(), update))
            .collect()
    }
}

fn compress(files: &Files) -> io::Result<Vec<u8>> {
    let mut out = BufWriter::new(zstd::Encoder::new(Vec::new(), 1)?);
    serde_json::Serializer::new(&mut out).collect_map(files.iter().map(|(number, it)| (number, &it.record)))?;
    out.into_inner().map_err(io::IntoInnerError::into_error)?.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use weir_storage::ledger::Snapshot;

    #[test]
    fn positions_of_format_1_open_whole() {
        let snapshot = Snapshot::sample();
        let (_, saved) = Saver::load(snapshot.partitions("r2@edge-1")).unwrap().unwrap();
        let record = saved.files[&0].as_ref().unwrap();
        assert_eq!(record.offset(), record.length());
        assert_eq!(serde_json::to_value(saved).unwrap(), *snapshot.partitions("r2@edge-1")[PARTITION].position);
    }

    #[test]
    fn positions_of_format_3_open_whole_with_those_of_their_attachment() {
        let snapshot = Snapshot::sample_3();
        let (_, mut saved) = Saver::load(snapshot.partitions("r1@edge-1")).unwrap().unwrap();
        let offsets = Vec::from_iter(saved.files.values().map(|record| record.as_ref().map(Record::offset)));
        assert_eq!(offsets, [Some(4096), Some(2000), None, Some(5000), Some(0)]);
        saved.files.remove(&1);
        assert_eq!(serde_json::to_value(saved).unwrap(), *snapshot.partitions("r1@edge-1")[PARTITION].position);
    }
}
