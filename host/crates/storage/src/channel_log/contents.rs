//! Finds which segments a channel has, where they are, and how much of each is committed. This module only reads.
//!
//! A published segment is committed in full. The committed length of any other segment is in the upstream ledger, and
//! the channel's folder has a link to that ledger and a backup of it. A source's log has no ledger: its appender says
//! how much of the last segment is synced.
//!
//! Segments are named by the clock. So a new segment comes after every position that was ever given out, even if the
//! folder has since been emptied or restored from an older copy.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::folder::{Folder, Position, closed_segment};
use super::segment::Segment;
use crate::ledger::{Ledger, Snapshot};
use crate::store::Location;

#[derive(Clone, PartialEq)]
pub struct Whereabouts {
    /// The paths at which the segment may be, oldest first.
    pub places: Vec<Location>,
    /// The committed length, or `None` once the segment is closed.
    pub committed: Option<u64>,
}

pub struct Contents {
    pub folder: Folder,
    /// The delivered position: the downstream flow has committed every event before it.
    pub taken: Position,
    pub published: BTreeSet<u64>,
    /// The unpublished segments, by the id of their ledger.
    pub unpublished: BTreeMap<String, BTreeMap<u64, Whereabouts>>,
    /// The segment that a source is appending to, and how much of it is synced.
    appending: Option<(u64, u64)>,
    /// The last segment that existed when the folder was opened. Nothing appends to that segment.
    inherited: Option<u64>,
    /// The highest segment that a reader has reached, even if the reader found it missing.
    visited: Option<u64>,
    /// The cached result of [`Self::end`].
    end: Option<u64>,
    is_listed: bool,
}

pub struct Next {
    pub number: u64,
    /// `None` if something has deleted the segment.
    pub segment: Option<Segment>,
    /// The segment will not grow.
    pub is_finished: bool,
}

impl Contents {
    pub fn read(folder: &Folder) -> Result<Self> {
        let mut contents = Self {
            folder: folder.clone(),
            taken: Position { segment: 0, offset: 0, event: 0 },
            published: BTreeSet::new(),
            unpublished: BTreeMap::new(),
            appending: None,
            inherited: None,
            visited: None,
            end: None,
            is_listed: false,
        };
        contents.read_ledgers()?;
        contents.inherited = contents.last();
        let listing = folder.list()?;
        contents.taken = match listing.taken {
            Some(taken) => taken,
            None => {
                let segment = contents.first_from(0).into_iter().chain(listing.open).min().unwrap_or_else(now);
                Position { segment, offset: 0, event: contents.first_event_from(0)?.unwrap_or(segment) }
            }
        };
        Ok(contents)
    }

    /// How many events wait in a folder.
    pub fn size_of(folder: &Folder) -> Result<u64> {
        let mut contents = Self::read(folder)?;
        Ok(contents.end()? - contents.taken.event)
    }

    /// True also for a folder that cannot be read, since it may well have events.
    pub fn has_events(folder: &Folder) -> bool {
        folder.path().exists() && !matches!(Self::size_of(folder), Ok(0))
    }

    /// Records what a source's appender has just synced. `end` is the number of the appender's next event.
    pub(crate) fn note_appended(&mut self, segment: u64, length: u64, end: u64) {
        self.published.insert(segment);
        (self.appending, self.end) = (Some((segment, length)), Some(end));
    }

    pub(crate) fn note_end_of_appending(&mut self) {
        (self.appending, self.end, self.is_listed) = (None, None, false);
    }

    /// Records what an upstream ledger has just committed.
    pub fn note(&mut self, ledger: &Snapshot) {
        let whereabouts = |segment| {
            let (places, committed) = ledger.whereabouts(&self.folder.closed(segment));
            (segment, Whereabouts { places, committed })
        };
        let segments = ledger.unpublished_in(&self.folder.0).filter_map(closed_segment).map(whereabouts).collect();
        self.unpublished.insert(ledger.ledger_id().to_owned(), segments);
        (self.end, self.is_listed) = (None, false);
    }

    pub fn read_ledgers(&mut self) -> Result<()> {
        for id in self.folder.list()?.ledgers {
            let ledger = Ledger::local(self.folder.linked_ledger(&id)?);
            ledger.read_or_backup(&self.folder.0, &id)?.inspect(|snapshot| self.note(snapshot));
        }
        self.list()
    }

    /// Lists the published segments. Call this after reading a ledger, because a segment leaves the ledger only after
    /// it is published.
    pub fn list(&mut self) -> Result<()> {
        let mut published = self.folder.list()?.closed;
        // An appender makes its next segment ahead of time.
        published.retain(|&segment| self.appending.is_none_or(|(current, _)| segment <= current));
        self.end = self.end.filter(|_| published.last() == self.published.last());
        (self.published, self.is_listed) = (published, true);
        Ok(())
    }

    fn last(&self) -> Option<u64> {
        let unpublished = self.unpublished.values().filter_map(|segments| segments.keys().next_back());
        unpublished.chain(self.published.last()).max().copied()
    }

