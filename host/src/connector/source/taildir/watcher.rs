//! Decides when the files are polled, when the folders are scanned, and when a generation is closed or forgotten.
//!
//! A *poll* checks the active files, a *sweep* checks every file and folder for changes, and a *scan* lists the folders
//! again. The pauses grow with the number of files, so that watching takes only a small share of a core.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_core::fault::Fault;
use weir_storage::ledger::Urgency;

use super::clock::{self, Time};
use super::files::Files;
use super::generation::{FileState, Generation};
use super::keys::Taildir;
use super::listing::Stat;
use super::readiness::DELETED_GRACE;
use super::reconcile::{Growth, ScanKind, ScanResult, reconcile};
use super::record::Form;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Added to the pause for each file that was checked.
const PAUSE_PER_FILE: Duration = Duration::from_micros(200);
/// The longest time between scans, when no folder seems to change.
const SCAN_EVERY: Duration = Duration::from_secs(10);
/// An absent generation is remembered for this long, unless [`REMEMBERED`] later generations are absent too.
const REMEMBERED_FOR: Duration = Duration::from_secs(30 * 86_400);
const REMEMBERED: usize = 10_000;
/// How long an absent generation is remembered if nothing of it was read. It then serves only to classify its
/// successors.
const REMEMBERED_BRIEFLY: Duration = Duration::from_secs(10);

pub struct Watcher {
    plan: Arc<Taildir>,
    pub files: Files,
    /// Set when the ledger has something new to record.
    pub urgency: Urgency,
    pub scanned_at: Time,
    pub lost_bytes: u64,
    pub unreadable: Fault,
    /// For a drain: the files that were there at its start, and may yet turn out to be logs of their own.
    pub awaited: Option<HashSet<PathBuf>>,
    growth: Growth,
    folders: BTreeMap<PathBuf, Option<Stat>>,
    /// When the last sweep or scan began.
    looked_at: Time,
    /// When the next poll, sweep and scan are due.
    next_poll: Instant,
    next_sweep: Instant,
    next_scan: Instant,
}

impl Watcher {
    pub fn new(plan: Arc<Taildir>) -> Self {
        Self {
            unreadable: Fault::new(&plan.name),
            plan,
            files: Files::default(),
            urgency: Urgency::Never,
            scanned_at: 0,
            lost_bytes: 0,
            awaited: None,
            growth: Growth::default(),
            folders: BTreeMap::new(),
            looked_at: 0,
            next_poll: clock::now(),
            next_sweep: clock::now(),
            next_scan: clock::now(),
        }
    }

    /// For a drain: limits each generation to its present end. Later text is tracked, and not read.
    pub fn limit_to_current_ends(&mut self, awaited: HashSet<PathBuf>) {
        self.awaited = Some(awaited);
        // A generation whose file has not been found yet gets no limit, because the file may turn out to be longer.
        self.files.iter_mut().filter(|(_, it)| !it.needs_check).for_each(|(_, it)| it.limit = limit_of(it));
    }

    pub fn until_next_look(&self) -> Duration {
        self.next_poll.min(self.next_sweep).saturating_duration_since(clock::now())
    }

    pub fn make_next_scan_full(&mut self) {
        self.next_scan = clock::now();
    }

    pub fn ask_for_checkpoint(&mut self) {
        self.urgency = self.urgency.max(Urgency::Usual);
    }

    /// Polls, sweeps or scans, if any of them is due.
    pub fn look_if_due(&mut self) {
        if !self.until_next_look().is_zero() {
            return;
        }
        let pause = |files: usize| clock::now() + LOOK_EVERY + PAUSE_PER_FILE * files.min(50_000) as u32;
        let (plan, last_look) = (self.plan.clone(), self.looked_at);
        if clock::now() >= self.next_sweep {
            let (started, mut examined) = (clock::wall(), self.folders.len());
            let is_unchanged = clock::now() < self.next_scan
                && self.folders.iter().all(|(folder, stat)| Stat::of(folder) == *stat)
                && self.files.iter_mut().filter(|(_, it)| is_watched(it)).all(|(_, it)| {
                    examined += 1;
                    refresh(it, last_look)
                });
            if !is_unchanged {
                examined = self.scan(ScanKind::Running(self.scanned_at)).examined + self.folders.len();
            }
            self.release_idle(&plan);
            self.files.find_active();
            (self.looked_at, self.next_sweep) = (started, pause(examined));
        } else {
            for number in Vec::from_iter(self.files.active().filter(|(_, it)| is_watched(it)).map(|(number, _)| number))
            {
                if !self.files.get_mut(number).is_some_and(|generation| refresh(generation, last_look)) {
                    self.make_next_scan_full();
                }
            }
        }
        self.next_poll = pause(self.files.active().count());
        // With few files, the next sweep is due at almost the same time, and replaces the poll.
        if self.next_sweep < self.next_poll + LOOK_EVERY {
            self.next_poll = self.next_sweep;
        }
    }

