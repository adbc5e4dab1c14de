//! Reads a log's segments in order. It reports damage, gaps and missing segments, and reads on past them.

use std::ops::Range;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use weir_core::event::Batch;
use weir_core::fault::Fatal;

use super::contents::{Contents, Next};
use super::folder::{Folder, Position};
use super::lineages::Lineages;
use super::record::FORMAT;
use super::segment::{Piece, Segment};
use crate::store::{Access, Local, Location, Store};

pub struct Reader {
    pub position: Position,
    folder: Folder,
    lineages: Lineages,
    segment: Option<Segment>,
}

pub enum Step {
    Events(Batch),
    /// These bytes of the current segment are not valid records.
    Damage(Range<u64>),
    /// This many events are missing from the sequence.
    Gap(u64),
    /// Something has deleted this segment.
    Missing(Location),
    End,
}

impl Reader {
    pub fn new(folder: &Folder, position: Position) -> Self {
        Self { position, folder: folder.clone(), lineages: Lineages::of(folder), segment: None }
    }

    pub fn step(&mut self, contents: &Mutex<Contents>) -> Result<Step> {
        loop {
            let Position { segment: number, offset, event } = self.position;
            let Some(segment) = self.segment.as_mut().filter(|segment| offset < segment.length) else {
                match self.move_on(contents)? {
                    Some(step) => return Ok(step),
                    None => continue,
                }
            };
            let path = || self.folder.closed(number);
            let (piece, next) = segment.read(offset).with_context(|| format!("cannot read {}", path()))?;
            match piece {
                Piece::FirstLine { format: FORMAT } => self.position.offset = next,
                Piece::FirstLine { format } => bail!(Fatal(format!(
                    "{} has format {format}, which this release does not know (help: run a newer Weir)",
                    path()
                ))),
                Piece::Damage => {
                    self.position.offset = next;
                    return Ok(Step::Damage(offset..next));
                }
                Piece::Events { first, .. } if first > event => {
                    self.position.event = first;
                    return Ok(Step::Gap(first - event));
                }
                Piece::Events { first, mut batch, tag } => {
                    (self.position.offset, self.position.event) = (next, first.saturating_add(batch.len() as u64));
                    self.lineages.restore(&tag, &mut batch);
                    if !batch.is_empty() {
                        return Ok(Step::Events(batch));
                    }
                }
            }
        }
    }

    /// Looks for more data than the open segment is known to hold. Returns `None` if the caller should try to read
    /// again.
    fn move_on(&mut self, contents: &Mutex<Contents>) -> Result<Option<Step>> {
        self.segment = None;
        let Some(Next { number, segment, is_finished }) = contents.lock().next(self.position.segment)? else {
            return Ok(Some(Step::End));
        };
        if number > self.position.segment {
            self.position = Position { segment: number, offset: 0, ..self.position };
        }
        let past = Position { segment: number + 1, offset: 0, ..self.position };
        match segment {
            Some(segment) if self.position.offset < segment.length => self.segment = Some(segment),
            Some(_) if is_finished => self.position = past,
            Some(_) => return Ok(Some(Step::End)),
            None => {
                self.position = past;
                return Ok(Some(Step::Missing(self.folder.closed(number))));
            }
        }
        Ok(None)
    }

    /// Copies the damaged bytes that the last step found to a file that outlasts their segment.
    pub fn set_aside(&mut self, damage: Range<u64>) -> Result<Location> {
        let kept = self.folder.damaged(self.position.segment, damage.start);
        Local.make_folder(&kept.parent(), Access::Owner)?;
        let copy = |segment: &mut Segment| {
            let mut file = std::fs::File::create(kept.path())?;
            segment.copy(damage, &mut file)?;
            file.sync_all()
        };
        self.segment.as_mut().map(copy).transpose().with_context(|| format!("cannot keep damaged bytes in {kept}"))?;
        Ok(kept)
    }
}
