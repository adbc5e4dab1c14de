//! The leader: the one writer of a ledger that decides when the pending partitions are complete.
//!
//! A partition that is due first waits for a [`CatchUp`]. The partition then waits until the files that the ledger
//! listed at the end of the catch-up are published, and then gets its marker.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use weir_core::fault::Fault;
use weir_storage::ledger::{PartitionTracker, Snapshot};
use weir_storage::manifest::now;
use weir_storage::store::{Location, Stores};

use super::Completeness;
use super::catch_up::CatchUp;
use super::markers::{MarkerWriter, TablePartition};
use super::tables::near_deadline;
use crate::flow::context::FlowContext;

/// A partition that waits this long for its marker is reported in the log.
const LONG_WAIT: Duration = Duration::from_secs(60);
/// After this time the remaining partitions wait for the next step, so that a long backfill does not delay a stop.
const LONGEST_STEP: Duration = Duration::from_secs(2);
const CHECK_AGAIN: Duration = Duration::from_millis(500);
const CHECK_AGAIN_RARELY: Duration = Duration::from_secs(30);

pub struct Leader<'a> {
    context: &'a FlowContext,
    state: &'a Completeness,
    tracker: &'a PartitionTracker,
    markers: MarkerWriter<'a>,
    /// The running catch-up, and the folders of the partitions that were due when it began.
    catch_up: Option<(CatchUp, HashSet<Location>)>,
    caught_up: HashMap<Location, CaughtUp>,
    /// Since when each partition without a marker has been due.
    due: HashMap<Location, Instant>,
    long_wait: Fault,
}

/// A due partition whose catch-up has ended.
struct CaughtUp {
    /// The ledger's sequence number at the end of the catch-up.
    sequence: u64,
    /// The partition's files that the ledger listed then, and that have not been seen published yet.
    files: Vec<Location>,
    check_at: Instant,
    obstacle: String,
    failure: Option<String>,
}

impl<'a> Leader<'a> {
    pub fn new(context: &'a FlowContext, state: &'a Completeness, tracker: &'a PartitionTracker) -> Self {
        let (caught_up, due) = Default::default();
        Self {
            context,
            state,
            tracker,
            markers: MarkerWriter::new(context, tracker),
            catch_up: None,
            caught_up,
            due,
            long_wait: Fault::minor(&context.plan.name),
        }
    }

    /// Whether the leader waits for a catch-up or for files, either of which may be another agent's work.
    pub fn is_busy(&self) -> bool {
        self.catch_up.is_some() || self.caught_up.values().any(|it| !it.files.is_empty())
    }

    pub fn announce(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.markers.announce(snapshot)
    }

    /// Takes each due partition as far as it can go now. A failure in one partition delays no other partition.
    pub fn step(&mut self, snapshot: &Arc<Snapshot>) -> Result<()> {
        let plan = &self.context.plan;
        let due = TablePartition::all(plan, snapshot).filter(|entry| due_at(entry).is_some_and(|due| due <= now()));
        let due: BTreeMap<_, _> = due.map(|entry| (entry.folder(), entry)).collect();
        self.caught_up.retain(|folder, _| due.contains_key(folder));
        let newly_due: HashSet<_> = due.keys().filter(|it| !self.caught_up.contains_key(it)).cloned().collect();
        if self.catch_up.is_none() && !newly_due.is_empty() {
            self.catch_up = Some((CatchUp::begin(self.tracker, snapshot)?, newly_due));
        }
        let check = |(catch_up, _): &mut (CatchUp, _)| catch_up.check(plan, self.state, self.tracker, snapshot);
        let awaited = match self.catch_up.as_mut().map(check) {
            // The next step goes on from this snapshot, or from a later snapshot.
            Some(Ok(ledger)) => return self.end_catch_up(&ledger),
            Some(Err(missing)) => missing,
            None => String::new(),
        };
        let (mut held, started) = (BTreeMap::new(), Instant::now());
        for (folder, entry) in &due {
            let reason = match self.caught_up.get(folder) {
                Some(caught_up) if started.elapsed() >= LONGEST_STEP => Some(caught_up.obstacle.clone()),
                Some(_) => self.try_to_mark(entry, snapshot),
                None => Some(awaited.clone()),
            };
            held.extend(reason.map(|reason| (folder.clone(), reason)));
        }
        self.report(held);
        self.markers.commit()?;
        let failure = self.caught_up.values().filter_map(|it| it.failure.as_ref()).min();
        failure.map_or(Ok(()), |failure| Err(anyhow::anyhow!("{failure}")))
    }

    /// Marks every partition whose deadline is at or before `as_of`. Call it at the end of a drain that has read all
    /// that had arrived by `as_of`.
    pub fn mark_all(&mut self, snapshot: &Snapshot, as_of: i64) -> Result<()> {
        let plan = &self.context.plan;
        let is_due =
            |it: &TablePartition| near_deadline(it.table, it.partition).is_some_and(|deadline| deadline <= as_of);
        self.caught_up = CaughtUp::as_of(snapshot, TablePartition::all(plan, snapshot).map(|entry| entry.folder()));
        for entry in TablePartition::all(plan, snapshot).filter(is_due) {
            if let Some(reason) = self.try_to_mark(&entry, snapshot) {
                tracing::warn!("{}: {:?} has no marker yet: {reason}", entry.table.sink, entry.partition);
            }
        }
        self.markers.commit()
    }

