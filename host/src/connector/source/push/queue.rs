//! Carries records from a source's producers to its log, with group commit.
//!
//! One thread writes all the records that have arrived since its last write as a *group*, and syncs once for the group.
//! A failed write is retried until it succeeds or the source stops, and producers find no room meanwhile.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use anyhow::Result;
use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;
use weir_core::fault::Fault;
use weir_storage::channel_log::{Appender, Position, Settings};

use super::Parcel;

/// When this many bytes are waiting to be written, producers wait for the disk.
const MOST_UNWRITTEN: usize = 8 << 20;
/// Records that no client waits for are gathered for this long, so that they share one sync.
const GATHER_FOR: Duration = Duration::from_millis(20);
const RETRY_AFTER: Duration = Duration::from_millis(200);
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub struct Queue {
    name: String,
    /// The most bytes that the log may hold beyond the last checkpoint.
    pub capacity: u64,
    state: Mutex<State>,
    /// Wakes the writing thread.
    work: Condvar,
    /// Wakes producers.
    changes: watch::Sender<()>,
    pub fault: Fault,
    pub counters: Mutex<BTreeMap<&'static str, u64>>,
}

struct State {
    /// The records of the group that is being gathered.
    records: Vec<u8>,
    events: u64,
    /// The number of the group that is being gathered. The first group is 1.
    group: u64,
    /// The number of the last group that is on disk.
    synced: u64,
    /// The number of the last group that a client waits for.
    awaited: u64,
    /// The writing thread is running.
    is_open: bool,
    is_ending: bool,
    is_failing: bool,
    /// The length of each segment of the log, from the segment of the last checkpoint on.
    segments: BTreeMap<u64, u64>,
    /// The position of the last checkpoint.
    taken: Position,
}

impl State {
    fn bytes_after(&self, position: Position) -> u64 {
        let passed = |segment| if segment == position.segment { position.offset } else { 0 };
        self.segments.range(position.segment..).map(|(&segment, length)| length.saturating_sub(passed(segment))).sum()
    }
}

impl Queue {
    pub fn new(settings: &Settings, capacity: u64, taken: Position) -> Result<Self> {
        let length = |segment| Some((segment, std::fs::metadata(settings.folder.closed(segment).path()).ok()?.len()));
        let state = State {
            records: Vec::new(),
            events: 0,
            group: 1,
            synced: 0,
            awaited: 0,
            is_open: false,
            is_ending: false,
            is_failing: false,
            segments: settings.folder.list()?.closed.into_iter().filter_map(length).collect(),
            taken,
        };
        Ok(Self {
            name: settings.name.clone(),
            capacity,
            state: Mutex::new(state),
            work: Condvar::new(),
            changes: watch::Sender::new(()),
            fault: Fault::new(&settings.name),
            counters: Mutex::default(),
        })
    }

    /// Whether producers may add events. An empty log has room, however small its capacity.
    pub fn has_room(&self) -> bool {
        let state = self.state.lock();
        let waiting = state.bytes_after(state.taken) + state.records.len() as u64;
        !state.is_failing && state.records.len() < MOST_UNWRITTEN && waiting < self.capacity.max(1)
    }

    /// Whether the records that wait to be written are within their limit.
    pub fn has_memory(&self) -> bool {
        self.state.lock().records.len() < MOST_UNWRITTEN
    }

    /// Queues the events, and returns the number of their group. If the log is closed, drops them and returns `None`.
    pub fn put(&self, parcel: &mut Parcel) -> Option<u64> {
        let (events, records) = (parcel.events(), parcel.take());
        if events == 0 {
            return Some(0);
        }
        let mut state = self.state.lock();
        if !state.is_open {
            drop(state);
            self.report_loss(events);
            return None;
        }
        if state.records.is_empty() {
            state.records = records;
        } else {
            state.records.extend_from_slice(&records);
        }
        if state.events == 0 || state.records.len() >= MOST_UNWRITTEN / 2 {
            self.work.notify_one();
        }
        state.events += events;
        Some(state.group)
    }

