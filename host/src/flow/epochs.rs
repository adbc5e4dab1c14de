//! Divides what a source reads into epochs, and keeps the entries from which a table's manifest learns what each epoch
//! has read and written.
//!
//! A redo replaces whole epochs, and a source forgets its oldest input first. So a version's first epochs are short,
//! and each is about as long as all before it, up to an hour.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_core::event::{Epoch, Guest, Lineage};
use weir_core::ids::random_name;
use weir_storage::ledger::Writer;
use weir_storage::manifest::{Entry, Reader, StretchEntry, Stretches, Tally, VersionCounts, now};
use weir_storage::store::Location;

use crate::topology::{FlowPlan, PlannedSource};

const FEWEST_EVENTS: u64 = 1000;
/// Each epoch has an entry for each of its streams, so an epoch of many streams is longer.
const FEWEST_EVENTS_PER_STREAM: u64 = 100;
const LONGEST: Duration = Duration::from_secs(3600);
const LONGEST_PER_STREAM: Duration = Duration::from_secs(60);
const LONGEST_OF_ALL: Duration = Duration::from_secs(86_400);
/// How many of its latest epochs a sink goes on counting. For an older epoch it begins another tally.
const SINK_TALLIES: usize = 64;

/// Entries for a checkpoint, each with the root of its table.
pub type Entries = Vec<(Location, Arc<Entry>)>;

/// Follows the batches of one source, in their order, for one attempt.
pub struct EpochTracker {
    /// The tables that the source's events reach, each with the source's channels that lead there.
    tables: BTreeMap<Location, Vec<usize>>,
    salt: String,
    /// The lineage with which the source's own events start.
    start: Arc<Lineage>,
    /// The lineage of the last batch, after what it was made of. Batches with equal lineages share one `Arc`.
    latest: (Arc<Lineage>, Vec<Arc<Guest>>, Arc<Lineage>),
    /// The epochs that the next checkpoint may have to record. Only the last can be open.
    epochs: Vec<Tracked>,
    /// When the last epoch began, and how many events its version had read by then.
    last_began: i64,
    events_before: u64,
}

struct Tracked {
    epoch: Epoch,
    reader: Reader,
    since: Instant,
    is_open: bool,
    counts: VersionCounts,
    /// By the channel's place in the plan.
    sent: BTreeMap<usize, u64>,
    stretches: Stretches,
    changed_stretches: BTreeSet<usize>,
    revision: u64,
    is_changed: bool,
}

impl EpochTracker {
    pub fn new(plan: &FlowPlan, source: &PlannedSource) -> Self {
        // The events of a file channel are in the epochs of the sources that filled the channel.
        let is_file_channel = plan.exit().is_some() && source.plan.log().is_some();
        let tables = if is_file_channel { BTreeMap::new() } else { plan.tables_of(source) };
        let start = Arc::new(source.lineage());
        let latest = (start.clone(), Vec::new(), start.clone());
        Self { tables, salt: plan.salt_of(source), start, latest, epochs: Vec::new(), last_began: 0, events_before: 0 }
    }

    /// The lineage of the events that these guests have made. `brought` is the lineage that the batch came with.
    pub fn lineage(&mut self, brought: Option<&Arc<Lineage>>, guests: &[Arc<Guest>]) -> Arc<Lineage> {
        let start = brought.unwrap_or(&self.start);
        if (start, guests) != (&self.latest.0, &self.latest.1) {
            let mut lineage = Lineage::clone(start);
            lineage.guests.extend(guests.iter().map(|guest| guest.salted(&self.salt)));
            self.latest = (start.clone(), guests.to_vec(), lineage.into());
        }
        self.latest.2.clone()
    }

    /// Adds a batch that the source has read to an epoch of this version. `None` if the source reaches no table.
    pub fn begin_batch(&mut self, version: &Arc<Lineage>, stretches: Stretches) -> Option<Epoch> {
        self.tables.first_key_value()?;
        let (now, last) = (now(), self.epochs.last_mut());
        if !last.as_ref().is_some_and(|it| it.reader.version == *version && it.has_room(self.events_before)) {
            let same_version = last.map(Tracked::end).filter(|it| it.reader.version == *version);
            self.events_before = same_version.map_or(0, |it| self.events_before + it.counts.read);
            self.last_began = now.max(self.last_began + 1);
            self.epochs.push(Tracked::new(version, self.last_began));
        }
        let open = self.epochs.last_mut()?;
        open.changed_stretches.extend(stretches.into_keyed().map(|(key, stretch)| open.stretches.add(key, stretch)));
        (open.reader.last, open.is_changed) = (now.max(open.reader.last), true);
        Some(open.epoch)
    }

