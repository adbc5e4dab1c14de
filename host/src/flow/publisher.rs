//! The publisher: three threads that do the work which commits leave behind, while the flow goes on.
//!
//! - Publishing adds closed files to their table's manifest, and then moves the files into their partitions.
//! - Recovery finishes the files of earlier and dead writers, and cleans up.
//! - The manifests' thread writes totals and gaps to the manifests, and merges manifest files.
//!
//! The ledger keeps all this work until it is done, so a failure only delays it. A slow or forbidden folder delays no
//! other folder.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use weir_core::fault::Fault;
use weir_storage::ledger::{self, FileId, FileRecord, LedgerError};
use weir_storage::publish::FilePublisher;
use weir_storage::store::{Location, in_parallel};

use super::context::FlowContext;
use super::dead_letters::DeadLetterFolders;
use super::failover::Failover;
use super::gaps::GapReporter;
use super::retry;
use crate::topology::{FlowPlan, PlannedSink};

/// How often each thread looks for work when no checkpoint wakes it.
const POLL_EVERY: Duration = Duration::from_secs(1);
const CLEAN_UP_EVERY: Duration = Duration::from_secs(300);
/// An idle flow commits this often, so that a job which deletes old files spares the ledger and its backups.
const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(3600);
/// How often totals are written when no file is published. A manifest file that lists new files has the totals too.
const TOTALS_EVERY: Duration = Duration::from_secs(60);
/// The shorter interval that applies while gaps wait to be written.
const GAPS_EVERY: Duration = Duration::from_secs(2);

/// The publisher's faults. They outlast attempts, because a rewind mends none of them.
pub struct PublisherFaults {
    /// Raised while a file cannot be published or recovered.
    pub publishing: Fault,
    /// Why the last pass of each [`Job`] failed, if it did.
    failures: Mutex<[Option<String>; 2]>,
    totals: Fault,
}

impl PublisherFaults {
    pub fn new(plan: &FlowPlan) -> Self {
        Self { publishing: Fault::new(&plan.name), failures: Mutex::default(), totals: Fault::minor(&plan.name) }
    }
}

#[derive(Clone, Copy)]
enum Job {
    Publishing,
    Recovery,
}

pub struct Publisher<'a> {
    context: &'a FlowContext,
    files: &'a FilePublisher,
    faults: &'a PublisherFaults,
    failover: &'a Failover,
    gaps: &'a GapReporter,
    letter_folders: &'a DeadLetterFolders,
    publishing: Waker,
    recovery: Waker,
    manifests: Waker,
}

impl<'a> Publisher<'a> {
    pub fn new(
        context: &'a FlowContext,
        files: &'a FilePublisher,
        faults: &'a PublisherFaults,
        failover: &'a Failover,
        gaps: &'a GapReporter,
        letter_folders: &'a DeadLetterFolders,
    ) -> Self {
        let (publishing, recovery, manifests) = (Waker::new(), Waker::new(), Waker::new());
        Self { context, files, faults, failover, gaps, letter_folders, publishing, recovery, manifests }
    }

    pub fn fault(&self) -> &Fault {
        &self.faults.publishing
    }

    pub fn wake(&self) {
        self.publishing.wake();
        self.recovery.wake();
        self.manifests.wake();
    }

    /// Publishes the committed files. A file that fails waits for the next retry, while newer files go ahead.
    pub fn run_publishing(&self, is_over: &AtomicBool) {
        let (mut failed, mut retry_at) = (HashSet::new(), Instant::now());
        while !is_over.load(Ordering::Relaxed) {
            let is_retry = Instant::now() >= retry_at;
            if is_retry {
                failed.clear();
            }
            let outcome = self.publish_files(&mut failed);
            if is_retry || outcome.is_err() {
                retry_at = self.report(Job::Publishing, outcome);
            }
            self.publishing.wait();
        }
    }