    /// Ends the catch-up, and asks the writers to close the open files of its partitions.
    fn end_catch_up(&mut self, ledger: &Snapshot) -> Result<()> {
        let Some((_, folders)) = &self.catch_up else { return Ok(()) };
        let open = ledger.unpublished().filter(|file| file.is_open && folders.contains(&file.name.parent()));
        let open: Vec<_> = open.map(|file| file.name.clone()).collect();
        if !open.is_empty() {
            self.tracker.amend(|_, pending| pending.closing.extend(open.iter().cloned()))?;
        }
        self.caught_up.extend(CaughtUp::as_of(ledger, folders.iter().cloned()));
        self.catch_up = None;
        Ok(())
    }

    /// Marks the partition if its files are published. Returns why the partition is still pending, if it is.
    fn try_to_mark(&mut self, entry: &TablePartition, snapshot: &Snapshot) -> Option<String> {
        let folder = entry.folder();
        let caught_up = self.caught_up.get_mut(&folder)?;
        if Instant::now() < caught_up.check_at {
            return Some(caught_up.obstacle.clone());
        }
        let outcome = caught_up.unpublished(&self.context.stores, snapshot).and_then(|file| match file {
            Some(reason) => Ok(Some(reason)),
            None => self.markers.mark(entry, snapshot.pending().quality, caught_up.sequence),
        });
        caught_up.failure = outcome.as_ref().err().map(|error| format!("{error:#}"));
        let Some(obstacle) = outcome.unwrap_or_else(|_| caught_up.failure.clone()) else {
            self.caught_up.remove(&folder);
            return None;
        };
        // A partition that may be waiting for an operator is checked less often, the longer it waits.
        let waited = Duration::from_millis(now().saturating_sub(due_at(entry).unwrap_or(0)).max(0) as u64);
        let pause =
            if caught_up.files.is_empty() { waited.clamp(CHECK_AGAIN, CHECK_AGAIN_RARELY) } else { CHECK_AGAIN };
        (caught_up.check_at, caught_up.obstacle) = (Instant::now() + pause, obstacle);
        Some(caught_up.obstacle.clone())
    }

    fn report(&mut self, held: BTreeMap<Location, String>) {
        self.due.retain(|folder, _| held.contains_key(folder));
        let is_late =
            |&folder: &&Location| self.due.entry(folder.clone()).or_insert_with(Instant::now).elapsed() >= LONG_WAIT;
        match Vec::from_iter(held.keys().filter(is_late))[..] {
            [] => self.long_wait.clear(),
            [folder, ref others @ ..] => {
                let more = if others.is_empty() { "" } else { " (weir status lists the others)" };
                self.long_wait.raise(format!("{folder} is due, and waits for its marker{more}: {}", held[folder]));
            }
        }
        *self.state.held.lock() = held;
    }
}

impl CaughtUp {
    fn as_of(ledger: &Snapshot, folders: impl Iterator<Item = Location>) -> HashMap<Location, Self> {
        let (sequence, check_at, obstacle) = (ledger.sequence(), Instant::now(), "other partitions are marked first");
        let new = || Self { sequence, files: Vec::new(), check_at, obstacle: obstacle.to_owned(), failure: None };
        let mut all: HashMap<_, _> = folders.map(|folder| (folder, new())).collect();
        for file in ledger.unpublished() {
            all.entry(file.name.parent()).and_modify(|caught_up| caught_up.files.push(file.name.clone()));
        }
        all
    }

    /// Describes a file that is not published yet. The store is asked too, because the ledger still lists a file for a
    /// while after the file is published.
    fn unpublished(&mut self, stores: &Stores, snapshot: &Snapshot) -> Result<Option<String>> {
        if snapshot.sequence() < self.sequence {
            return Ok(Some("the ledger is yet to be read again".to_owned()));
        }
        while let Some(name) = self.files.last() {
            if let Some(file) = snapshot.unpublished().find(|file| file.name == name)
                && !stores.of(name).exists(name)?
            {
                let (agent, step) = (file.agent.unwrap_or_default(), if file.is_open { "closed" } else { "published" });
                return Ok(Some(format!("the agent {agent} has not {step} {}", name.name())));
            }
            self.files.pop();
        }
        Ok(None)
    }
}

/// When the partition is due. Late events are collected for `reviseAfter`, or each late event would make a file and a
/// revision.
fn due_at(entry: &TablePartition) -> Option<i64> {
    let (deadline, rules) = (near_deadline(entry.table, entry.partition)?, entry.table.completeness?);
    let since = entry.record.since;
    Some(if since < deadline { deadline } else { since.saturating_add(rules.revise_after.as_millis() as i64) })
}