    /// Counts the batch that was begun last. `sent` has the events that each channel has taken.
    pub fn finish_batch(&mut self, counts: VersionCounts, sent: &[(usize, u64)]) {
        if let Some(open) = self.epochs.last_mut() {
            open.counts += counts;
            sent.iter().for_each(|(channel, events)| *open.sent.entry(*channel).or_default() += events);
        }
    }

    /// Returns the entries that have changed since the last call. With `ends_epoch`, the next batch begins an epoch.
    pub fn take_entries(&mut self, writer: &Writer, ends_epoch: bool) -> Entries {
        if let Some(last) = self.epochs.last_mut().filter(|_| ends_epoch) {
            last.end();
        }
        let mut entries = Vec::new();
        for tracked in self.epochs.iter_mut().filter(|tracked| tracked.is_changed) {
            (tracked.revision, tracked.is_changed) = (tracked.revision + 1, false);
            let Tracked { epoch, revision, .. } = *tracked;
            let open_in = tracked.is_open.then(|| (writer.snapshot().ledger_id().to_owned(), writer.id().to_string()));
            let changed = std::mem::take(&mut tracked.changed_stretches);
            let stretch = |number| StretchEntry { epoch, number, stretch: tracked.stretches.get(number).clone() };
            let stretches = Vec::from_iter(changed.into_iter().map(stretch).map(Entry::Stretch).map(Arc::new));
            for (table, channels) in &self.tables {
                let counts = VersionCounts {
                    sent: channels.iter().filter_map(|it| tracked.sent.get(it)).sum(),
                    ..tracked.counts
                };
                let reader = Some(Reader { open_in: open_in.clone(), ..tracked.reader.clone() });
                let tally =
                    Arc::new(Entry::Tally(Tally { epoch, id: Tally::OF_SOURCE.to_owned(), revision, counts, reader }));
                entries.extend(stretches.iter().chain([&tally]).map(|entry| (table.clone(), entry.clone())));
            }
        }
        self.epochs.drain(..self.epochs.len().saturating_sub(1));
        entries
    }
}

impl Tracked {
    fn new(version: &Arc<Lineage>, began: i64) -> Self {
        Self {
            epoch: Epoch::new(began),
            reader: Reader { version: version.clone(), first: began, last: began, arrived: None, open_in: None },
            since: Instant::now(),
            is_open: true,
            counts: VersionCounts::default(),
            sent: BTreeMap::new(),
            stretches: Stretches::default(),
            changed_stretches: BTreeSet::new(),
            revision: 0,
            is_changed: true,
        }
    }

    fn has_room(&self, events_before: u64) -> bool {
        let streams = u32::try_from(self.stretches.streams()).unwrap_or(u32::MAX);
        let most_events = events_before.max(FEWEST_EVENTS).max(FEWEST_EVENTS_PER_STREAM * u64::from(streams));
        let longest = LONGEST_PER_STREAM.saturating_mul(streams).clamp(LONGEST, LONGEST_OF_ALL);
        self.is_open && self.counts.read < most_events && self.since.elapsed() < longest
    }

    fn end(&mut self) -> &Self {
        self.is_changed |= std::mem::take(&mut self.is_open);
        self
    }
}

/// What one sink of a table has done with each epoch's events, in one attempt.
#[derive(Default)]
pub struct SinkTallies {
    tallies: BTreeMap<Epoch, Tally>,
    changed: BTreeSet<Epoch>,
}

impl SinkTallies {
    pub fn count(&mut self, epoch: Epoch, counts: VersionCounts) {
        let new = || Tally { epoch, id: random_name(), revision: 0, counts: VersionCounts::default(), reader: None };
        let tally = self.tallies.entry(epoch).or_insert_with(new);
        tally.counts += counts;
        tally.revision += 1;
        self.changed.insert(epoch);
    }

    /// Returns the entries that have changed since the last call.
    pub fn take_entries(&mut self, table: &Location) -> Entries {
        let entry = |epoch| (table.clone(), Arc::new(Entry::Tally(self.tallies[&epoch].clone())));
        let entries = std::mem::take(&mut self.changed).into_iter().map(entry).collect();
        while self.tallies.len() > SINK_TALLIES {
            self.tallies.pop_first();
        }
        entries
    }
}
