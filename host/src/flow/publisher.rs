//! Works off what commits leave to do, beside the flow: a slow or forbidden folder holds up no other.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use weir_storage::ledger::{self, FileId, FileRecord, LedgerError, Writer};
use weir_storage::publish::FilePublisher;
use weir_storage::store::{Location, in_parallel};

use super::Flow;
use super::retry::retry_pause;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const CLEAN_UP_EVERY: Duration = Duration::from_secs(300);
/// An idle flow commits this often, so that no clean-up by age takes its ledger or the backups for old.
const SHOW_LIFE_EVERY: Duration = Duration::from_secs(3600);
/// For a flow that publishes no file meanwhile. Each page of files has the totals too.
const TOTALS_EVERY: Duration = Duration::from_secs(60);
const GAPS_EVERY: Duration = Duration::from_secs(2);

pub struct Publisher<'a> {
    flow: &'a Flow,
    files: &'a FilePublisher,
    writer: &'a Writer,
    mover: Bell,
    adopter: Bell,
    bookkeeper: Bell,
}

/// Wakes a thread. Rings that it has not heard yet count as one.
struct Bell(Sender<()>, Receiver<()>);

impl Bell {
    fn new() -> Self {
        let (rope, bell) = crossbeam_channel::bounded(1);
        Self(rope, bell)
    }

    fn ring(&self) {
        self.0.try_send(()).ok();
    }

    fn wait(&self) {
        self.1.recv_timeout(LOOK_EVERY).ok();
    }
}

#[derive(Clone, Copy)]
enum Job {
    Moving,
    Adopting,
}

impl<'a> Publisher<'a> {
    pub fn new(flow: &'a Flow, files: &'a FilePublisher) -> Self {
        Self { flow, files, writer: files.writer(), mover: Bell::new(), adopter: Bell::new(), bookkeeper: Bell::new() }
    }

    pub fn wake(&self) {
        self.mover.ring();
        self.adopter.ring();
        self.bookkeeper.ring();
    }

    pub fn run_mover(&self, is_over: &AtomicBool) {
        let (mut stuck, mut retry_at) = (HashSet::new(), Instant::now());
        while !is_over.load(Ordering::Relaxed) {
            let is_retry = Instant::now() >= retry_at;
            if is_retry {
                stuck.clear();
            }
            let outcome = self.move_files(&mut stuck);
            if is_retry || outcome.is_err() {
                retry_at = self.report(Job::Moving, outcome);
            }
            self.mover.wait();
        }
    }

    /// Apart from the mover, since recovering a lease and copying a file can take long.
    pub fn run_adopter(&self, is_over: &AtomicBool) {
        let (mut retry_at, mut clean_up_at, mut peers) = (Instant::now(), Instant::now(), Vec::new());
        let (mut shown_life, mut may_have_strays) = (Instant::now(), true);
        while !is_over.load(Ordering::Relaxed) {
            if shown_life.elapsed() >= SHOW_LIFE_EVERY {
                shown_life = Instant::now();
                // A failure shows at the next checkpoint.
                self.writer.heartbeat().ok();
            }
            if Instant::now() >= retry_at {
                retry_at = self.report(Job::Adopting, self.files.recover_abandoned_files());
                self.mover.ring();
            }
            // Once more after the last file is published in a former folder.
            let had_strays = std::mem::replace(&mut may_have_strays, self.flow.has_letters_to_gather(self.writer));
            if had_strays || may_have_strays || Instant::now() >= clean_up_at {
                self.flow.gather_letters(self.writer);
            }
            if Instant::now() >= clean_up_at || peers != self.writer.peers() {
                (clean_up_at, peers) = (Instant::now() + CLEAN_UP_EVERY, self.writer.peers());
                if let Err(error) = self.files.clean_up() {
                    tracing::debug!("{}: clean-up is put off: {error}", self.flow.plan.name);
                }
            }
            self.adopter.wait();
        }
    }

