//! The one writer of a ledger that works off its agenda.
//!
//! A partition that is due waits for a [`Round`], then for the files that the ledger listed at the end of it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use weir_core::fault::Fault;
use weir_storage::ledger::{PartitionTracker, Snapshot};
use weir_storage::store::Location;

use super::round::Round;
use super::verdict::{Clerk, Entry};
use super::{near_deadline, now};
use crate::flow::Flow;

/// A wait that lasts this long is worth a line in the log.
const LONG_WAIT: Duration = Duration::from_secs(60);
/// After this, the other partitions wait for the next step, so that a long backfill holds up no stop.
const LONGEST_STEP: Duration = Duration::from_secs(2);
const LOOK_AGAIN: Duration = Duration::from_millis(500);
const LOOK_AGAIN_RARELY: Duration = Duration::from_secs(30);

pub struct Judge<'a> {
    flow: &'a Flow,
    tracker: &'a PartitionTracker,
    clerk: Clerk<'a>,
    /// With the folders of the partitions that were due when it began.
    round: Option<(Round, HashSet<Location>)>,
    cleared: HashMap<Location, Cleared>,
    /// Since when each has been due.
    due: HashMap<Location, Instant>,
    long_wait: Fault,
}

/// A partition for which the sources have been read far enough.
struct Cleared {
    /// Of the ledger at that time, and the files that it listed and that are not seen to be published yet.
    sequence: u64,
    files: Vec<Location>,
    look_at: Instant,
    hindrance: String,
    failure: Option<String>,
}

