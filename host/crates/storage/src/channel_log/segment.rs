//! Reads one segment, up to its committed length. Arbitrary bytes are read as records or as damage, in time that is
//! proportional to their length.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use weir_core::event::Batch;

use super::batch_builder::BatchBuilder;
use super::record::{self, HEAD_BYTES, Head, MAGIC, Stored};

const CHUNK: usize = Batch::TARGET_BYTES;

pub struct Segment {
    /// The segment's name, which is higher than that of every earlier segment.
    pub number: u64,
    pub length: u64,
    file: File,
    buffer: Vec<u8>,
    buffered_from: u64,
}

/// What comes next in a segment.
pub enum Piece {
    /// Consecutive events. There may be none, since a mark has only a number.
    Events {
        first: u64,
        batch: Batch,
        /// The tag of the events' lineage. Empty if they have no lineage.
        tag: String,
    },
    Damage,
    FirstLine {
        format: u32,
    },
}

impl Segment {
    pub fn new(file: File, number: u64, committed: Option<u64>) -> io::Result<Self> {
        let length = file.metadata()?.len().min(committed.unwrap_or(u64::MAX));
        Ok(Self { number, length, file, buffer: Vec::new(), buffered_from: 0 })
    }

    /// Returns what is at the offset, which must be below the segment's length, and the offset after it.
    pub fn read(&mut self, offset: u64) -> io::Result<(Piece, u64)> {
        if offset == 0
            && let Some(format) = record::format_of(self.bytes(0, record::LONGEST_FIRST_LINE)?)
        {
            return Ok((Piece::FirstLine { format }, record::first_line(format).len() as u64));
        }
        let (mut builder, mut first, mut next) = (BatchBuilder::default(), None, offset);
        while !builder.is_full() && next - offset < 4 * CHUNK as u64 {
            let Some((head, event)) = self.record_at(next)? else { break };
            let follows = first.get_or_insert(head.number).checked_add(builder.events() as u64) == Some(head.number);
            if !follows || event.is_some_and(|event| !builder.add(&event)) {
                break;
            }
            next += (HEAD_BYTES + head.length) as u64;
        }
        let (batch, tag) = builder.finish();
        Ok(match first {
            Some(first) => (Piece::Events { first, batch, tag }, next),
            None => (Piece::Damage, self.end_of_damage(offset)?),
        })
    }

    /// The number of the segment's first event. `None` if the segment has no intact record.
    pub fn start(&mut self) -> io::Result<Option<u64>> {
        let offset = self.end_of_damage(0)?;
        Ok(self.record_at(offset)?.map(|(head, _)| head.number))
    }

    /// The number after that of the segment's last event. `None` if the segment has no intact record.
    pub fn end(&mut self) -> io::Result<Option<u64>> {
        if let Some(mark) = self.last_mark()? {
            return Ok(Some(mark));
        }
        let (mut end, mut offset) = (None, 0);
        while offset < self.length {
            let (piece, next) = self.read(offset)?;
            if let Piece::Events { first, batch, .. } = piece {
                end = Some(first.saturating_add(batch.len() as u64));
            }
            offset = next;
        }
        Ok(end)
    }

    /// The segment's length without a last write that stopped before its mark. Damage is left for the reader to report.
    pub fn length_of_whole_writes(&mut self) -> io::Result<u64> {
        let first_line = record::first_line(record::FORMAT);
        let is_of_this_format = first_line.as_bytes().starts_with(self.bytes(0, first_line.len())?);
        if !is_of_this_format || self.last_mark()?.is_some() {
            return Ok(self.length);
        }
        let (number, mut whole, mut offset) = (self.number, 0, first_line.len() as u64);
        while offset + HEAD_BYTES as u64 <= self.length {
            let Some(head) = Head::decode(self.bytes(offset, HEAD_BYTES)?, number) else { return Ok(self.length) };
            offset += (HEAD_BYTES + head.length) as u64;
            whole = if head.length == 0 { offset } else { whole };
        }
        Ok(whole)
    }

    /// The number in the segment's last record, if that record is a mark.
    fn last_mark(&mut self) -> io::Result<Option<u64>> {
        Ok(self.record_at(self.length.saturating_sub(HEAD_BYTES as u64))?.map(|(mark, _)| mark.number))
    }

    pub fn copy(&mut self, range: Range<u64>, out: &mut impl Write) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(range.start))?;
        io::copy(&mut (&self.file).take(range.end - range.start), out).map(drop)
    }

    /// The head at this offset, if it is intact and its record ends within the segment.
    fn head_at(&mut self, offset: u64) -> io::Result<Option<Head>> {
        let (number, left) = (self.number, self.length - offset);
        let head = Head::decode(self.bytes(offset, HEAD_BYTES)?, number);
        Ok(head.filter(|head| (HEAD_BYTES + head.length) as u64 <= left))
    }

    /// The record at this offset if it is intact, with its event unless it is a mark.
    fn record_at(&mut self, offset: u64) -> io::Result<Option<(Head, Option<Stored<'_>>)>> {
        let Some(head) = self.head_at(offset)? else { return Ok(None) };
        let payload = &self.bytes(offset, HEAD_BYTES + head.length)?[HEAD_BYTES..];
        Ok(match payload {
            _ if !head.fits(payload) => None,
            [] => Some((head, None)),
            _ => Stored::decode(payload).map(|event| (head, Some(event))),
        })
    }

    fn end_of_damage(&mut self, mut offset: u64) -> io::Result<u64> {
        while offset < self.length && self.record_at(offset)?.is_none() {
            offset = match self.head_at(offset)? {
                Some(head) => offset + (HEAD_BYTES + head.length) as u64,
                None => {
                    let ahead = self.bytes(offset + 1, 4096)?;
                    offset + 1 + memchr::memchr(MAGIC[0], ahead).unwrap_or(ahead.len()) as u64
                }
            };
        }
        Ok(offset)
    }

    /// Returns fewer bytes than are wanted only at the end of the segment.
    fn bytes(&mut self, offset: u64, wanted: usize) -> io::Result<&[u8]> {
        let left = usize::try_from(self.length - offset).unwrap_or(usize::MAX);
        let wanted = wanted.min(left);
        if offset < self.buffered_from || offset + wanted as u64 > self.buffered_from + self.buffer.len() as u64 {
            let mut buffer = std::mem::take(&mut self.buffer);
            buffer.resize(wanted.max(CHUNK).min(left), 0);
            self.file.read_exact_at(&mut buffer, offset)?;
            (self.buffer, self.buffered_from) = (buffer, offset);
        }
        Ok(&self.buffer[(offset - self.buffered_from) as usize..][..wanted])
    }
}