    /// Waits until the group is on disk. False if the log was closed before the group was written.
    pub async fn wait_for_sync(&self, group: u64) -> bool {
        let outcome = || {
            let mut state = self.state.lock();
            if state.awaited < group {
                state.awaited = group;
                self.work.notify_one();
            }
            (state.synced >= group || !state.is_open).then_some(state.synced >= group)
        };
        self.wait_for(outcome).await
    }

    /// Calls `outcome` until it returns a value. Calls it again whenever there may be more room, or a group has been
    /// synced.
    pub async fn wait_for<T>(&self, outcome: impl Fn() -> Option<T>) -> T {
        let mut changes = self.changes.subscribe();
        loop {
            if let Some(outcome) = outcome() {
                return outcome;
            }
            changes.changed().await.ok();
        }
    }

    pub fn wake_producers(&self) {
        self.changes.send_replace(());
    }

    /// Notes that the flow has committed every event before this position, which makes room.
    pub fn note_taken(&self, taken: Position) {
        let mut state = self.state.lock();
        (state.segments, state.taken) = (state.segments.split_off(&taken.segment), taken);
        self.wake_producers();
    }

    pub fn bytes_between(&self, from: Position, to: Position) -> u64 {
        let state = self.state.lock();
        state.bytes_after(from).saturating_sub(state.bytes_after(to))
    }

    /// Starts accepting events. A thread must then run [`Self::write`].
    pub fn open(&self) {
        let mut state = self.state.lock();
        (state.is_open, state.is_ending, state.is_failing) = (true, false, false);
    }

    /// Makes [`Self::write`] return once it has tried to write the queued records.
    pub fn end(&self) {
        self.state.lock().is_ending = true;
        self.work.notify_one();
    }

    /// The loop of the writing thread.
    pub fn write(&self, mut appender: Appender) {
        while let Some((group, mut records, events)) = self.next_group() {
            if events > 0 && !self.write_group(&mut appender, group, &mut records) {
                let mut state = self.state.lock();
                (state.is_open, state.records) = (false, Vec::new());
                let lost = events + mem::take(&mut state.events);
                drop(state);
                self.report_loss(lost);
                break;
            }
            match appender.roll_if_due() {
                Ok(()) => self.fault.clear(),
                Err(error) => self.fault.raise(format!("{error:#}. The last segment grows meanwhile")),
            }
        }
        self.wake_producers();
    }

    /// Waits for the next group, and returns its number, its records and their count, which may be zero. `None` once
    /// the log is closed.
    fn next_group(&self) -> Option<(u64, Vec<u8>, u64)> {
        let mut state = self.state.lock();
        self.work.wait_while_for(&mut state, |state| state.events == 0 && !state.is_ending, LONGEST_SLEEP);
        let can_wait = |it: &mut State| it.awaited < it.group && it.records.len() < MOST_UNWRITTEN / 2 && !it.is_ending;
        if state.events > 0 {
            self.work.wait_while_for(&mut state, can_wait, GATHER_FOR);
        } else if state.is_ending {
            state.is_open = false;
            return None;
        }
        state.group += 1;
        Some((state.group - 1, mem::take(&mut state.records), mem::take(&mut state.events)))
    }

    /// Retries the write until it succeeds. False if the source stops first.
    fn write_group(&self, appender: &mut Appender, group: u64, records: &mut [u8]) -> bool {
        loop {
            let is_last_try = self.state.lock().is_ending;
            let written = appender.append(records);
            if let Err(error) = &written {
                self.fault.raise(format!("{error:#}. Clients wait, and it will be tried again"));
            }
            let mut state = self.state.lock();
            state.is_failing = written.is_err();
            if let Ok((segment, length)) = written {
                state.segments.insert(segment, length);
                state.synced = group;
                drop(state);
                self.wake_producers();
                return true;
            }
            if is_last_try {
                return false;
            }
            self.work.wait_while_for(&mut state, |state| !state.is_ending, RETRY_AFTER);
        }
    }

    pub fn count(&self, what: &'static str, more: u64) {
        *self.counters.lock().entry(what).or_default() += more;
    }

    fn report_loss(&self, events: u64) {
        self.count("dropped", events);
        tracing::error!(
            "{}: it stopped with events that it could not write, and had not acknowledged: {events}",
            self.name
        );
    }
}