    /// Apart from the mover, since folding large pages can take long.
    pub fn run_bookkeeper(&self, is_over: &AtomicBool) {
        let mut booked = Instant::now();
        while !is_over.load(Ordering::Relaxed) && self.flow.has_tables() {
            if booked.elapsed() >= if self.flow.has_unbooked_gaps() { GAPS_EVERY } else { TOTALS_EVERY } {
                self.flow.add_totals_to_manifests(self.files);
                booked = Instant::now();
            }
            self.flow.fold_books(self.files);
            self.bookkeeper.wait();
        }
    }

    /// After the last checkpoint, when the threads have stopped.
    pub fn finish(&self) -> Result<()> {
        loop {
            let adopted = self.files.recover_abandoned_files();
            // Finishing a dead agent's files can outlast the others' patience. Whoever evicted this one has them now.
            if matches!(adopted, Err(LedgerError::Fenced)) && self.flow.is_stopping() {
                tracing::info!("{}: another agent has taken over the files that are left", self.flow.plan.name);
                return Ok(());
            }
            self.report(Job::Adopting, adopted);
            self.report(Job::Moving, self.move_files(&mut HashSet::new()));
            if self.writer.files_unpublished() == 0 {
                self.flow.gather_letters(self.writer);
                self.flow.add_totals_to_manifests(self.files);
                self.flow.fold_books(self.files);
                return Ok(());
            }
            self.flow.back_off(&self.flow.publishing_fault)?;
        }
    }

    /// Passes over the files that are `stuck`, and adds those that fail.
    fn move_files(&self, stuck: &mut HashSet<FileId>) -> ledger::Result<()> {
        let instruments = &self.flow.instruments;
        let _call = instruments.moving.begin();
        instruments.unmoved.begin_round();
        let mut files = self.files.files_to_move();
        files.retain(|(id, _)| !stuck.contains(id));
        let failures =
            in_parallel(self.files.group_by_manifest(files), |(table, files)| self.book_and_move(table, files));
        // In order, so that the same file is blamed each time, and the fault is seen to be the same.
        let failures: BTreeMap<_, _> = failures.into_iter().flatten().collect();
        stuck.extend(failures.keys().flatten().cloned());
        if stuck.is_empty() {
            instruments.unmoved.finish_round();
        }
        failures.into_values().next().map_or(Ok(()), Err)
    }

    /// Returns each failure, with the files that it holds up.
    fn book_and_move(
        &self,
        table: Option<Location>,
        files: Vec<(FileId, FileRecord)>,
    ) -> Vec<(Vec<FileId>, LedgerError)> {
        if let Some(Err(error)) = table.map(|table| self.files.add_to_manifest(&table, &files)) {
            return vec![(files.into_iter().map(|(id, _)| id).collect(), error)];
        }
        let failure = |(id, file)| {
            let moved = self.files.move_file(&id, &file);
            self.flow.instruments.moving.note_progress();
            moved.err().map(|error| (vec![id], error))
        };
        in_parallel(files, failure).into_iter().flatten().collect()
    }

    /// Sinks that share a table cannot be told apart by then, so the first has them all.
    fn count_losses(&self) {
        for (table, gap) in self.files.take_losses() {
            if let Some(sink) = self.flow.plan.sinks.iter().position(|sink| sink.root.as_ref() == Some(&table)) {
                self.flow.meters.sinks[sink].lost.add(gap.end.unwrap_or(0));
            }
            self.flow.audit.note_removed_file(&table, gap);
        }
    }

    /// Returns when the job should next be tried.
    fn report(&self, job: Job, outcome: ledger::Result<()>) -> Instant {
        self.count_losses();
        let (fault, mut failures) = (&self.flow.publishing_fault, self.flow.publishing_failures.lock());
        failures[job as usize] = outcome.as_ref().err().map(ToString::to_string);
        match failures.iter().flatten().next() {
            Some(failure) => fault.raise(format!("{failure}. The file is safe, and publishing it will be tried again")),
            None => fault.clear(),
        }
        let lasted = fault.ongoing().filter(|_| outcome.is_err()).map(|(_, lasted)| lasted);
        Instant::now() + lasted.map(retry_pause).unwrap_or_default()
    }
}
