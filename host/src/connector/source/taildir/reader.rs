//! Reads the generations that are ready, round robin, so that a busy log cannot starve the others.
//!
//! Each read does a bounded amount of work. The fingerprints are checked after each read, so text from a file that was
//! replaced during the read is never delivered. A compressed file is checked to its end before any of it is read.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_core::event::Batch;
use weir_core::fault::{Fault, Throttle};
use weir_storage::manifest::{Reads, Stretches};

use super::clock;
use super::files::Files;
use super::generation::Generation;
use super::keys::Taildir;
use super::lines::{Events, Found, Search, Window};
use super::readiness::{ReadScope, Readiness};
use super::record::{Cursor, Form};
use super::reread;
use super::watcher::Watcher;
use crate::connector::source::Reading;
use crate::connector::source::file::{Decompressed, Ending, Fingerprint, SPAN, Text};

/// How long NUL bytes in the middle of a text get to be filled in.
const SETTLING: Duration = Duration::from_secs(1);
/// In a quiet file, NUL bytes that have this much text after them are not waited for.
const SETTLED_BEHIND: u64 = 16 << 20;

pub struct Reader {
    plan: Arc<Taildir>,
    is_drain: bool,
    /// The numbers of the generations that are still to be read in this round.
    waiting: VecDeque<u64>,
    /// How many more lines may be read from the first waiting generation in this round.
    lines_left: u64,
    /// The generations that wait for NUL bytes to be filled in, each with the start of the wait and the end of its text
    /// then.
    pub settling: HashMap<u64, (Instant, u64)>,
    pub failure: Fault,
    /// The generation whose read raised `failure`.
    failing: Option<u64>,
    pub split_records: u64,
    split_warning: Throttle,
    /// The ranges that have been read since the last checkpoint.
    pub reads: Reads,
    pub stretches: Stretches,
}

impl Reader {
    pub fn new(plan: Arc<Taildir>, is_drain: bool) -> Self {
        Self {
            failure: Fault::new(&plan.name),
            plan,
            is_drain,
            waiting: VecDeque::new(),
            lines_left: 0,
            settling: HashMap::new(),
            failing: None,
            split_records: 0,
            split_warning: Throttle::default(),
            reads: Reads::default(),
            stretches: Stretches::default(),
        }
    }

    pub fn start_again(&mut self) {
        self.waiting.clear();
        self.settling.clear();
        (self.reads, self.stretches) = Default::default();
    }

    pub fn readiness<'a>(&'a self, files: &'a Files) -> Readiness<'a> {
        Readiness { plan: &self.plan, files, is_drain: self.is_drain, ahead: Duration::ZERO }
    }

    /// Reads the next batch. `None` if no file has a whole line to give.
    pub fn read(&mut self, watcher: &mut Watcher) -> Option<Reading> {
        if self.waiting.is_empty() {
            self.schedule(&mut watcher.files);
        }
        let reading = self.read_next(*self.waiting.front()?, watcher);
        if reading.is_none() || self.lines_left == 0 {
            self.waiting.pop_front();
            self.lines_left = self.plan.lines_per_round;
        }
        Some(reading.unwrap_or(Reading::Idle(Duration::ZERO)))
    }

    /// Plans a round, with the least recently written file first. A generation is not begun while its predecessor has
    /// text to give.
    fn schedule(&mut self, files: &mut Files) {
        for (number, (_, end)) in self.settling.extract_if(|_, (since, _)| clock::since(*since) >= SETTLING) {
            files.get_mut(number).into_iter().for_each(|it| (it.settled_to, it.search) = (end, Search::default()));
        }
        let (readiness, mut ready, mut held_back) = (self.readiness(files), Vec::new(), HashSet::new());
        for (number, generation) in files.active().filter(|(_, it)| it.unread() > 0 && !it.needs_check) {
            let is_ready = readiness.of(generation).is_some();
            let may_go_on = readiness.may_go_on(generation) && generation.decompressed.1 != Some(Ending::Cut);
            held_back.extend(generation.successor.filter(|_| is_ready || may_go_on || generation.search.is_unsettled));
            ready.extend(is_ready.then_some((number, generation)));
        }
        ready.retain(|(number, generation)| generation.record.offset() > 0 || !held_back.contains(number));
        ready.sort_by_key(|(_, generation)| (generation.record.stat.modified, &generation.record.path));
        // A decoder can take much memory, so one compressed file is read at a time.
        let compressed = ready.iter().filter(|(_, generation)| generation.record.form != Form::Plain);
        let chosen = compressed.min_by_key(|(_, generation)| generation.open_text().is_none()).map(|(it, _)| *it);
        ready.retain(|(number, generation)| generation.record.form == Form::Plain || Some(*number) == chosen);
        self.waiting = ready.into_iter().map(|(number, _)| number).collect();
        self.lines_left = self.plan.lines_per_round;
    }

