//! Keeps the flow's Hive tables up to date, and takes the ledger's notifications to the metastore.
//!
//! Every agent declares its own columns and searches once for older folders, which it may have filled before it had a
//! Hive table. The leader adds the new partitions. A notification leaves the ledger only after the metastore has the
//! partition. Nothing else in the flow waits for this task, not even `hdfs.notify.command`.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result};
use weir_core::failpoint::crash_point;
use weir_storage::ledger::{Listener, Notification, PartitionTracker, Snapshot};
use weir_storage::store::Location;
use weir_storage::table::TableSink;
use weir_storage::table::hive::HiveTable;

use super::Completeness;
use super::tables::{has_listener, hive_tables, partition_of};
use crate::flow::context::{FlowContext, TICK};

/// How often the tables are read when there is nothing to add. One of two changes that race may be lost until then.
const CHECK_EVERY: Duration = Duration::from_secs(300);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long a flow that stops tries to add its last partitions.
const TIME_TO_STOP: Duration = Duration::from_secs(5);

pub struct Registrar<'a> {
    context: &'a FlowContext,
    state: &'a Completeness,
    tracker: &'a PartitionTracker,
    /// For each sink whose folders have been searched for partitions, when its Hive table was created. A table that
    /// has been created again needs another search.
    searched: HashMap<&'a str, i64>,
}

impl<'a> Registrar<'a> {
    pub fn new(context: &'a FlowContext, state: &'a Completeness, tracker: &'a PartitionTracker) -> Self {
        Self { context, state, tracker, searched: HashMap::new() }
    }

    /// Runs until the attempt is over. A failure is reported and retried, and does not end the attempt.
    pub fn run(mut self, is_over: &AtomicBool) {
        let (fault, is_over) = (&self.state.metastore_fault, || is_over.load(Ordering::Relaxed));
        let (mut step_at, mut pause, mut was_leader) = (Instant::now(), SHORTEST_PAUSE, false);
        while !is_over() {
            let snapshot = self.tracker.snapshot();
            let is_leader = self.tracker.is_leader(&snapshot);
            let has_work = is_leader && (!was_leader || queued(&snapshot).any(|it| self.is_own(it)));
            if Instant::now() < step_at && (!has_work || fault.ongoing().is_some()) {
                thread::sleep(TICK);
                continue;
            }
            was_leader = is_leader;
            let named = queued(&snapshot).filter(|_| is_leader).map(|it| (&it.root, &it.partition));
            match self.step(&named.collect(), true, &is_over) {
                Ok(()) => {
                    fault.clear();
                    (step_at, pause) = (Instant::now() + CHECK_EVERY, SHORTEST_PAUSE);
                }
                Err(_) if is_over() => {}
                Err(error) => {
                    fault.raise(format!("{error:#}. Events flow on, and the metastore will be asked again"));
                    (step_at, pause) = (Instant::now() + pause, (pause * 2).min(LONGEST_PAUSE));
                }
            }
        }
    }

    /// Adds the partitions of the flow's last files. Call it when the flow has published them. This agent need not be
    /// the leader, since the leader may have stopped too.
    pub fn finish(mut self) -> Result<()> {
        let (context, began) = (self.context, Instant::now());
        let snapshot = self.tracker.read_latest()?;
        let mut named = BTreeSet::from_iter(queued(&snapshot).map(|it| (&it.root, &it.partition)));
        for (root, records) in &snapshot.pending().tables {
            named
                .extend(records.iter().filter(|(_, it)| it.notified.is_none()).map(|(partition, _)| (root, partition)));
        }
        if named.is_empty() && context.is_stopping() {
            return Ok(());
        }
        self.step(&named, !context.is_stopping(), &|| context.is_stopping() && began.elapsed() >= TIME_TO_STOP)
    }

    /// Updates each table, and adds the `named` partitions of each root. Returns the first failure.
    fn step(
        &mut self,
        named: &BTreeSet<(&Location, &String)>,
        may_search: bool,
        is_over: &dyn Fn() -> bool,
    ) -> Result<()> {
        let (mut outcome, mut done) = (Ok(()), named.clone());
        for (sink, hive) in hive_tables(&self.context.plan) {
            let own = Vec::from_iter(named.iter().filter(|(root, _)| **root == sink.root).map(|it| it.1.clone()));
            let (left, failure) =
                self.update(sink, hive, &own, may_search, is_over).unwrap_or_else(|it| (own, Some(it)));
            let left = BTreeSet::from_iter(left);
            done.retain(|&(root, partition)| *root != sink.root || !left.contains(partition));
            outcome = outcome.and(failure.map_or(Ok(()), Err).with_context(|| sink.name.clone()));
        }
        let is_done = |it: &Notification| self.is_own(it) && done.contains(&(&it.root, &it.partition));
        if queued(&self.tracker.snapshot()).any(is_done) {
            crash_point("after-register");
            self.tracker.amend(|_, pending| pending.notifications.retain(|it| !is_done(it)))?;
        }
        outcome
    }

    /// Returns the partitions that the metastore refuses, and the first thing that it refuses.
    fn update(
        &mut self,
        sink: &'a TableSink,
        hive: &HiveTable,
        named: &[String],
        may_search: bool,
        is_over: &dyn Fn() -> bool,
    ) -> Result<(Vec<String>, Option<Error>)> {
        let mut registration = hive.open(sink, &self.context.stores, is_over)?;
        let searches = may_search && self.searched.get(&*sink.name) != Some(&registration.created());
        if !named.is_empty() {
            crash_point("before-register");
        }
        let mut wanted = named.to_vec();
        if searches {
            // A search passes over a folder whose only file is still open, and its partition is not announced twice.
            let snapshot = self.tracker.snapshot();
            let open = snapshot.unpublished().filter_map(|file| partition_of(&self.context.plan, file.name));
            wanted.extend(open.filter(|(table, _)| table.root == sink.root).map(|(_, partition)| partition.to_owned()));
        }
        let refused = registration.add(&wanted, searches)?;
        if searches && refused.iter().all(|(partition, _)| named.contains(partition)) {
            self.searched.insert(&sink.name, registration.created());
        }
        let (partitions, errors): (_, Vec<_>) = refused.into_iter().unzip();
        Ok((partitions, errors.into_iter().next().or(registration.refusal)))
    }

    /// Whether the notification is for one of this plan's Hive tables. Other agents may have other plans.
    fn is_own(&self, notification: &Notification) -> bool {
        notification.listener == Listener::Metastore && has_listener(&self.context.plan, notification)
    }
}

fn queued(snapshot: &Snapshot) -> impl Iterator<Item = &Notification> {
    snapshot.pending().notifications.iter().filter(|it| it.listener == Listener::Metastore)
}
