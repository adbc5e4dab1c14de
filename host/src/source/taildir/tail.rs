//! The running source: how it starts, goes back, and what a checkpoint records of it.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::fingerprint::Mark;
use super::followed::{Followed, Presence, Record};
use super::keys::Taildir;
use super::listing::Time;
use super::position_file::{self, PositionFile};
use super::reconcile::{Files, Occasion};
use super::takeover;
use super::turns::Turns;
use super::watcher::Watcher;
use crate::accounts::Reads;
use crate::ledger::{Partitions, Update, Urgency};
use crate::lock;
use crate::source::Start;
use crate::source::{Purpose, Reading, Source, SourcePlan};
use crate::vitals::{Lag, LagUnit};

/// All of a source's files are one partition: no other agent can take some of them.
const PARTITION: &str = "files";

/// The source's position in the ledger.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    files: BTreeMap<u64, Record>,
    next_number: u64,
    scanned_at: Time,
    /// The checksums of the position file before and after this checkpoint. Any other was not written by us.
    position_files: Vec<u32>,
}

/// What the checkpoint under way records.
struct Pending {
    cursors: Vec<(u64, Mark)>,
    position_file: Vec<u8>,
    at: Instant,
}

pub struct Tail {
    plan: Arc<Taildir>,
    purpose: Purpose,
    _lock: Option<File>,
    is_started: bool,
    watcher: Watcher,
    turns: Turns,
    position_file: PositionFile,
    pending: Option<Pending>,
    /// The size of each generation that had something to read.
    noted_ends: Vec<(u64, u64)>,
}

impl Tail {
    pub fn open(plan: Taildir, purpose: Purpose) -> anyhow::Result<Self> {
        let what = format!("the position file {:?}", plan.position_file);
        let help = "stop that agent, or give this source a positionFile of its own";
        let lock = (purpose != Purpose::Sample).then(|| lock::take(&plan.own_folder(), &what, help)).transpose()?;
        let plan = Arc::new(plan);
        Ok(Self {
            watcher: Watcher::new(plan.clone(), Files::default()),
            turns: Turns::new(plan.clone()),
            position_file: PositionFile::new(&plan),
            plan,
            purpose,
            _lock: lock,
            is_started: false,
            pending: None,
            noted_ends: Vec::new(),
        })
    }

    /// After a ledger `is_restored` from a backup, the position file may be as old as the ledger was.
    fn start(&mut self, saved: Option<Saved>, is_restored: bool) -> anyhow::Result<()> {
        let Self { plan, watcher, .. } = self;
        let found = match self.purpose {
            Purpose::Sample => takeover::Found::default(),
            _ => takeover::inspect(plan, saved.as_ref().map(|saved| &saved.position_files[..]))?,
        };
        let occasion = match &saved {
            Some(saved) if found.entries.is_none() || is_restored => Occasion::Restart(saved.scanned_at),
            _ => Occasion::First,
        };
        let Saved { files, next_number, .. } = saved.unwrap_or_default();
        let matching = files.iter().filter(|(_, record)| plan.group_of(&record.path).is_some());
        let were_matching: Vec<u64> = matching.map(|(&number, _)| number).collect();
        let follow = |(number, record): (u64, Record)| {
            let group = plan.group_of(&record.name);
            (number, Followed::recorded(record, group))
        };
        watcher.files = Files { all: files.into_iter().map(follow).collect(), next_number };

        let mut outcome = watcher.full_scan(occasion);
        // A rotation under the first scan leaves files unjudged, and later scans judge by other rules.
        if outcome.is_unsettled {
            outcome.strangers.extend(watcher.full_scan(occasion).strangers);
        }
        if plan.skip_to_end && !found.is_damaged && self.purpose != Purpose::Sample {
            for (_, file) in watcher.files.all.iter_mut().filter(|(it, _)| outcome.strangers.binary_search(it).is_ok())
            {
                file.start_at(file.record.stat.size).with_context(|| format!("cannot read {:?}", file.record.path))?;
            }
        }
        if let Some(entries) = &found.entries {
            takeover::apply(plan, &mut watcher.files, entries, &were_matching, is_restored)?;
            watcher.full_scan(Occasion::Running);
        }
        note_unseen_ends(&mut watcher.files, next_number);
        if self.purpose != Purpose::Follow {
            watcher.freeze();
            for path in &outcome.waiting {
                tracing::warn!(
                    "{}: {path:?} is not read, since it is the start of another log, and may be a copy that is being \
                     made (help: run again in a minute)",
                    plan.name
                );
            }
        }
        if watcher.files.all.values().all(|file| file.group.is_none() || file.is_suspect) && outcome.trouble.is_none() {
            tracing::warn!("{}: no file matches {} yet", plan.name, plan.describe().reads.join(" or "));
        }
        (self.position_file.checksum, self.is_started) = (found.checksum, true);
        Ok(())
    }