    fn read_next(&mut self, number: u64, watcher: &mut Watcher) -> Option<Reading> {
        let files = &mut watcher.files;
        let scope = self.readiness(files).of(files.get(number)?)?;
        let (start, splits) = (files.get(number)?.record.offset(), self.split_records);
        let found = self.read_verified(files, number, scope);
        let involved = [Some(number), scope.rest_in];
        involved.into_iter().flatten().for_each(|it| files.get_mut(it).into_iter().for_each(Generation::release));
        let generation = files.get_mut(number)?;
        let path = &generation.record.path;
        if self.split_records > splits && self.split_warning.is_due() {
            tracing::warn!(
                "{}: a long record of {path:?} is sent as several events \
                 (help: check the multiline pattern, or raise multiline.maxLines or maxEventSize)",
                self.plan.name
            );
        }
        let events = match found {
            Ok(events) => events,
            Err(error) => {
                if error.kind() != io::ErrorKind::NotFound {
                    self.failure.raise(format!("cannot read {path:?} at offset {start}: {error}"));
                    self.failing = Some(number);
                }
                // The next scan finds out what has happened to the file.
                involved
                    .into_iter()
                    .flatten()
                    .for_each(|it| files.get_mut(it).into_iter().for_each(|it| it.needs_check = true));
                watcher.make_next_scan_full();
                return None;
            }
        };
        if self.failing.take_if(|failing| *failing == number).is_some() {
            self.failure.clear();
        }
        let events = events?;
        self.lines_left = self.lines_left.saturating_sub(events.offsets.len() as u64);
        if events.offsets.is_empty() {
            watcher.ask_for_checkpoint();
            return None;
        }
        let (batch, letters) = self.plan.make_batch(events, path, &generation.record.name, generation.group?);
        Some(Reading::Events(batch, letters))
    }