    pub fn scan(&mut self, scan_kind: ScanKind) -> ScanResult {
        let first_new = self.files.next_number;
        (self.scanned_at, self.looked_at) = (clock::wall(), clock::wall());
        let mut result = reconcile(&self.plan, &mut self.files, &mut self.growth, scan_kind);
        if let Some(awaited) = &mut self.awaited {
            for (_, new) in self.files.iter_mut().filter(|(number, _)| *number >= first_new) {
                new.limit = if awaited.contains(&new.record.path) { limit_of(new) } else { Some(0) };
            }
            awaited.retain(|path| result.waiting.contains(path));
        }
        match &result.trouble {
            Some(trouble) => self.unreadable.raise(trouble.clone()),
            None => self.unreadable.clear(),
        }
        if result.is_changed {
            self.urgency = Urgency::Soon;
        }
        self.folders = std::mem::take(&mut result.folders);
        let is_settled = !result.is_unsettled && !self.folders.values().flatten().any(Stat::is_recent);
        self.next_scan = clock::now() + if is_settled { SCAN_EVERY } else { Duration::ZERO };
        result
    }

    /// Closes idle files, and forgets generations that are long gone. Anything that a rewind could need is kept.
    fn release_idle(&mut self, plan: &Taildir) {
        let (now, mut absent, mut has_changes) = (clock::wall(), Vec::new(), false);
        for (number, generation) in self.files.iter_mut().filter(|(_, it)| it.is_committed()) {
            if generation.open_text().is_some() && generation.unread() == 0 && is_idle(plan, generation) {
                if generation.record.is_held {
                    let with_folder = generation.record.path.parent().is_some_and(|folder| !folder.is_dir());
                    generation.set_absent(super::record::Absence { since: now, with_folder });
                    has_changes = true;
                }
                generation.close();
            }
            absent.extend(generation.record.absence.map(|absence| (absence.since, number)));
        }
        self.report_losses();
        absent.sort_unstable();
        // Generations that vanished together, as with a volume, are kept or forgotten together.
        let oldest_kept = absent.len().checked_sub(REMEMBERED).map_or(0, |index| absent[index].0);
        for (since, number) in absent {
            let is_forgotten = |it: &Generation| {
                let may_come_back = it.record.head.offset > 0 || it.record.absence.is_some_and(|it| it.with_folder);
                let is_distinctive = may_come_back && (it.group.is_some() || it.record.offset() > 0);
                (since < oldest_kept
                    || clock::age(since) > if is_distinctive { REMEMBERED_FOR } else { REMEMBERED_BRIEFLY })
                    && !it.has_changed()
            };
            if self.files.get(number).is_some_and(is_forgotten) {
                self.files.forget(number);
            }
        }
        if has_changes {
            self.ask_for_checkpoint();
        }
    }

    /// Logs and counts the bytes that are newly lost. A generation waits until it is committed, because a rewind would
    /// change the count.
    pub fn report_losses(&mut self) {
        let is_due = |it: &Generation| it.lost() > 0 && it.is_committed() && !it.loss.is_reported;
        for number in Vec::from_iter(self.files.active().filter(|(_, it)| is_due(it)).map(|(number, _)| number)) {
            let Some(generation) = self.files.get_mut(number) else { continue };
            tracing::error!(
                "{}: {} bytes of {:?} were truncated or deleted before they were delivered, and no copy was found \
                 (help: rotate by renaming, and keep old logs in the log's folder for a while)",
                self.plan.name,
                generation.lost(),
                generation.record.path
            );
            self.lost_bytes += generation.lost();
            generation.loss.is_reported = true;
        }
    }
}

/// Where a drain stops in a generation. A compressed file does not grow, so it is read to its end.
fn limit_of(generation: &Generation) -> Option<u64> {
    (generation.record.form == Form::Plain).then(|| generation.record.length())
}

fn is_watched(generation: &Generation) -> bool {
    generation.is_followed() && !generation.is_absent()
}

/// Checks a generation's file without listing its folder. False if the file no longer holds the generation.
fn refresh(generation: &mut Generation, last_look: Time) -> bool {
    let stat = if generation.record.is_held {
        generation.held().map(|(stat, _)| stat)
    } else {
        Stat::of(&generation.record.path)
    };
    let stat = stat.filter(|stat| stat.is_same_file(&generation.record.stat));
    let is_intact = stat.is_some_and(|stat| matches!(generation.look(stat, last_look), Ok(FileState::Intact)));
    generation.release();
    is_intact
}

/// Whether the file can be closed. A held file cannot be opened again, so its writer must have left it.
fn is_idle(plan: &Taildir, generation: &Generation) -> bool {
    if !generation.record.is_held {
        return generation.quiet_for() >= plan.idle_timeout;
    }
    let is_deleted = generation.held().is_some_and(|(_, is_deleted)| is_deleted);
    let grace = if is_deleted { DELETED_GRACE.min(plan.idle_timeout) } else { plan.idle_timeout };
    clock::since(generation.changed) >= grace && generation.has_writer() != Some(true)
}