    pub fn first_events(&mut self, most: usize) -> anyhow::Result<Vec<Reading>> {
        self.start(None, false)?;
        let mut readings = Vec::new();
        while readings.len() < most {
            match self.read()? {
                Reading::Events(batch, refused) if refused.is_empty() => {
                    let wanted = 0..batch.len().min(most - readings.len()) as u32;
                    readings.extend(wanted.map(|event| Reading::Events(batch.select(&[event]), Vec::new())));
                }
                refused @ Reading::Events(..) => readings.push(refused),
                Reading::Idle(pause) => std::thread::sleep(pause),
                Reading::End { failure: Some(failure) } if readings.is_empty() => anyhow::bail!(failure),
                Reading::End { .. } => break,
            }
        }
        Ok(readings)
    }

    fn end_of_drain(&self) -> Reading {
        let failure =
            self.fault().map(|(trouble, _)| format!("{}: not everything was read: {trouble}", self.plan.name));
        let unfinished = self.watcher.files.all.values().filter(|it| it.unread() > 0 && it.presence != Presence::Gone);
        let (suspect, unterminated): (Vec<_>, Vec<_>) = unfinished.partition(|file| file.is_suspect);
        let will_time_out = |file: &&Followed| file.unfinished.can_time_out && file.end() == file.record.stat.size;
        if failure.is_none() && (!suspect.is_empty() || unterminated.iter().any(will_time_out)) {
            return Reading::Idle(self.watcher.until_next_scan());
        }
        let (cause, help) = match self.plan.joining {
            Some(_) => ("are a record that may go on", "run again once it has ended, or"),
            None => ("have no newline yet", "end the line, or run again"),
        };
        for file in unterminated {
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

/// A log that has a new generation was in use while the agent was down. One that is only gone may just have been old.
fn note_unseen_ends(files: &mut Files, first_new: u64) {
    let renewed: HashSet<_> = files.all.range(first_new..).map(|(_, file)| file.record.name.clone()).collect();
    for (_, file) in files.all.range_mut(..first_new).filter(|(_, file)| file.presence == Presence::Gone) {
        file.has_unseen_end = file.record.path == file.record.name && renewed.contains(&file.record.name);
    }
}

impl Source for Tail {
    fn rewind(&mut self, Start { recorded, .. }: &Start) -> anyhow::Result<()> {
        let saved = recorded.get(PARTITION).map(|partition| Saved::deserialize(&*partition.position)).transpose();
        let saved =
            saved.with_context(|| format!("{}: the ledger's positions are not a taildir source's", self.plan.name))?;
        self.pending = None;
        self.turns.start_again();
        let is_restored = recorded.get(PARTITION).is_some_and(|partition| partition.is_restored);
        if !self.is_started || is_restored {
            return self.start(saved, is_restored);
        }
        // What has been learnt about the files since still holds. Only the cursors go back.
        for (number, file) in &mut self.watcher.files.all {
            // A checkpoint that seemed to fail may have landed.
            if let Some(record) = saved.as_ref().and_then(|saved| saved.files.get(number)) {
                file.commit(record.cursor);
            }
            file.seek(file.committed);
        }
        Ok(())
    }

    fn read(&mut self) -> anyhow::Result<Reading> {
        self.watcher.scan_if_due();
        Ok(self.turns.read(&mut self.watcher).unwrap_or_else(|| match self.purpose {
            Purpose::Follow => Reading::Idle(self.watcher.until_next_scan()),
            _ => self.end_of_drain(),
        }))
    }

    fn watch(&mut self) {
        if self.is_started {
            self.watcher.scan_if_due();
        }
    }

    fn fault(&self) -> Option<(String, Duration)> {
        self.watcher.unreadable.ongoing().or(self.turns.failure.ongoing())
    }

    fn lesser_fault(&self) -> Option<(String, Duration)> {
        self.position_file.fault.ongoing()
    }

    fn urgency(&self) -> Urgency {
        self.watcher.urgency.max(self.position_file.urgency())
    }

    fn progress(&mut self) -> Vec<(String, Update)> {
        let Files { all, next_number } = &self.watcher.files;
        let position_file = position_file::encode(all.values().filter_map(position_file::Entry::of).collect());
        // What is gone with nothing left to read is not worth a report after a restart.
        let kept = all.iter().filter(|(_, file)| file.presence != Presence::Gone || file.unread() > 0);
        let saved = Saved {
            files: kept.map(|(&number, file)| (number, file.record.clone())).collect(),
            next_number: *next_number,
            scanned_at: self.watcher.scanned_at,
            position_files: self.position_file.checksum.into_iter().chain([crc32c::crc32c(&position_file)]).collect(),
        };
        let cursors = all.iter().map(|(&number, file)| (number, file.record.cursor)).collect();
        (self.pending, self.watcher.urgency) =
            (Some(Pending { cursors, position_file, at: Instant::now() }), Urgency::Never);
        let position = Arc::new(serde_json::to_value(saved).expect("the records hold only numbers and text"));
        [Update::Claim(position.clone()), Update::Advance(position)].map(|update| (PARTITION.to_owned(), update)).into()
    }

    fn take_reads(&mut self) -> Reads {
        let mut reads = std::mem::take(&mut self.turns.reads);
        let followed = self.watcher.files.all.iter().filter(|(_, file)| file.group.is_some());
        followed.for_each(|(&number, file)| file.account(number, &mut reads));
        reads.end_all_others();
        reads
    }

    fn committed(&mut self, _: &Partitions) -> anyhow::Result<()> {
        let Some(Pending { cursors, position_file, at }) = self.pending.take() else { return Ok(()) };
        self.watcher.recorded_at = at;
        for (number, cursor) in cursors {
            self.watcher.files.all.entry(number).and_modify(|file| file.commit(cursor));
        }
        self.watcher.let_go();
        self.position_file.save(&position_file);
        Ok(())
    }

    fn note_end(&mut self) -> anyhow::Result<()> {
        let outcome = self.watcher.full_scan(Occasion::Running);
        if let Some(trouble) = outcome.trouble {
            anyhow::bail!(trouble);
        }
        anyhow::ensure!(!outcome.is_unsettled || !outcome.waiting.is_empty(), "its logs are being rotated");
        let unread = self.watcher.files.all.iter().filter(|(_, file)| file.unread() > 0);
        self.noted_ends = unread.map(|(&number, file)| (number, file.end())).collect();
        Ok(())
    }

    fn has_read_to_noted_end(&self) -> bool {
        self.noted_ends
            .iter()
            .all(|(number, end)| self.watcher.files.all.get(number).is_none_or(|it| it.is_read_to(*end)))
    }

    fn backlog(&self) -> u64 {
        self.watcher.files.all.values().map(Followed::unread).sum()
    }

    fn lag(&self) -> Lag {
        Lag { amount: self.backlog(), unit: LagUnit::Bytes, ..Lag::default() }
    }

    fn counters(&self) -> Vec<(String, u64)> {
        let counts = [("lost-bytes", self.watcher.lost_bytes), ("split-records", self.turns.split_records)];
        counts.map(|(what, count)| (format!("{}.{what}", self.plan.name), count)).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_of_format_1_open_whole() {
        let position = crate::ledger::Snapshot::sample().partitions("r2@edge-1")[PARTITION].position.clone();
        let saved = Saved::deserialize(&*position).unwrap();
        assert_eq!(saved.files[&0].cursor.offset, saved.files[&0].stat.size);
        assert_eq!(serde_json::to_value(saved).unwrap(), *position);
    }
}