    /// Recovery has its own thread, because recovering an HDFS lease or copying a file can take long.
    pub fn run_recovery(&self, is_over: &AtomicBool) {
        let (plan, writer) = (&self.context.plan, self.files.writer());
        let (mut retry_at, mut clean_up_at, mut peers) = (Instant::now(), Instant::now(), Vec::new());
        let (mut kept_alive, mut has_letters) = (Instant::now(), true);
        while !is_over.load(Ordering::Relaxed) {
            if kept_alive.elapsed() >= KEEP_ALIVE_EVERY {
                kept_alive = Instant::now();
                // If this commit fails, the next checkpoint reports the failure.
                writer.heartbeat().ok();
            }
            if Instant::now() >= retry_at {
                retry_at = self.report(Job::Recovery, self.files.recover_abandoned_files());
            } else if let Err(error) = self.files.recover_newly_abandoned_files() {
                self.report(Job::Recovery, Err(error));
            }
            self.publishing.wake();
            // Dead letters are moved once more after the last file has been published in a former folder.
            let had_letters = mem::replace(&mut has_letters, self.letter_folders.has_letters_to_move(plan, writer));
            if had_letters || has_letters || Instant::now() >= clean_up_at {
                self.letter_folders.move_former_letters(self.context, writer);
            }
            if Instant::now() >= clean_up_at || peers != writer.peers() {
                (clean_up_at, peers) = (Instant::now() + CLEAN_UP_EVERY, writer.peers());
                if let Err(error) = self.files.clean_up() {
                    tracing::debug!("{}: clean-up is put off: {error}", plan.name);
                }
            }
            self.recovery.wait();
        }
    }

    /// The manifests have their own thread, because merging large manifest files can take long.
    pub fn run_manifests(&self, is_over: &AtomicBool) {
        let tables = Vec::from_iter(self.context.plan.sinks.iter().filter_map(PlannedSink::table));
        let mut written = Instant::now();
        self.write_to_other_tables();
        while !is_over.load(Ordering::Relaxed) {
            let has_gaps = tables.iter().any(|table| self.gaps.queue.has_gaps(table));
            if written.elapsed() >= if has_gaps { GAPS_EVERY } else { TOTALS_EVERY } {
                self.write_totals();
                self.write_to_other_tables();
                written = Instant::now();
            }
            self.merge_manifests();
            self.manifests.wait();
        }
    }

    /// Does all the work that is left, with retries. Call it after the last checkpoint, when the threads have ended.
    pub fn finish(&self) -> Result<()> {
        loop {
            let recovered = self.files.recover_abandoned_files();
            // Recovering a dead agent's files can take so long that another agent fences this one, and takes the files.
            if matches!(recovered, Err(LedgerError::Fenced)) && self.context.is_stopping() {
                tracing::info!("{}: another agent has taken over the files that are left", self.context.plan.name);
                return Ok(());
            }
            self.report(Job::Recovery, recovered);
            self.report(Job::Publishing, self.publish_files(&mut HashSet::new()));
            if self.files.writer().files_unpublished() == 0 {
                self.letter_folders.move_former_letters(self.context, self.files.writer());
                self.write_totals();
                // A stop must not wait for a table that is out of reach. The ledger keeps the entries for the next
                // start.
                if self.context.is_drain() {
                    self.write_to_other_tables();
                }
                self.merge_manifests();
                return Ok(());
            }
            retry::back_off(self.context, self.fault())?;
        }
    }

    /// Publishes every committed file that is not in `failed`, and adds to `failed` the files that fail.
    fn publish_files(&self, failed: &mut HashSet<FileId>) -> ledger::Result<()> {
        let metrics = &self.context.metrics;
        let _call = metrics.publishing.begin();
        metrics.unpublished.begin_step();
        let mut files = self.files.files_to_move();
        files.retain(|(id, _)| !failed.contains(id));
        let failures = in_parallel(self.files.group_by_manifest(files), |(table, files)| self.publish(table, files));
        // The order is fixed, so that each retry blames the same file and the fault is not logged as new.
        let failures: BTreeMap<_, _> = failures.into_iter().flatten().collect();
        failed.extend(failures.keys().flatten().cloned());
        if failed.is_empty() {
            metrics.unpublished.finish_step();
        }
        failures.into_values().next().map_or(Ok(()), Err)
    }

