//! The running source: how it starts, how it rewinds, and what it gives to a checkpoint.
//!
//! A rewind moves each cursor back to the last commit, and keeps what scans have learnt about the files.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use weir_core::metrics::{Lag, LagUnit};
use weir_storage::ledger::{Partitions, Update, Urgency};
use weir_storage::manifest::{Reads, Stretches};
use weir_storage::store::lock;

use super::files::Files;
use super::generation::{Generation, Recorded};
use super::keys::Taildir;
use super::position_file::PositionFile;
use super::prefix::start_of_line;
use super::reader::Reader;
use super::readiness::{DELETED_GRACE, Readiness};
use super::reconcile::ScanKind;
use super::record::Form;
use super::saved::{PARTITION, Saved, Saver};
use super::watcher::Watcher;
use super::{clock, signature, takeover};
use crate::connector::source::{Purpose, Reading, Source, SourcePlan, Start, Unsynced, sample};

/// A checkpoint reports at most this many unread new logs as streams. The others are reported when they are first read.
const MOST_NEW_STREAMS: usize = 1024;
/// An unfinished line is shown once its file has been quiet for this long. A buffered writer pauses for less time.
const NOTABLE_WAIT: Duration = Duration::from_secs(1);
const MOST_SHOWN: usize = 10;

/// What the checkpoint under way records.
struct Pending {
    changed: Vec<(u64, Recorded)>,
    position_file: Option<Vec<u8>>,
}

pub struct Tail {
    plan: Arc<Taildir>,
    purpose: Purpose,
    _lock: Option<File>,
    is_started: bool,
    is_ending: bool,
    watcher: Watcher,
    reader: Reader,
    saver: Saver,
    position_file: PositionFile,
    pending: Option<Pending>,
    /// The number and the end of each generation that had unread text at the last call of `note_end`.
    noted_ends: Vec<(u64, u64)>,
}

impl Tail {
    pub fn open(plan: Taildir, purpose: Purpose) -> anyhow::Result<Self> {
        let what = format!("the position file {:?}", plan.position_file);
        let help = "stop that agent, or give this source a positionFile of its own";
        let lock = (purpose != Purpose::Sample).then(|| lock::take(&plan.own_folder(), &what, help)).transpose()?;
        let plan = Arc::new(plan);
        Ok(Self {
            watcher: Watcher::new(plan.clone()),
            reader: Reader::new(plan.clone(), purpose != Purpose::Follow),
            saver: Saver::default(),
            position_file: PositionFile::new(&plan),
            plan,
            purpose,
            _lock: lock,
            is_started: false,
            is_ending: false,
            pending: None,
            noted_ends: Vec::new(),
        })
    }

    /// Loads the generations, and runs the first scan. If the ledger `is_restored` from a backup, the position file may
    /// be as old as the backup, and so moves cursors only forward.
    fn start(&mut self, saved: Option<Saved>, is_restored: bool) -> anyhow::Result<()> {
        let Self { plan, watcher, .. } = self;
        let found = match self.purpose {
            Purpose::Sample => takeover::Found::default(),
            _ => takeover::inspect(plan, saved.as_ref().map(|saved| &saved.position_files[..]))?,
        };
        let scan_kind = match &saved {
            Some(saved) if found.entries.is_none() || is_restored => ScanKind::Restart(saved.scanned_at),
            _ => ScanKind::First,
        };
        let Saved { files, next_number, .. } = saved.unwrap_or_default();
        let generations = files.into_iter().filter_map(|(number, record)| {
            let group = plan.group_of(&record.as_ref()?.name);
            Some((number, Generation::from_ledger(record?, group)))
        });
        (watcher.files, watcher.awaited) = (Files::new(generations, next_number), None);
        let is_matching = |it: &Generation| it.is_followed() && !it.is_absent() && it.has_matching_path(plan);
        let matching = watcher.files.iter().filter(|(_, it)| found.entries.is_some() && is_matching(it));
        let were_matching = Vec::from_iter(matching.map(|(number, _)| number));

        let mut result = watcher.scan(scan_kind);
        // A rotation during the first scan leaves files unclassified, and later scans would apply other rules to them.
        if result.is_unsettled {
            result.new_logs.extend(watcher.scan(scan_kind).new_logs);
        }
        if plan.skip_to_end && !found.is_damaged && self.purpose != Purpose::Sample {
            for &number in &result.new_logs {
                let Some(generation) = watcher.files.get_mut(number) else { continue };
                skip_to_end(generation).with_context(|| format!("cannot read {:?}", generation.record.path))?;
            }
        }
        if let Some(entries) = &found.entries {
            takeover::apply(plan, &mut watcher.files, entries, &were_matching, is_restored)?;
            watcher.scan(ScanKind::Running(watcher.scanned_at));
        }
        if self.purpose != Purpose::Follow {
            watcher.limit_to_current_ends(result.waiting);
        }
        let is_there = |(_, it): (u64, &Generation)| it.group.is_some() && !it.is_absent();
        if !watcher.files.iter().any(is_there) && result.trouble.is_none() {
            tracing::warn!("{}: no file matches {} yet", plan.name, plan.describe().reads.join(" or "));
        }
        (self.position_file.checksum, self.is_started) = (found.checksum, true);
        Ok(())
    }

