//! Writes one of a rewrite's new files in staging, and builds its manifest entry.

use std::collections::BTreeSet;

use anyhow::Result;
use bytes::Bytes;
use weir_core::event::{Batch, Guest, Packed};
use weir_core::failpoint::crash_point;
use weir_storage::format::read::{Kind, Records};
use weir_storage::format::{Encoder, FRAME_BYTES};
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

pub struct Output<'a> {
    file: Box<dyn OpenFile>,
    encoder: Box<dyn Encoder>,
    ending: &'static [u8],
    pub entry: FileEntry,
    /// The originals whose records are in this file.
    originals: Vec<&'a Original<'a>>,
}

impl<'a> Output<'a> {
    pub fn create(draft: &Draft, partition: &str, pattern: &NamePattern, kind: &Kind) -> Result<Self> {
        let path = path_in(partition, &pattern.with(&draft.next_digits()));
        let file = draft.create(&path)?;
        let entry = FileEntry { path, ..FileEntry::default() };
        Ok(Self { file, encoder: kind.encoder(), ending: kind.format.ending(), entry, originals: Vec::new() })
    }

    /// The caller must add the events to the entry's counts.
    pub fn append(
        &mut self,
        from: &'a Original<'a>,
        input: &EncoderInput,
        records: impl Iterator<Item = usize>,
    ) -> Result<()> {
        if self.originals.last().is_none_or(|last| last.file.path != from.file.path) {
            self.originals.push(from);
        }
        for record in records {
            self.encoder.append(&input.batch, record, input.keys.get(record).copied().unwrap_or_default());
        }
        if self.encoder.buffered() >= FRAME_BYTES { self.flush() } else { Ok(()) }
    }

    /// The file's length, with the buffered bytes counted as if they did not compress.
    pub fn length(&self) -> u64 {
        self.entry.length + self.encoder.buffered() as u64
    }

    pub fn close(mut self, draft: &Draft, command: &str, through: &[Guest]) -> Result<FileEntry> {
        self.flush()?;
        crash_point("rewrite-before-close");
        self.write(Bytes::from_static(self.ending))?;
        self.file.close()?;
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
