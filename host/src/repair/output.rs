//! Writes one of a rewrite's new files in staging, and builds its manifest entry.
//!
//! A Parquet file is first written as a spool, as an agent writes it, so an open file takes little memory.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use weir_core::event::{Batch, Epoch, Guest};
use weir_core::failpoint::crash_point;
use weir_parquet::file::FileSpec;
use weir_storage::format::read::{Kind, Records};
use weir_storage::format::spool::Converted;
use weir_storage::format::{Encoder, FRAME_BYTES, FileSchema};
use weir_storage::manifest::{FileEntry, LineageRun, Rewrite, add_rows, now};
use weir_storage::store::{OpenFile, path_in};

use super::draft::Draft;
use super::name::NamePattern;
use super::original::Original;
use crate::connector::sink::Frames;

/// Where some records come from.
#[derive(Clone)]
pub struct Trace<'a> {
    pub run: Arc<LineageRun>,
    pub epoch: Option<Epoch>,
    /// `None` for events that have been read from their source again.
    pub original: Option<&'a Original<'a>>,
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
    frames: Frames,
    ending: &'static [u8],
    /// The lineage runs whose ranges the entry has, by their addresses.
    covered: HashMap<usize, Arc<LineageRun>>,
    written: Written<'a>,
}

/// A file that takes no more records.
pub struct Written<'a> {
    entry: FileEntry,
    /// Present if the file is the spool of a Parquet file.
    spool: Option<Spool>,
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
        let written = Written { entry: FileEntry { path, ..FileEntry::default() }, spool, originals: Vec::new() };
        let (frames, covered) = Default::default();
        Ok(Self { file, encoder: kind.encoder(), frames, ending: kind.format.ending(), covered, written })
    }

    /// Enters events in the file's entry. They are counted apart from their records, since one may be several lines.
    pub fn count(&mut self, trace: &Trace<'a>, events: u64, late: u64) {
        let Written { entry, originals, .. } = &mut self.written;
        (entry.events, entry.late) = (entry.events + events, entry.late + late);
        let run = add_rows((&mut entry.lineage_runs, &mut entry.rows), &trace.run.lineage, trace.epoch, events);
        if self.covered.insert(Arc::as_ptr(&trace.run).addr(), trace.run.clone()).is_none() {
            run.cover_all(&trace.run.ranges);
        }
        originals
            .extend(trace.original.filter(|it| originals.last().is_none_or(|last| last.file.path != it.file.path)));
    }

    pub fn append(&mut self, draft: &Draft, Records { values, keys }: Records) -> Result<()> {
        if let Some(spool) = &mut self.written.spool {
            spool.row_bytes += values.bytes().len();
            spool.shrinking = draft.estimate_shrinking(&spool.spec, values.bytes())?;
        }
        let batch = Batch::numbered(values);
        (0..batch.len()).for_each(|at| self.encoder.append(&batch, at, keys.get(at).copied().unwrap_or_default()));
        if self.encoder.buffered() >= FRAME_BYTES {
            self.end_frame()?;
        }
        while self.frames.is_one_due() {
            self.write_frame()?;
        }
        Ok(())
    }

    /// Whether the file would be too long with `more` bytes. For Parquet that is an estimate.
    pub fn exceeds(&mut self, size: u64, more: u64) -> Result<bool> {
        if let Some(spool) = &self.written.spool {
            return Ok((spool.row_bytes as f64 / spool.shrinking) as u64 + more > size);
        }
        // What is unwritten is counted as if it did not compress, so it is written out before the answer is yes.
        let length = |it: &Self| it.written.entry.length + (it.encoder.buffered() + it.frames.bytes()) as u64 + more;
        while length(self) > size && self.write_frame()? {}
        Ok(length(self) > size)
    }

    pub fn close(mut self) -> Result<Written<'a>> {
        self.end_frame()?;
        while self.write_frame()? {}
        crash_point("rewrite-before-close");
        self.write(Bytes::from_static(self.ending))?;
        self.file.close()?;
        Ok(self.written)
    }

    fn end_frame(&mut self) -> Result<()> {
        match self.encoder.buffered() {
            0 => Ok(()),
            bytes => Ok(self.frames.push(self.encoder.take_frame(), bytes)?),
        }
    }

    /// False if no frame is queued.
    fn write_frame(&mut self) -> Result<bool> {
        self.frames.pop()?.map_or(Ok(false), |frame| self.write(frame).map(|()| true))
    }

    fn write(&mut self, bytes: Bytes) -> Result<()> {
        let entry = &mut self.written.entry;
        entry.length += bytes.len() as u64;
        entry.checksum = crc32c::crc32c_append(entry.checksum, &bytes);
        Ok(self.file.write(bytes)?)
    }
}

impl Written<'_> {
    /// Gives the file its final form and permissions. `through` are the guests that have chosen its partition.
    pub fn finish(mut self, draft: &Draft, through: &[Guest]) -> Result<FileEntry> {
        if let Some(spool) = &self.spool {
            let Converted { length, checksum, rows } = draft.convert(&spool.path, &self.entry.path)?;
            ensure!(rows == self.entry.events, "{} has {rows} of its {} rows", spool.path, self.entry.events);
            (self.entry.length, self.entry.checksum) = (length, checksum);
        }
        // Only originals with equal permissions share a new file, so the first stands for all.
        self.originals.first().map_or(Ok(()), |original| draft.restrict_like(&self.entry.path, original))?;
        let entries = self.originals.iter().filter_map(|original| original.entry);
        let earlier = entries.flat_map(|entry| &entry.rewrite).flat_map(|rewrite| &rewrite.through);
        let rewrite = Rewrite {
            command: draft.command.to_owned(),
            from: self.originals.iter().map(|original| original.file.path.clone()).collect(),
            through: BTreeSet::from_iter(earlier.chain(through)).into_iter().cloned().collect(),
        };
        Ok(FileEntry { added_at: now(), rewrite: Some(rewrite), ..self.entry })
    }
}
