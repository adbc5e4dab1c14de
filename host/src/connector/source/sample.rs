//! The input of `weir try`: a file or standard input, which a source reads as it would read its real input.
//!
//! A stream is read only as far as it is needed, so lines from a terminal or a pipe are shown as they arrive.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result};
use weir_core::event::{Batch, DeadLetter};

use super::file::Compression;
use super::{Description, Reading, event_of_line};

/// The results of reading a sample. Each item holds one event or one dead letter.
pub type Readings<'a> = Box<dyn Iterator<Item = Result<Reading>> + 'a>;

/// A file, or standard input.
pub struct Sample {
    pub name: String,
    input: BufReader<File>,
    /// The input is a pipe or a terminal, and so can be read only once.
    is_stream: bool,
}

impl Sample {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let path = path.filter(|path| *path != Path::new("-"));
        let name = path.map_or("standard input".to_owned(), |path| path.display().to_string());
        let file = path.map_or_else(|| Ok(io::stdin().as_fd().try_clone_to_owned()?.into()), File::open);
        let file = file.with_context(|| format!("cannot read {name}"))?;
        let is_stream = path.is_none() || !file.metadata()?.is_file();
        Ok(Self { name, input: BufReader::new(file), is_stream })
    }

    /// The next line with its newline, or the next 64 KiB of a longer line. `None` at the end of the sample.
    pub fn next_piece(&mut self) -> Result<Option<Vec<u8>>> {
        let mut piece = Vec::new();
        let count = self.input.by_ref().take(64 << 10).read_until(b'\n', &mut piece);
        Ok((count.with_context(|| format!("cannot read {}", self.name))? > 0).then_some(piece))
    }

    /// The sample as a file, for a source that reads files. For a stream this is an empty temporary file, which
    /// [`Self::copy_more`] fills.
    pub(super) fn as_file(&self) -> io::Result<File> {
        if self.is_stream { tempfile::tempfile() } else { self.input.get_ref().try_clone() }
    }

    /// Appends the bytes that a stream has ready to its copy, or the whole stream if it is compressed. False at the
    /// end.
    pub(super) fn copy_more(&mut self, mut copy: &File) -> io::Result<bool> {
        if !self.is_stream {
            return Ok(false);
        }
        let at_hand = self.input.fill_buf()?;
        let is_compressed = copy.seek(SeekFrom::End(0))? == 0 && Compression::of(at_hand).is_some();
        let most = if is_compressed { u64::MAX } else { at_hand.len() as u64 };
        Ok(io::copy(&mut self.input.by_ref().take(most), &mut copy)? > 0 && !is_compressed)
    }

    /// Makes an event of each line, for a source whose real events are not lines. `label` sets the source's headers.
    pub fn lines<'a>(mut self, source: Description, label: impl Fn(&mut Batch) + 'a) -> Readings<'a> {
        let mut offset = 0;
        let mut next = move || -> Result<Option<Reading>> {
            let (mut line, start) = (Vec::new(), offset);
            while let Some(piece) = self.next_piece()? {
                offset += piece.len() as u64;
                // There is room for a byte-order mark and a CRLF.
                if line.len() < source.max_event_bytes + 5 {
                    line.extend_from_slice(piece.strip_suffix(b"\n").unwrap_or(&piece));
                }
                if piece.ends_with(b"\n") {
                    break;
                }
            }
            let body = &line[event_of_line(&line, start)];
            let mut batch = Batch::from_stream(self.name.clone(), [body].into_iter().collect(), &[start]);
            label(&mut batch);
            Ok((offset > start).then(|| match body.len() > source.max_event_bytes {
                true => refusal(batch.refuse(0, &source.name, "it is longer than maxEventSize".to_owned())),
                false => Reading::Events(batch, Vec::new()),
            }))
        };
        Box::new(std::iter::from_fn(move || next().transpose()))
    }
}

/// Calls `next` until it returns `None`, and yields each event and dead letter of its batches separately.
pub(super) fn one_by_one<'a>(mut next: impl FnMut() -> Result<Option<(Batch, Vec<DeadLetter>)>> + 'a) -> Readings<'a> {
    let split = |read: Result<(Batch, Vec<DeadLetter>)>| match read {
        Ok((batch, letters)) => singly(&batch, letters).map(Ok).collect(),
        Err(error) => vec![Err(error)],
    };
    Box::new(std::iter::from_fn(move || next().transpose()).flat_map(split))
}

/// A reading for each event and each dead letter, in the order of their offsets.
pub(super) fn singly(batch: &Batch, letters: Vec<DeadLetter>) -> impl Iterator<Item = Reading> + use<> {
    let event = |index: usize| Reading::Events(batch.select(&[index as u32]), Vec::new());
    let events = batch.origins().iter().enumerate().map(|(index, origin)| (origin.offset, event(index)));
    let mut readings = Vec::from_iter(events.chain(letters.into_iter().map(|it| (it.offset, refusal(it)))));
    readings.sort_by_key(|(offset, _)| *offset);
    readings.into_iter().map(|(_, reading)| reading)
}

fn refusal(letter: DeadLetter) -> Reading {
    Reading::Events(Batch::default(), vec![letter])
}