    /// Adds the files to the table's manifest, and then moves them. Returns each failure, with the files that it stops.
    fn publish(&self, table: Option<Location>, files: Vec<(FileId, FileRecord)>) -> Vec<(Vec<FileId>, LedgerError)> {
        if let Some(Err(error)) = table.map(|table| self.files.add_to_manifest(&table, &files)) {
            return vec![(files.into_iter().map(|(id, _)| id).collect(), error)];
        }
        let failure = |(id, file)| {
            let moved = self.files.move_file(&id, &file);
            self.context.metrics.publishing.note_progress();
            moved.err().map(|error| (vec![id], error))
        };
        in_parallel(files, failure).into_iter().flatten().collect()
    }

    /// Writes the totals to the tables of the active sinks. The ledger keeps the totals, so a failure only delays them.
    fn write_totals(&self) {
        let active = self.context.plan.sinks.iter().enumerate().filter(|(index, _)| self.failover.is_active(*index));
        let tables: BTreeSet<_> = active.filter_map(|(_, sink)| sink.table().cloned()).collect();
        match self.files.add_totals_to_manifests(&Vec::from_iter(tables)) {
            Ok(()) => self.faults.totals.clear(),
            Err(error) => self.faults.totals.raise(error.to_string()),
        }
    }

    /// The flow that writes such a table reports what is wrong with it, so a failure is not reported here too.
    fn write_to_other_tables(&self) {
        if let Err(error) = self.files.add_entries_to_other_manifests(&self.context.plan.tables()) {
            tracing::debug!("{}: {error}", self.context.plan.name);
        }
    }

    fn merge_manifests(&self) {
        for manifest in self.files.take_grown_manifests() {
            if let Err(error) = manifest.merge()
                && self.context.is_warning_due(manifest.folder().path())
            {
                let (flow, folder) = (&self.context.plan.name, manifest.folder());
                tracing::warn!("{flow}: the pages in {folder} are not all folded: {error}");
            }
        }
    }

    /// Reports the files that were removed before they were published. A loss names only its table, so if several sinks
    /// share the table, the first sink is charged with the loss.
    fn report_losses(&self) {
        for (table, gap) in self.files.take_losses() {
            if let Some(sink) = self.context.plan.sinks.iter().position(|sink| sink.root.as_ref() == Some(&table)) {
                self.context.metrics.sinks[sink].lost.add(gap.end.unwrap_or(0));
            }
            self.gaps.report_removed_file(&table, gap);
        }
    }

    /// Raises or clears the publishing fault after a pass of the job, and returns when the job should next be tried.
    fn report(&self, job: Job, outcome: ledger::Result<()>) -> Instant {
        self.report_losses();
        let (fault, mut failures) = (self.fault(), self.faults.failures.lock());
        failures[job as usize] = outcome.as_ref().err().map(ToString::to_string);
        match failures.iter().flatten().next() {
            Some(failure) => fault.raise(format!("{failure}. The file is safe, and publishing it will be tried again")),
            None => fault.clear(),
        }
        let lasted = fault.ongoing().filter(|_| outcome.is_err()).map(|(_, lasted)| lasted);
        Instant::now() + lasted.map(retry::pause).unwrap_or_default()
    }
}

/// Wakes one thread. Several calls to `wake` before the thread waits count as one.
struct Waker(Sender<()>, Receiver<()>);

impl Waker {
    fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        Self(sender, receiver)
    }

    fn wake(&self) {
        self.0.try_send(()).ok();
    }

    fn wait(&self) {
        self.1.recv_timeout(POLL_EVERY).ok();
    }
}