    /// Reads events and moves the cursor. Fails with `NotFound`, and moves nothing, if a file was replaced during the
    /// read.
    fn read_verified(&mut self, files: &mut Files, number: u64, scope: ReadScope) -> io::Result<Option<Events>> {
        let changed = || io::Error::from(io::ErrorKind::NotFound);
        let first = files.get_mut(number).ok_or_else(changed)?;
        let (cursor, search, may_go_on) = (first.record.cursor, first.search, first.record.was_truncated);
        let (start, joint) = (cursor.fingerprint.offset, first.record.length());
        let mut end = self.prepare(first, search.to, scope)?;
        if let Some(rest) = scope.rest_in.filter(|_| end == joint) {
            end += self.prepare(files.get_mut(rest).ok_or_else(changed)?, search.to.saturating_sub(joint), scope)?;
        }
        let first = files.get_mut(number).ok_or_else(changed)?;
        if start >= end || (search.to >= end && !scope.is_over) {
            return Ok(self.end_if_damaged(first).then(Events::default));
        }

        let (first, rest) = (files.get(number).ok_or_else(changed)?, scope.rest_in.and_then(|it| files.get(it)));
        let (head, tail) = (first.open_text().ok_or_else(changed)?, rest.and_then(Generation::open_text));
        let spliced = tail.map(|tail| Spliced { head, joint, tail });
        let text: &dyn Text = if let Some(spliced) = &spliced { spliced } else { head };
        let is_all = end >= joint + rest.map_or(0, |rest| rest.record.length());
        let window = Window {
            start,
            cut: cursor.cut,
            search,
            settled_to: settled_to(first),
            is_over: scope.is_over && is_all,
            is_final: scope.is_final && is_all,
            max_lines: if rest.is_some() { 1 } else { self.lines_left.min(Batch::MAX_EVENTS as u64) as usize },
            ..Window::of(text, end, self.plan.max_event_bytes)?
        };
        let found = self.plan.format.read(&window, &mut self.split_records)?;
        let next = if let Found::Events(events) = &found { events.next } else { start };
        let in_rest = tail.zip(scope.rest_in).filter(|_| next > joint);
        let fingerprint = Fingerprint::at(head, if in_rest.is_some() { joint } else { next })?.ok_or_else(changed)?;
        let in_rest = in_rest
            .map(|(tail, rest)| Ok::<_, io::Error>((rest, Fingerprint::at(tail, next - joint)?.ok_or_else(changed)?)));
        let (in_rest, successor) = (in_rest.transpose()?, first.successor);
        let csv_header =
            if first.csv_header.is_some() { first.csv_header.clone() } else { self.plan.find_csv_header(head)? };
        for involved in [Some(number), scope.rest_in].into_iter().flatten() {
            files.get_mut(involved).ok_or_else(changed)?.verify()?.then_some(()).ok_or_else(changed)?;
        }

        let events = match found {
            Found::Events(events) => Events { csv_header, ..events },
            Found::Nothing(search) => {
                files.get_mut(number).ok_or_else(changed)?.search = search;
                self.settling.extend(search.is_unsettled.then(|| (number, (clock::now(), end))));
                return Ok(None);
            }
        };
        // The first line may still be unfinished while only blank lines have been read.
        if !events.bodies.bytes().trim_ascii().is_empty() {
            files.get_mut(number).ok_or_else(changed)?.csv_header.clone_from(&events.csv_header);
        }
        // After a hole, the next generation starts with the rest of the line.
        let cut = events.cut | u8::from(events.is_hole && in_rest.is_some());
        self.advance(files, number, Cursor { fingerprint, cut: if in_rest.is_some() { 0 } else { cut } });
        let (last, successor) = match in_rest {
            Some((rest, fingerprint)) => {
                self.advance(files, rest, Cursor { fingerprint, cut });
                (files.get(rest), files.get(rest).and_then(|rest| rest.successor))
            }
            None => (files.get(number), successor),
        };
        if let Some(first) = files.get(number) {
            let stretch = reread::stretch(first, cursor, in_rest.and(last), events.offsets.len());
            self.stretches.add(number.to_string(), stretch);
        }
        if cut != 0 && (may_go_on || self.plan.format.is_container) && last.is_some_and(|it| it.unread() == 0) {
            let next = successor.and_then(|it| files.get_mut(it)).filter(|next| next.record.offset() == 0);
            next.into_iter().for_each(|next| (next.record.cursor.cut, next.committed.cut) = (cut, cut));
        }
        Ok(Some(events))
    }

    fn advance(&mut self, files: &mut Files, number: u64, cursor: Cursor) {
        let Some(generation) = files.get_mut(number) else { return };
        self.reads.read(&generation.stream(number), generation.record.offset()..cursor.fingerprint.offset);
        generation.seek(cursor);
    }