impl<'a> Judge<'a> {
    pub fn new(flow: &'a Flow, tracker: &'a PartitionTracker) -> Self {
        let (cleared, due) = Default::default();
        Self {
            flow,
            tracker,
            clerk: Clerk::new(flow, tracker),
            round: None,
            cleared,
            due,
            long_wait: Fault::minor(&flow.plan.name),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.round.is_some() || self.cleared.values().any(|it| !it.files.is_empty())
    }

    pub fn announce(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.clerk.announce(snapshot)
    }

    /// Does what can be done now. One partition's trouble holds up no other.
    pub fn step(&mut self, snapshot: &Arc<Snapshot>) -> Result<()> {
        let due = Entry::all(self.flow, snapshot).filter(|entry| due_at(entry).is_some_and(|due| due <= now()));
        let due: BTreeMap<_, _> = due.map(|entry| (entry.folder(), entry)).collect();
        self.cleared.retain(|folder, _| due.contains_key(folder));
        let unjudged: HashSet<_> = due.keys().filter(|it| !self.cleared.contains_key(it)).cloned().collect();
        if self.round.is_none() && !unjudged.is_empty() {
            self.round = Some((Round::begin(self.tracker, snapshot)?, unjudged));
        }
        let awaited = match self.round.as_mut().map(|(round, _)| round.standing(self.flow, self.tracker, snapshot)) {
            // The next step goes on from this ledger, or a later one.
            Some(Ok(ledger)) => return self.clear(&ledger),
            Some(Err(missing)) => missing,
            None => String::new(),
        };
        let (mut held, started) = (BTreeMap::new(), Instant::now());
        for (folder, entry) in &due {
            let reason = match self.cleared.get(folder) {
                Some(cleared) if started.elapsed() >= LONGEST_STEP => Some(cleared.hindrance.clone()),
                Some(_) => self.conclude(entry, snapshot),
                None => Some(awaited.clone()),
            };
            held.extend(reason.map(|reason| (folder.clone(), reason)));
        }
        self.report(held);
        self.clerk.commit()?;
        let failure = self.cleared.values().filter_map(|it| it.failure.as_ref()).min();
        failure.map_or(Ok(()), |failure| Err(anyhow::anyhow!("{failure}")))
    }

    /// At the end of a drain, which has read all that had arrived by this time.
    pub fn conclude_all(&mut self, snapshot: &Snapshot, as_of: i64) -> Result<()> {
        let is_due = |it: &Entry| near_deadline(it.table, it.partition).is_some_and(|deadline| deadline <= as_of);
        self.cleared = Cleared::as_of(snapshot, Entry::all(self.flow, snapshot).map(|entry| entry.folder()));
        for entry in Entry::all(self.flow, snapshot).filter(is_due) {
            if let Some(reason) = self.conclude(&entry, snapshot) {
                tracing::warn!("{}: {:?} has no marker yet: {reason}", entry.table.sink, entry.partition);
            }
        }
        self.clerk.commit()
    }

    fn clear(&mut self, ledger: &Snapshot) -> Result<()> {
        let Some((_, folders)) = &self.round else { return Ok(()) };
        let open = ledger.unpublished().filter(|file| file.is_open && folders.contains(&file.name.parent()));
        let open: Vec<_> = open.map(|file| file.name.clone()).collect();
        if !open.is_empty() {
            self.tracker.amend(|_, pending| pending.closing.extend(open.iter().cloned()))?;
        }
        self.cleared.extend(Cleared::as_of(ledger, folders.iter().cloned()));
        self.round = None;
        Ok(())
    }

    /// Returns why the partition is still on the agenda.
    fn conclude(&mut self, entry: &Entry, snapshot: &Snapshot) -> Option<String> {
        let folder = entry.folder();
        let cleared = self.cleared.get_mut(&folder)?;
        if Instant::now() < cleared.look_at {
            return Some(cleared.hindrance.clone());
        }
        let outcome = cleared.unpublished(self.flow, snapshot).and_then(|file| match file {
            Some(reason) => Ok(Some(reason)),
            None => self.clerk.mark(entry, snapshot.pending().quality, cleared.sequence),
        });
        cleared.failure = outcome.as_ref().err().map(|error| format!("{error:#}"));
        let Some(hindrance) = outcome.unwrap_or_else(|_| cleared.failure.clone()) else {
            self.cleared.remove(&folder);
            return None;
        };
        // What waits for an operator is not looked at all the time.
        let waited = Duration::from_millis(now().saturating_sub(due_at(entry).unwrap_or(0)).max(0) as u64);
        let pause = if cleared.files.is_empty() { waited.clamp(LOOK_AGAIN, LOOK_AGAIN_RARELY) } else { LOOK_AGAIN };
        (cleared.look_at, cleared.hindrance) = (Instant::now() + pause, hindrance);
        Some(cleared.hindrance.clone())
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
        *self.flow.completion.held.lock() = held;
    }
}

impl Cleared {
    fn as_of(ledger: &Snapshot, folders: impl Iterator<Item = Location>) -> HashMap<Location, Self> {
        let (sequence, look_at, hindrance) = (ledger.sequence(), Instant::now(), "other partitions are marked first");
        let new = || Self { sequence, files: Vec::new(), look_at, hindrance: hindrance.to_owned(), failure: None };
        let mut all: HashMap<_, _> = folders.map(|folder| (folder, new())).collect();
        for file in ledger.unpublished() {
            all.entry(file.name.parent()).and_modify(|cleared| cleared.files.push(file.name.clone()));
        }
        all
    }

    /// Names a file that is not published. The ledger lists one for a while after it is.
    fn unpublished(&mut self, flow: &Flow, snapshot: &Snapshot) -> Result<Option<String>> {
        if snapshot.sequence() < self.sequence {
            return Ok(Some("the ledger is yet to be read again".to_owned()));
        }
        while let Some(name) = self.files.last() {
            if let Some(file) = snapshot.unpublished().find(|file| file.name == name)
                && !flow.stores.of(name).exists(name)?
            {
                let (agent, step) = (file.agent.unwrap_or_default(), if file.is_open { "closed" } else { "published" });
                return Ok(Some(format!("the agent {agent} has not {step} {}", name.name())));
            }
            self.files.pop();
        }
        Ok(None)
    }
}

/// What comes after the deadline is gathered for a while, or each straggler would make a file and a revision.
fn due_at(entry: &Entry) -> Option<i64> {
    let (deadline, rules) = (near_deadline(entry.table, entry.partition)?, entry.table.completeness?);
    let since = entry.item.since;
    Some(if since < deadline { deadline } else { since.saturating_add(rules.revise_after.as_millis() as i64) })
}