    /// The first events of the logs, for `weir try`. No position is read or written.
    pub fn first_events(&mut self, most: usize) -> anyhow::Result<Vec<Reading>> {
        self.start(None, false)?;
        let mut readings = Vec::new();
        while readings.len() < most {
            match self.read()? {
                Reading::Events(batch, refused) => readings.extend(sample::singly(&batch, refused)),
                Reading::Idle(pause) => std::thread::sleep(pause),
                Reading::End { failure: Some(failure) } if readings.is_empty() => anyhow::bail!(failure),
                Reading::End { .. } => break,
            }
        }
        readings.truncate(most);
        Ok(readings)
    }

    /// The followed generations whose records the checkpoint under way writes.
    fn changed(&self) -> impl Iterator<Item = (u64, &Generation)> {
        let numbers = self.pending.iter().flat_map(|pending| &pending.changed).map(|(number, _)| *number);
        numbers.filter_map(|number| Some((number, self.watcher.files.get(number).filter(|it| it.is_followed())?)))
    }

    /// Ends a drain that has nothing to read now, unless some generation will be ready soon.
    fn end_of_drain(&self) -> Reading {
        let failure =
            self.fault().map(|(trouble, _)| format!("{}: not everything was read: {trouble}", self.plan.name));
        let unfinished = Vec::from_iter(self.watcher.files.active().map(|(_, it)| it).filter(|it| it.unread() > 0));
        let soon = Readiness { ahead: DELETED_GRACE, ..self.reader.readiness(&self.watcher.files) };
        let will_be_ready = |it: &&Generation| {
            let will_time_out = it.search.can_time_out && it.end() == it.record.length();
            it.needs_check || it.search.is_unsettled || will_time_out || (!it.is_current && soon.of(it).is_some())
        };
        let is_awaiting = self.watcher.awaited.as_ref().is_some_and(|paths| !paths.is_empty());
        if failure.is_none() && (is_awaiting || unfinished.iter().any(will_be_ready)) {
            return Reading::Idle(self.watcher.until_next_look());
        }
        let (cause, help) = match self.plan.format.multiline {
            Some(_) => ("are a record that may go on", "run again once it has ended, or"),
            None if self.plan.format.is_container => ("wait for the last piece of a line", "run again then, or"),
            None => ("have no newline yet", "end the line, or run again"),
        };
        for file in unfinished.into_iter().filter(|it| !it.needs_check) {
            tracing::warn!(
                "{}: the last {} bytes of {:?} {cause}, and are not sent \
                 (help: {help} once the file has been quiet for idleTimeout)",
                self.plan.name,
                file.unread(),
                file.record.path
            );
        }
        Reading::End { failure }
    }
}

