//! Reads the files in turn, so that a busy one cannot starve the rest.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::sync::Arc;

use super::fingerprint::Mark;
use super::followed::{Followed, Presence};
use super::keys::Taildir;
use super::lines::{Found, Window};
use super::listing::Time;
use super::reconcile::Files;
use super::watcher::Watcher;
use crate::accounts::Reads;
use crate::event::Batch;
use crate::fault::{Fault, Throttle};
use crate::source::Reading;

pub struct Turns {
    plan: Arc<Taildir>,
    waiting: VecDeque<u64>,
    /// How many more lines the first in the queue may give.
    lines_left: u64,
    pub failure: Fault,
    failing_file: Option<u64>,
    /// Where lines are joined: the generations whose writer has gone on to a later one.
    superseded: HashSet<u64>,
    pub split_records: u64,
    split_warning: Throttle,
    pub reads: Reads,
}

impl Turns {
    pub fn new(plan: Arc<Taildir>) -> Self {
        Self {
            failure: Fault::new(&plan.name),
            plan,
            waiting: VecDeque::new(),
            lines_left: 0,
            failing_file: None,
            superseded: HashSet::new(),
            split_records: 0,
            split_warning: Throttle::default(),
            reads: Reads::default(),
        }
    }

    pub fn start_again(&mut self) {
        self.waiting.clear();
        self.reads = Reads::default();
    }

    /// `None` when no file has a whole line to give.
    pub fn read(&mut self, watcher: &mut Watcher) -> Option<Reading> {
        loop {
            if self.waiting.is_empty() {
                self.deal(watcher);
            }
            let reading = self.take_turn(*self.waiting.front()?, watcher);
            if reading.is_none() || self.lines_left == 0 {
                self.waiting.pop_front();
                self.lines_left = self.plan.lines_per_turn;
            }
            if reading.is_some() {
                return reading;
            }
        }
    }

    /// Least recently written first, and of each log only the oldest generation that has something to read.
    fn deal(&mut self, watcher: &Watcher) {
        if self.plan.joining.is_some() {
            self.superseded = superseded(&watcher.files);
        }
        let mut ready: Vec<_> =
            watcher.files.all.iter().filter(|(number, file)| self.is_ready(**number, file)).collect();
        ready.sort_by_key(|(_, file)| age(file));
        let mut names = HashSet::new();
        ready.retain(|(_, file)| names.insert(&file.record.name));
        ready.sort_by_key(|(_, file)| (file.record.stat.modified, &file.record.path));
        self.waiting = ready.into_iter().map(|(&number, _)| number).collect();
        self.lines_left = self.plan.lines_per_turn;
    }

    fn is_ready(&self, number: u64, file: &Followed) -> bool {
        let is_over = || {
            file.end() == file.record.stat.size
                && self.is_record_over(number, file)
                && (file.unfinished.can_time_out || file.is_quiet(self.plan.idle_timeout))
        };
        file.unread() > 0
            && !file.is_suspect
            && file.presence != Presence::Gone
            && (file.searched < file.end() || is_over())
    }

    fn is_record_over(&self, number: u64, file: &Followed) -> bool {
        self.plan.joining.as_ref().is_none_or(|joining| {
            // Only a drain goes by the file's own time. An agent that has just started gives the writer all of it anew.
            let is_quiet = match file.limit {
                Some(_) => file.is_quiet(joining.timeout),
                None => file.changed.elapsed() >= joining.timeout,
            };
            is_quiet || self.superseded.contains(&number)
        })
    }

    fn take_turn(&mut self, number: u64, watcher: &mut Watcher) -> Option<Reading> {
        let file = watcher.files.all.get_mut(&number).filter(|file| self.is_ready(number, file))?;
        let (start, stream) = (file.record.cursor.offset, file.record.path.to_string_lossy().into_owned());
        let splits = self.split_records;
        let found = self.read_verified(file);
        if self.split_records > splits && self.split_warning.is_due() {
            tracing::warn!(
                "{}: a long record of {stream:?} is sent as several events \
                 (help: check the multiline pattern, or raise multiline.maxLines or maxEventSize)",
                self.plan.name
            );
        }
        file.close_if_scarce();
        let (bodies, offsets, refusal) = match found {
            Ok(Some(Found::Nothing)) => return None,
            Ok(Some(Found::Lines { bodies, offsets })) => (bodies, offsets, None),
            Ok(Some(Found::Refused { body, reason })) => ([body].into_iter().collect(), vec![start], Some(reason)),
            Ok(None) | Err(_) => {
                if let Some(error) = found.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
                    self.failure.raise(format!("cannot read {stream:?} at offset {start}: {error}"));
                    self.failing_file = Some(number);
                }
                // The next scan finds out what has happened to the file.
                file.is_suspect = true;
                watcher.make_next_scan_full();
                return None;
            }
        };
        if self.failing_file.take_if(|failing| *failing == number).is_some() {
            self.failure.clear();
        }
        self.reads.read(&file.stream(number), offsets.first().map_or(start, |&first| first)..file.record.cursor.offset);
        let mut batch = Batch::from_stream(stream, bodies, &offsets);
        self.plan.set_headers(&mut batch, file.group?, &file.record.name.to_string_lossy());
        self.lines_left -= batch.len() as u64;
        Some(match refusal {
            Some(reason) => Reading::Events(Batch::default(), vec![batch.refuse(0, &self.plan.name, reason)]),
            None => Reading::Events(batch, Vec::new()),
        })
    }

    /// `None` if the file changed under the read, which then counts for nothing.
    fn read_verified(&mut self, file: &mut Followed) -> io::Result<Option<Found>> {
        let (start, searched, end) = (file.record.cursor.offset, file.searched, file.end());
        let (is_over, mut unfinished) = (searched >= end, file.unfinished);
        let is_final = is_over && !unfinished.can_time_out;
        let handle = file.file()?;
        if is_over && handle.metadata()?.len() != end {
            return Ok(None);
        }
        let (max_lines, max_line_bytes) =
            (self.lines_left.min(Batch::MAX_EVENTS as u64) as usize, self.plan.max_event_bytes);
        let window = Window { file: handle, start, searched, end, is_final, max_lines, max_line_bytes };
        let (found, next) = match &self.plan.joining {
            Some(joining) => joining.read(&window, is_over, &mut unfinished, &mut self.split_records)?,
            None => window.read()?,
        };
        let (Some(cursor), true) = (Mark::at(handle, next)?, file.verify()?) else { return Ok(None) };
        match found {
            Found::Nothing => (file.searched, file.unfinished) = (end, unfinished),
            _ => file.seek(cursor),
        }
        Ok(Some(found))
    }
}

/// Orders the generations of a log, oldest first.
fn age(file: &Followed) -> (bool, Time) {
    (file.is_current(), file.record.since)
}

fn superseded(files: &Files) -> HashSet<u64> {
    let mut latest = HashMap::new();
    for file in files.all.values().filter(|file| file.record.stat.size > 0) {
        latest.entry(&file.record.name).and_modify(|it| *it = age(file).max(*it)).or_insert(age(file));
    }
    let is_superseded = |file: &Followed| latest.get(&file.record.name).is_some_and(|&latest| age(file) < latest);
    files.all.iter().filter(|(_, file)| is_superseded(file)).map(|(&number, _)| number).collect()
}
