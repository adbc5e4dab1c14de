//! Decides when the folders are looked at, and when a file is let go.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::followed::Presence;
use super::keys::Taildir;
use super::listing::{self, Stat, Time};
use super::reconcile::{Files, Occasion, Outcome, reconcile};
use crate::fault::Fault;
use crate::ledger::Urgency;

const SCAN_EVERY: Duration = Duration::from_millis(100);
/// Added for each file, so that watching many costs a small share of a core.
const PAUSE_PER_FILE: Duration = Duration::from_micros(200);
const FULL_SCAN_EVERY: Duration = Duration::from_secs(10);
/// A folder's time is coarse: one as recent as this can change again without moving.
const RECENT: Duration = Duration::from_secs(2);
/// A generation that is gone still tells which of its successors were missed.
const GONE_IS_REMEMBERED: Duration = Duration::from_secs(10);

pub struct Watcher {
    plan: Arc<Taildir>,
    pub files: Files,
    /// Set when the ledger has something new to record.
    pub urgency: Urgency,
    pub scanned_at: Time,
    pub lost_bytes: u64,
    /// The ledger knows what had become of every file by this time.
    pub recorded_at: Instant,
    pub unreadable: Fault,
    is_frozen: bool,
    next_scan: Instant,
    next_full_scan: Instant,
    folder_times: Vec<Option<Time>>,
}

impl Watcher {
    pub fn new(plan: Arc<Taildir>, files: Files) -> Self {
        Self {
            unreadable: Fault::new(&plan.name),
            plan,
            files,
            urgency: Urgency::Never,
            scanned_at: 0,
            lost_bytes: 0,
            recorded_at: Instant::now(),
            is_frozen: false,
            next_scan: Instant::now(),
            next_full_scan: Instant::now(),
            folder_times: Vec::new(),
        }
    }

    /// For a drain: what is written from now on is tracked, and not read.
    pub fn freeze(&mut self) {
        self.is_frozen = true;
        self.files.all.values_mut().for_each(|file| file.limit = Some(file.record.stat.size));
    }

    pub fn until_next_scan(&self) -> Duration {
        self.next_scan.saturating_duration_since(Instant::now())
    }

    pub fn make_next_scan_full(&mut self) {
        self.next_full_scan = Instant::now();
    }

    pub fn scan_if_due(&mut self) {
        if Instant::now() < self.next_scan {
            return;
        }
        let mut examined = self.files.all.len();
        if Instant::now() >= self.next_full_scan || self.folder_times != self.read_folder_times() || !self.refresh() {
            examined = examined.max(self.full_scan(Occasion::Running).examined);
        }
        self.let_go();
        self.next_scan = Instant::now() + SCAN_EVERY + PAUSE_PER_FILE * examined.min(50_000) as u32;
    }

    pub fn full_scan(&mut self, occasion: Occasion) -> Outcome {
        (self.scanned_at, self.folder_times) = (listing::time(SystemTime::now()), self.read_folder_times());
        let first_new = self.files.next_number;
        let outcome = reconcile(&self.plan, &mut self.files, occasion);
        if self.is_frozen {
            self.files.all.range_mut(first_new..).for_each(|(_, file)| file.limit = Some(0));
        }
        match &outcome.trouble {
            Some(trouble) => self.unreadable.raise(trouble.clone()),
            None => self.unreadable.clear(),
        }
        if outcome.is_changed {
            self.urgency = Urgency::Soon;
        }
        let is_recent = |time: &Time| Duration::from_nanos(time.abs_diff(self.scanned_at)) < RECENT;
        let is_settled = !outcome.is_unsettled && !self.folder_times.iter().flatten().any(is_recent);
        self.next_full_scan = Instant::now() + if is_settled { FULL_SCAN_EVERY } else { Duration::ZERO };
        outcome
    }

    fn read_folder_times(&self) -> Vec<Option<Time>> {
        let time = |folder| fs::metadata(folder).ok().map(|metadata| Stat::from(metadata).modified);
        self.plan.groups.iter().map(|group| time(&group.folder)).collect()
    }

    /// Enough while no folder has changed. False if a file turns out not to be what it was.
    fn refresh(&mut self) -> bool {
        self.files.all.values_mut().filter(|file| file.group.is_some() && file.presence != Presence::Gone).all(|file| {
            let stat = match file.presence {
                Presence::Held => file.held().map(|(stat, _)| stat),
                _ => fs::metadata(&file.record.path).ok().map(Stat::from),
            };
            let stat = stat.filter(|stat| stat.is_same_file(&file.record.stat));
            let is_intact = stat.is_some_and(|stat| file.update(stat).unwrap_or(false));
            file.close_if_scarce();
            is_intact
        })
    }

    /// Closes idle files and forgets those that are gone, once no rewind could need them.
    pub fn let_go(&mut self) {
        self.files.all.retain(|_, file| {
            if !file.is_committed() {
                return true;
            }
            if file.presence == Presence::Gone && file.unread() > 0 {
                tracing::error!(
                    "{}: {} bytes of {:?} were truncated or deleted before they were delivered, and no copy was found \
                     (help: rotate by renaming, and keep old logs uncompressed for a while)",
                    self.plan.name,
                    file.unread(),
                    file.record.path
                );
                self.lost_bytes += file.unread();
                file.limit = Some(0);
                self.urgency = self.urgency.max(Urgency::Usual);
            }
            if file.is_open() && file.unread() == 0 && file.is_quiet(self.plan.idle_timeout) {
                file.close();
                if file.presence == Presence::Held {
                    file.set_presence(Presence::Gone);
                    self.urgency = self.urgency.max(Urgency::Usual);
                }
            }
            file.presence != Presence::Gone
                || file.changed.elapsed() < GONE_IS_REMEMBERED
                || file.changed >= self.recorded_at
        });
    }
}