/// Skips the text that a generation has now. An unfinished last line is not skipped, so that it is later read whole.
fn skip_to_end(generation: &mut Generation) -> std::io::Result<()> {
    if generation.record.form != Form::Plain {
        generation.record.is_skipped = true;
        return Ok(());
    }
    let end = generation.record.length();
    let start = if generation.ends_inside_line { start_of_line(generation.text()?, end)? } else { end };
    generation.start_at(start)
}

impl Source for Tail {
    fn rewind(&mut self, Start { recorded, .. }: &Start) -> anyhow::Result<()> {
        let loaded = Saver::load(recorded);
        let loaded =
            loaded.with_context(|| format!("{}: the ledger's positions are not a taildir source's", self.plan.name))?;
        let (saver, saved) = loaded.unzip();
        (self.pending, self.is_ending) = (None, false);
        self.reader.start_again();
        let is_restored = recorded.get(PARTITION).is_some_and(|partition| partition.is_restored);
        if !self.is_started || is_restored {
            self.saver = saver.unwrap_or_default();
            return self.start(saved, is_restored);
        }
        // What has been learnt about the files since still holds. Only the cursors go back.
        let active = Vec::from_iter(self.watcher.files.active().map(|(number, _)| number));
        self.saver.list(active.iter().copied());
        for number in active {
            let Some(generation) = self.watcher.files.get_mut(number) else { continue };
            // A checkpoint that seemed to fail may have landed.
            let record = saved.as_ref().and_then(|saved| saved.files.get(&number)?.as_ref());
            if let Some(record) = record.filter(|it| generation.recorded.is_none_or(|known| known.cursor != it.cursor))
            {
                generation.commit(record.cursor);
                generation.recorded = Some(Recorded::unknown(record.cursor));
            }
            generation.seek(generation.committed);
        }
        Ok(())
    }

    fn read(&mut self) -> anyhow::Result<Reading> {
        self.watcher.look_if_due();
        Ok(self.reader.read(&mut self.watcher).unwrap_or_else(|| match self.purpose {
            Purpose::Follow => Reading::Idle(self.watcher.until_next_look()),
            _ => self.end_of_drain(),
        }))
    }

    fn wind_down(&mut self) -> bool {
        self.is_ending = true;
        true
    }

    fn watch(&mut self) {
        if self.is_started {
            self.watcher.look_if_due();
        }
    }

    fn fault(&self) -> Option<(String, Duration)> {
        self.watcher.unreadable.ongoing().or(self.reader.failure.ongoing())
    }

    fn minor_fault(&self) -> Option<(String, Duration)> {
        self.position_file.fault.ongoing()
    }

    fn urgency(&self) -> Urgency {
        self.watcher.urgency.max(self.position_file.urgency())
    }

    fn progress(&mut self) -> Vec<(String, Update)> {
        let files = &mut self.watcher.files;
        let generations = files.len();
        for number in Vec::from_iter(files.active().map(|(number, _)| number)) {
            let Some(generation) = files.get_mut(number) else { continue };
            if let Some(lines) = signature::lines_for(generations, generation.changed > generation.began) {
                generation.update_signature(lines);
            }
        }
        let changed =
            Vec::from_iter(files.active().filter(|(_, it)| it.has_changed()).map(|(n, it)| (n, it.as_recorded())));
        let position_file = self.position_file.prepare(files, !changed.is_empty(), self.is_ending);
        let position_files =
            self.position_file.checksum.into_iter().chain(position_file.as_deref().map(crc32c::crc32c));
        let (next_number, scanned_at) = (files.next_number, self.watcher.scanned_at);
        let saved = Saved { next_number, scanned_at, position_files: position_files.collect(), ..Saved::default() };
        let updates = self.saver.save(files, &Vec::from_iter(changed.iter().map(|(number, _)| *number)), saved);
        (self.pending, self.watcher.urgency) = (Some(Pending { changed, position_file }), Urgency::Never);
        updates
    }

    fn take_stretches(&mut self) -> Stretches {
        std::mem::take(&mut self.reader.stretches)
    }