    fn first_from(&self, number: u64) -> Option<u64> {
        let unpublished = self.unpublished.values().filter_map(|segments| Some(segments.range(number..).next()?.0));
        unpublished.chain(self.published.range(number..).next()).min().copied()
    }

    pub(crate) fn whereabouts(&self, segment: u64) -> Whereabouts {
        let unpublished = self.unpublished.values().find_map(|segments| segments.get(&segment)).cloned();
        let committed = self.appending.filter(|(current, _)| *current == segment).map(|(_, length)| length);
        unpublished.unwrap_or_else(|| Whereabouts { places: vec![self.folder.closed(segment)], committed })
    }

    /// The first segment with this number or a higher one.
    pub fn next(&mut self, from: u64) -> Result<Option<Next>> {
        if !self.is_listed {
            self.list()?;
        }
        let Some(number) = self.first_from(from) else { return Ok(None) };
        self.visited = self.visited.max(Some(number));
        let mut looked = None;
        loop {
            let whereabouts = self.whereabouts(number);
            let segment = open(&whereabouts, number)?;
            // Recovery commits a path before it moves a file there. So a segment is gone if it is at none of its paths,
            // and the ledger still has the same paths afterwards.
            if segment.is_some() || looked.as_ref() == Some(&whereabouts) {
                let is_finished =
                    whereabouts.committed.is_none() || Some(number) < self.last() || Some(number) <= self.inherited;
                return Ok(Some(Next { number, segment, is_finished }));
            }
            looked = Some(whereabouts);
            self.read_ledgers()?;
        }
    }

    /// The number after that of the last committed event. It is never below the delivered position.
    pub fn end(&mut self) -> Result<u64> {
        if !self.is_listed {
            self.list()?;
        }
        if self.end.is_none() {
            let mut end = None;
            for number in self.segments_from(self.taken.segment).into_iter().rev() {
                end = self.look_into(number, Segment::end)?;
                if end.is_some() {
                    break;
                }
            }
            self.end = Some(end.unwrap_or(0));
        }
        Ok(self.end.unwrap_or(0).max(self.taken.event))
    }

    /// The name for a new segment.
    pub fn unused_number(&mut self) -> Result<u64> {
        self.list()?;
        let begun = (self.taken.offset > 0).then_some(self.taken.segment);
        let after_used = self.last().max(self.visited).max(begun).map_or(0, |used| used + 1);
        Ok(now().max(after_used).max(self.taken.segment))
    }

    /// Where to go on reading, given the position that the downstream flow's ledger has saved.
    ///
    /// That ledger may be newer than this folder, and name a position that the folder lacks. Then only the segments
    /// that are known to be older than the position are skipped.
    pub fn resume_from(&mut self, saved: Position) -> Result<Position> {
        // The folder's own position is ahead if the folder is new, or if another ledger has read it since.
        if saved <= self.taken {
            return Ok(self.taken);
        }
        let length = self.look_into(saved.segment, |segment| Ok(Some(segment.length)))?;
        let follows_one = saved.offset == 0 && self.first_from(saved.segment - 1) == Some(saved.segment - 1);
        if length.is_some_and(|length| saved.offset <= length) || follows_one {
            return Ok(saved);
        }
        // If the clock has gone back, the names of segments say nothing about which are newer.
        let Some(inherited) = self.inherited.filter(|_| saved.segment <= now()) else { return Ok(self.taken) };
        let segment = (saved.segment + u64::from(saved.offset > 0)).min(inherited + 1);
        let event = self.first_event_from(segment)?.map_or_else(|| self.end(), Ok)?.min(saved.event);
        Ok(Position { segment, offset: 0, event }.max(self.taken))
    }

    fn first_event_from(&mut self, segment: u64) -> Result<Option<u64>> {
        let segments = self.segments_from(segment);
        segments.into_iter().find_map(|number| self.look_into(number, Segment::start).transpose()).transpose()
    }

    fn segments_from(&self, number: u64) -> Vec<u64> {
        std::iter::successors(self.first_from(number), |last| self.first_from(last + 1)).collect()
    }

    /// `None` if there is no such segment.
    fn look_into(&mut self, number: u64, look: fn(&mut Segment) -> io::Result<Option<u64>>) -> Result<Option<u64>> {
        let found = self.next(number)?.filter(|next| next.number == number).and_then(|next| next.segment);
        let Some(mut segment) = found else { return Ok(None) };
        look(&mut segment).with_context(|| format!("cannot read {}", self.folder.closed(number)))
    }
}

/// The present time in nanoseconds since the epoch.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

fn open(Whereabouts { places, committed }: &Whereabouts, number: u64) -> Result<Option<Segment>> {
    for place in places {
        match File::open(place.path()).and_then(|file| Segment::new(file, number, *committed)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            opened => return opened.map(Some).with_context(|| format!("cannot read {place}")),
        }
    }
    Ok(None)
}