    /// Opens the file, and returns the offset up to which this read may go. A compressed file is checked or
    /// decompressed one step further.
    fn prepare(&self, generation: &mut Generation, searched: u64, scope: ReadScope) -> io::Result<u64> {
        let (start, known, stat) = (generation.record.offset(), generation.record.length(), generation.record.stat);
        let text = generation.text()?;
        let Some(compressed) = text.compressed() else {
            let has_grown = scope.is_over && text.file().metadata()?.len() != stat.size;
            return if has_grown { Err(io::ErrorKind::NotFound.into()) } else { Ok(generation.end()) };
        };
        match compressed.check()? {
            None => return Ok(start),
            damage @ Some(Ending::Damaged(_)) => {
                generation.decompressed = (start, damage);
                return Ok(start);
            }
            Some(Ending::Whole | Ending::Cut) => {}
        }
        let (reached, ending) = decompress(&self.plan, compressed, start, searched)?;
        let is_whole = ending == Some(Ending::Whole);
        // Only the copy of a truncated log may lack what Weir has seen.
        let is_too_short = is_whole && reached < known && !generation.record.was_truncated;
        if is_too_short || (reached >= start && !generation.verify()?) {
            generation.ruled_out.push(stat.id());
            return Err(io::ErrorKind::NotFound.into());
        }
        if is_whole {
            (generation.record.form, generation.loss.original_length) =
                (Form::Measured, generation.loss.original_length.max(known));
        }
        if generation.record.form == Form::Compressed || is_whole {
            generation.record.set_extent(stat, if is_whole { reached } else { reached.max(known) });
        }
        generation.decompressed = (reached, ending);
        Ok(reached.min(generation.end()))
    }

    /// Gives up the rest of a compressed file that is damaged, or has stayed cut short. Returns whether it did so.
    fn end_if_damaged(&self, generation: &mut Generation) -> bool {
        let cause = match &generation.decompressed {
            _ if generation.record.form != Form::Compressed => return false,
            (_, Some(Ending::Damaged(cause))) => format!("the compressed file is damaged: {cause}"),
            (_, Some(Ending::Cut)) if generation.quiet_for() >= self.plan.idle_timeout => {
                "the compressed file is cut short".to_owned()
            }
            (reached, Some(Ending::Cut)) => {
                generation.search = Search::up_to(generation.record.offset(), *reached);
                return false;
            }
            _ => return false,
        };
        (generation.loss.original_length, generation.loss.unseen_end) = (generation.record.length(), Some(cause));
        generation.record.form = Form::Measured;
        generation.record.set_extent(generation.record.stat, generation.record.offset());
        true
    }
}

/// Decompresses one step towards the text after `start`, and after the offset that a search has reached. Returns the
/// new extent of the text.
pub fn decompress(plan: &Taildir, text: &Decompressed, start: u64, searched: u64) -> io::Result<(u64, Option<Ending>)> {
    const AHEAD: u64 = 2 * Batch::TARGET_BYTES as u64;
    let longest_event = 2 * plan.max_event_bytes as u64 + 2 * AHEAD;
    text.advance(start.saturating_sub(SPAN), start.max(searched) + AHEAD, longest_event)?;
    Ok(text.extent())
}

/// Two generations' texts as one, for a line that a rotation has cut. `tail` begins at the offset `joint`.
pub struct Spliced<'a> {
    pub head: &'a dyn Text,
    pub joint: u64,
    pub tail: &'a dyn Text,
}

impl Text for Spliced<'_> {
    fn bytes_at(&self, start: u64, length: u64) -> io::Result<Vec<u8>> {
        let in_head = self.joint.saturating_sub(start).min(length);
        let mut bytes = if in_head > 0 { self.head.bytes_at(start, in_head)? } else { Vec::new() };
        if bytes.len() as u64 == in_head && in_head < length {
            bytes.append(&mut self.tail.bytes_at(start.saturating_sub(self.joint), length - in_head)?);
        }
        Ok(bytes)
    }

    fn skip_hole(&self, start: u64) -> u64 {
        start.checked_sub(self.joint).map_or(start, |start| self.tail.skip_hole(start).saturating_add(self.joint))
    }
}

/// The offset up to which NUL bytes will not be filled in any more.
fn settled_to(generation: &Generation) -> u64 {
    match generation.record.form {
        // The text has had this end for the whole wait already.
        Form::Plain if clock::since(generation.changed) >= SETTLING => generation.settled_to.max(generation.end()),
        // The file's own time is not enough, because a file server's clock may be behind.
        Form::Plain if generation.quiet_for() >= SETTLING => {
            generation.settled_to.max(generation.end().saturating_sub(SETTLED_BEHIND))
        }
        Form::Plain => generation.settled_to,
        _ => u64::MAX,
    }
}