    fn take_reads(&mut self) -> Reads {
        let mut reads = std::mem::take(&mut self.reader.reads);
        for (number, generation) in self.changed() {
            let is_only_new = generation.is_new() && generation.is_committed() && !generation.is_absent();
            if !is_only_new || reads.streams() < MOST_NEW_STREAMS {
                generation.record_reads(number, &mut reads);
            }
        }
        reads.let_idle_streams_go();
        reads
    }

    fn take_unsynced(&mut self) -> Unsynced {
        let mut unsynced = Unsynced::default();
        for (_, generation) in self.changed().filter(|(_, it)| !it.is_absent() && !it.record.is_blank()) {
            if !generation.held().is_some_and(|(_, is_deleted)| is_deleted) {
                unsynced.add(&generation.record.path, generation.record.stat.inode);
            }
        }
        unsynced
    }

    fn committed(&mut self, _: &Partitions) -> anyhow::Result<()> {
        let Some(Pending { changed, position_file }) = self.pending.take() else { return Ok(()) };
        for (number, recorded) in changed {
            let Some(generation) = self.watcher.files.get_mut(number) else { continue };
            generation.commit(recorded.cursor);
            generation.recorded = Some(recorded);
        }
        self.watcher.report_losses();
        position_file.inspect(|bytes| self.position_file.save(bytes));
        Ok(())
    }

    fn note_end(&mut self) -> anyhow::Result<()> {
        let result = self.watcher.scan(ScanKind::Running(self.watcher.scanned_at));
        if let Some(trouble) = result.trouble {
            anyhow::bail!(trouble);
        }
        anyhow::ensure!(!result.is_unsettled, "its logs are being rotated");
        let end = |it: &Generation| if it.record.form == Form::Compressed { u64::MAX } else { it.end() };
        let unread = self.watcher.files.active().filter(|(_, generation)| generation.unread() > 0);
        self.noted_ends = unread.map(|(number, generation)| (number, end(generation))).collect();
        Ok(())
    }

    /// An unfinished line does not count as having arrived. A record that only waits for its timeout does count.
    fn has_read_to_noted_end(&self) -> bool {
        let is_read_to = |it: &Generation, end: u64| {
            let is_searched = it.search.to >= end && !it.search.can_time_out;
            it.unread() == 0 || it.record.offset() >= end || is_searched
        };
        self.noted_ends.iter().all(|&(number, end)| self.watcher.files.get(number).is_none_or(|it| is_read_to(it, end)))
    }

    fn backlog(&self) -> u64 {
        self.watcher.files.active().filter(|(_, it)| !it.waits_inside_line()).map(|(_, it)| it.unread()).sum()
    }

    fn unfinished_lines(&self) -> Vec<String> {
        let is_notable = |it: &&Generation| it.waits_inside_line() && it.quiet_for() >= NOTABLE_WAIT;
        let mut waiting = self.watcher.files.active().map(|(_, generation)| generation).filter(is_notable);
        let describe = |it: &Generation| {
            let quiet = humantime::format_duration(Duration::from_secs(clock::since(it.changed).as_secs()));
            format!(
                "{}: the last {} bytes of {:?} have waited for the end of a line for {quiet}",
                self.plan.name,
                it.unread(),
                it.record.path
            )
        };
        let mut lines = Vec::from_iter(waiting.by_ref().take(MOST_SHOWN).map(describe));
        lines.extend(
            Some(waiting.count()).filter(|&more| more > 0).map(|more| format!("{}: and {more} more", self.plan.name)),
        );
        lines
    }

    fn lag(&self) -> Lag {
        Lag { amount: self.backlog(), unit: LagUnit::Bytes, ..Lag::default() }
    }

    fn counters(&self) -> Vec<(String, u64)> {
        let counts = [("lost-bytes", self.watcher.lost_bytes), ("split-records", self.reader.split_records)];
        counts.map(|(what, count)| (format!("{}.{what}", self.plan.name), count)).into()
    }
}
