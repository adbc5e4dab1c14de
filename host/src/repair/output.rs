//! Writes one of a rewrite's new files in staging, and builds its manifest entry.
//!
//! A Parquet file is first written as a spool, as an agent writes it, so an open file takes little memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use weir_core::event::{Batch, Guest, Packed};
use weir_core::failpoint::crash_point;
use weir_parquet::file::FileSpec;
use weir_storage::format::read::{Kind, Records};
use weir_storage::format::spool::Converted;
use weir_storage::format::{Encoder, FRAME_BYTES, FileSchema};
use weir_storage::manifest::{FileEntry, Rewrite, inherit, now};
use weir_storage::store::{OpenFile, path_in};

use super::draft::Draft;
use super::name::NamePattern;
use super::original::Original;

/// Records in the form that an encoder takes.
pub struct EncoderInput {
    batch: Batch,
    keys: Vec<i64>,
}

impl EncoderInput {
    pub fn of(Records { values, keys }: Records) -> Self {
        Self { batch: numbered(values), keys }
    }

    pub fn len(&self) -> usize {
        self.batch.len()
    }
}

/// Makes a batch in which each event's offset is its index.
pub fn numbered(bodies: Packed) -> Batch {
    let offsets = Vec::from_iter(0..bodies.len() as u64);
    Batch::from_stream(String::new(), bodies, &offsets)
}

struct Spool {
    path: String,
    spec: Arc<FileSpec>,
    row_bytes: usize,
    /// How many bytes of rows are expected to make one byte of Parquet.
    shrinking: f64,
}

pub struct Output<'a> {
    file: Box<dyn OpenFile>,
    encoder: Box<dyn Encoder>,
    ending: &'static [u8],
    /// Present while `file` is the spool of a Parquet file.
    spool: Option<Spool>,
    pub entry: FileEntry,
    /// The originals whose records are in this file.
    originals: Vec<&'a Original<'a>>,
}

impl<'a> Output<'a> {
    pub fn create(draft: &Draft, partition: &str, pattern: &NamePattern, kind: &Kind) -> Result<Self> {
        let path = path_in(partition, &pattern.with(&draft.next_digits()));
        let spool = match &kind.schema {
            Some(FileSchema::Parquet(spec)) => {
                Some(Spool { path: format!("{path}.spool"), spec: spec.clone(), row_bytes: 0, shrinking: 1.0 })
            }
            _ => None,
        };
        let file = draft.create(spool.as_ref().map_or(&path, |spool| &spool.path))?;
        let entry = FileEntry { path, ..FileEntry::default() };
        Ok(Self { file, encoder: kind.encoder(), ending: kind.format.ending(), spool, entry, originals: Vec::new() })
    }

    /// The caller must add the events to the entry's counts.
    pub fn append(
        &mut self,
        draft: &Draft,
        from: &'a Original<'a>,
        input: &EncoderInput,
        records: impl Iterator<Item = usize>,
    ) -> Result<()> {
        if self.originals.last().is_none_or(|last| last.file.path != from.file.path) {
            self.originals.push(from);
        }
        let mut rows = Vec::new();
        for record in records {
            if self.spool.is_some() {
                rows.extend_from_slice(input.batch.bodies().get(record));
            }
            self.encoder.append(&input.batch, record, input.keys.get(record).copied().unwrap_or_default());
        }
        if let Some(spool) = &mut self.spool {
            spool.row_bytes += rows.len();
            spool.shrinking = draft.estimate_shrinking(&spool.spec, &rows)?;
        }
        if self.encoder.buffered() >= FRAME_BYTES { self.flush() } else { Ok(()) }
    }

    /// The file's length, with the buffered bytes counted as if they did not compress. For Parquet it is an estimate.
    pub fn length(&self) -> u64 {
        let of_spool = self.spool.as_ref().map(|spool| (spool.row_bytes as f64 / spool.shrinking) as u64);
        of_spool.unwrap_or(self.entry.length + self.encoder.buffered() as u64)
    }

    pub fn close(mut self, draft: &Draft, command: &str, through: &[Guest]) -> Result<FileEntry> {
        self.flush()?;
        crash_point("rewrite-before-close");
        self.write(Bytes::from_static(self.ending))?;
        self.file.close()?;
        if let Some(spool) = &self.spool {
            let Converted { length, checksum, rows } = draft.convert(&spool.path, &self.entry.path)?;
            ensure!(rows == self.entry.events, "{} has {rows} of its {} rows", spool.path, self.entry.events);
            (self.entry.length, self.entry.checksum) = (length, checksum);
        }
        // Only originals with equal permissions share a new file, so the first stands for all.
        self.originals.first().map_or(Ok(()), |original| draft.restrict_like(&self.entry.path, original))?;
        let entries = self.originals.iter().filter_map(|original| original.entry);
        let earlier = entries.clone().flat_map(|entry| &entry.rewrite).flat_map(|rewrite| &rewrite.through);
        let rewrite = Rewrite {
            command: command.to_owned(),
            from: self.originals.iter().map(|original| original.file.path.clone()).collect(),
            through: BTreeSet::from_iter(earlier.chain(through)).into_iter().cloned().collect(),
        };
        Ok(FileEntry { added_at: now(), lineage_runs: inherit(entries), rewrite: Some(rewrite), ..self.entry })
    }

    fn flush(&mut self) -> Result<()> {
        if self.encoder.buffered() == 0 {
            return Ok(());
        }
        let frame = self.encoder.take_frame().finish()?;
        self.write(frame)
    }

    fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.entry.length += bytes.len() as u64;
        self.entry.checksum = crc32c::crc32c_append(self.entry.checksum, &bytes);
        Ok(self.file.write(bytes)?)
    }
}
