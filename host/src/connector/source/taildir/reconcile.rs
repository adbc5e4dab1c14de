//! One scan, which brings the known generations into line with the files in the folders.
//!
//! 1. Each generation is looked for by its inode.
//! 2. Each generation that is missing is looked for by its text, among the files that are left.
//! 3. The files that are still left are classified, and some become new generations.
//!
//! A step that finds a file changing leaves the file to the next scan, so no decision rests on an outdated listing.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::candidates::{Candidate, Candidates, Claim};
use super::clock::{self, Time};
use super::files::Files;
use super::generation::{FileState, Generation};
use super::keys::Taildir;
use super::listing::{self, Entry, Listing, Stat};
use super::new_files::{Classifier, Decision, ROTATION_LASTS};
use super::record::{Absence, Form};
use super::rotation;

/// A file that grows by less than [`COPY_PACE`] bytes in this time is not a copy that is still being made.
const COPY_SETTLE_TIME: Duration = Duration::from_secs(5);
const COPY_PACE: u64 = 1 << 20;

/// What came before a scan. The kind decides whether a rotated file can be a generation that was missed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScanKind {
    /// No scan came earlier, or Flume has run since. Files that are already rotated are not read.
    First,
    /// The first scan after a restart, with the time of the last scan that the ledger records.
    Restart(Time),
    /// Any later scan, with the time of the previous scan.
    Running(Time),
}

#[derive(Default)]
pub struct ScanResult {
    /// The ledger has something new to record.
    pub is_changed: bool,
    /// A file was changing during the scan, so another scan should follow at the next poll.
    pub is_unsettled: bool,
    /// The numbers of the new generations that are each the first of their log.
    pub new_logs: Vec<u64>,
    /// Files that are not read yet, because they may be copies.
    pub waiting: HashSet<PathBuf>,
    /// How many files were listed.
    pub examined: usize,
    /// The metadata of each folder that was listed.
    pub folders: BTreeMap<PathBuf, Option<Stat>>,
    /// The last error that kept a file or folder from being read.
    pub trouble: Option<String>,
}

/// Tracks the files that may be unfinished copies. By device and inode, it has a size and when the file had that size.
#[derive(Default)]
pub struct Growth(HashMap<(u64, u64), (u64, Instant)>);

struct Scan<'a> {
    plan: &'a Taildir,
    files: &'a mut Files,
    scan_kind: ScanKind,
    listing: Listing,
    /// The generations whose files must be classified again.
    unclassified: HashSet<u64>,
    /// The live paths of the logs for which an error interrupted the search for a generation.
    undecided: HashSet<PathBuf>,
    /// The files that were truncated inside a line whose start is in no copy. Their next line is only the rest of a
    /// line.
    truncated_inside_line: HashSet<(u64, u64)>,
    earlier: Growth,
    growth: &'a mut Growth,
    result: ScanResult,
}

/// Runs one scan.
pub fn reconcile(plan: &Taildir, files: &mut Files, growth: &mut Growth, scan_kind: ScanKind) -> ScanResult {
    let (listing, unclassified, undecided, truncated_inside_line, result) = Default::default();
    let earlier = std::mem::take(growth);
    let mut scan = Scan {
        plan,
        files,
        scan_kind,
        listing,
        unclassified,
        undecided,
        truncated_inside_line,
        earlier,
        growth,
        result,
    };
    scan.list(&[]);
    let mut missing = scan.find_by_inode();
    if missing.iter().filter_map(|&number| scan.files.get(number)).any(|it| it.is_followed() && !it.record.is_held) {
        // copytruncate copies first, so only a listing made after the truncation is sure to include the copy.
        scan.list(&missing);
        missing = scan.find_by_inode();
    }
    let mut candidates = scan.candidates(&missing);
    scan.place(missing, &mut candidates);
    scan.classify(candidates.into_fresh());
    scan.files.link_generations();
    scan.files.find_active();
    ScanResult { folders: scan.listing.folders, ..scan.result }
}

impl Growth {
    /// Whether the file has stopped growing. `earlier` is what the previous scan tracked.
    fn is_still(&mut self, earlier: &Self, entry: &Entry) -> bool {
        let before = earlier.0.get(&entry.stat.id()).filter(|(size, _)| entry.stat.size < size + COPY_PACE);
        let (size, since) = before.copied().unwrap_or((entry.stat.size, clock::now()));
        self.0.insert(entry.stat.id(), (size, since));
        clock::since(since) >= COPY_SETTLE_TIME
    }
}

impl Scan<'_> {
    /// Lists the groups' folders, and the folder of every followed generation. For a `missing` generation, and for a log
    /// that has just been rotated, the folders one level further down are listed too.
    fn list(&mut self, missing: &[u64]) {
        let is_followed = |it: &&Generation| it.is_followed() && !it.is_absent() && !it.record.is_held;
        let followed = self.files.iter().map(|(_, generation)| generation).filter(is_followed);
        let folders: BTreeSet<&Path> = followed.filter_map(|generation| generation.record.path.parent()).collect();
        let missing = missing.iter().filter_map(|&number| self.files.get(number)).filter(is_followed);
        let rotated = self.files.iter().map(|(_, generation)| generation).filter(|it| is_just_rotated(it));
        let left = missing
            .filter(|it| it.record.is_at_live_path() || it.unread() > 0)
            .chain(rotated)
            .filter_map(|it| it.record.path.parent());
        let below = BTreeSet::from_iter(left).into_iter().flat_map(listing::subfolders);
        let others = folders.into_iter().map(Path::to_owned).chain(below).collect();
        self.listing = Listing::default();
        self.listing = Listing::of(&self.plan.groups, others);
        if let Some((folder, error)) = self.listing.failures.last() {
            self.result.trouble =
                Some(format!("cannot read {folder:?}: {error} (help: check the file group's folder)"));
            self.result.is_unsettled = true;
        }
        self.result.examined = self.listing.entries.len();
    }

    /// Records an error. A file that has only vanished needs another scan, and no message.
    fn note(&mut self, path: &Path, error: &io::Error) {
        self.result.is_unsettled = true;
        if error.kind() != io::ErrorKind::NotFound {
            self.result.trouble = Some(format!("cannot read {path:?}: {error} (help: let the agent's user read it)"));
        }
    }

    fn last_look(&self) -> Time {
        if let ScanKind::Restart(time) | ScanKind::Running(time) = self.scan_kind { time } else { 0 }
    }

    /// Returns the generations that are not where they were: truncated, deleted or moved out of sight.
    fn find_by_inode(&mut self) -> Vec<u64> {
        let mut by_inode = Vec::from_iter(&self.listing.entries);
        by_inode.sort_unstable_by_key(|entry| entry.stat.inode);
        let unreadable = self.listing.failures.iter().filter(|(_, error)| error.kind() != io::ErrorKind::NotFound);
        let unreadable = Vec::from_iter(unreadable.map(|(folder, _)| folder));
        let (mut missing, mut errors, last_look) = (Vec::new(), Vec::new(), self.last_look());
        self.unclassified.clear();
        for (number, generation) in self.files.iter_mut().filter(|(_, generation)| !generation.is_absent()) {
            let (record, is_open) = (&generation.record, generation.open_text().is_some());
            let first = by_inode.partition_point(|entry| entry.stat.inode < record.stat.inode);
            let links = by_inode[first..].iter().take_while(|entry| entry.stat.inode == record.stat.inode);
            let is_it = |entry: &&&Entry| {
                let after_boot =
                    !is_open && (entry.path.parent() == record.path.parent() || entry.name() == record.name);
                entry.stat.is_same_file(&record.stat) || (after_boot && entry.stat.has_inode_of(&record.stat))
            };
            let found = links
                .filter(is_it)
                .min_by_key(|it| (it.name() != record.name, it.path != record.path, it.link.is_none()));
            let Some(entry) = found else {
                if is_open || !unreadable.iter().any(|folder| record.path.starts_with(folder)) {
                    missing.push(number);
                }
                continue;
            };
            if entry.path != record.path {
                generation.record.path.clone_from(&entry.path);
                generation.record.rotates |= entry.name() != generation.record.name;
                self.result.is_changed = true;
            }
            update_name(self.plan, generation, entry);
            generation.record.is_held = false;
            match generation.look(entry.stat, last_look) {
                Ok(FileState::Intact) => {}
                Ok(FileState::Unclassified) => _ = self.unclassified.insert(number),
                Ok(FileState::Replaced) => missing.push(number),
                Err(error) => errors.push((entry.path.clone(), error)),
            }
            generation.release();
        }
        errors.iter().for_each(|(path, error)| self.note(path, error));
        missing
    }

    /// The listed files that hold no followed generation.
    fn candidates(&mut self, missing: &[u64]) -> Candidates {
        let placed = self.files.iter().filter(|(number, it)| !it.is_absent() && missing.binary_search(number).is_err());
        let holders: HashMap<_, _> = placed.map(|(number, it)| (it.record.stat.id(), (number, it))).collect();
        let candidate = |entry: Entry| {
            let holder = holders.get(&entry.stat.id());
            let is_fresh = holder.is_none_or(|(number, _)| self.unclassified.contains(number));
            if holder.is_some_and(|(_, it)| it.is_followed()) && !is_fresh {
                return None;
            }
            let is_copy = holder.is_some_and(|(_, it)| it.record.is_skipped || it.record.is_blank());
            let (holder, matches) = (holder.map(|(number, _)| *number), self.plan.group_of(entry.name()).is_some());
            Some(Candidate { entry, holder, is_fresh, is_copy, matches, is_awaited: false })
        };
        Candidates::new(std::mem::take(&mut self.listing.entries).into_iter().filter_map(candidate).collect())
    }

    /// Looks for the file of each missing or absent generation. Later generations go first, because of two that begin
    /// alike, the later is likelier to have a copy. Absent generations go last.
    fn place(&mut self, mut missing: Vec<u64>, candidates: &mut Candidates) {
        missing.reverse();
        missing.sort_by_key(|&number| {
            self.files.get(number).map(|it| (!it.is_followed(), std::cmp::Reverse(it.record.since)))
        });
        if !candidates.is_empty() {
            missing.extend(self.files.iter().rev().filter(|(_, it)| it.is_absent()).map(|(number, _)| number));
        }
        let now = clock::wall();
        for number in missing {
            let Err(error) = self.place_one(number, candidates, now) else { continue };
            let Some(generation) = self.files.get_mut(number) else { continue };
            generation.needs_check = true;
            let (path, live_path) = (generation.record.path.clone(), generation.record.live_path().to_owned());
            self.undecided.insert(live_path);
            self.note(&path, &error);
        }
    }

    /// Moves a generation to the file that has its text. If there is none, the generation is held open or becomes
    /// absent.
    fn place_one(&mut self, number: u64, candidates: &mut Candidates, now: Time) -> io::Result<()> {
        let last_look = self.last_look();
        let Some(generation) = self.files.get_mut(number) else { return Ok(()) };
        let (was_held, old_file) = (generation.record.is_held, generation.record.stat.id());
        if !generation.is_absent() {
            let open = generation.held();
            generation.record.is_held = open.is_some();
            let look = open.map(|(stat, _)| generation.look(stat, last_look)).transpose()?;
            (generation.record.is_held, generation.is_current) = (look == Some(FileState::Intact), false);
        }
        let was_there = generation.record.absence.is_none_or(|absence| absence.with_folder);
        let mut is_truncated = was_there
            && !generation.record.is_held
            && generation.record.form == Form::Plain
            && candidates.has_file_of(&generation.record);
        let was_truncated = generation.record.was_truncated;
        generation.record.was_truncated |= is_truncated;
        let (ended_inside_line, length) = (generation.ends_inside_line, generation.record.length());
        let claim = candidates.claim(generation, is_truncated, |entry| self.growth.is_still(&self.earlier, entry))?;
        let mut remnant = None;
        match claim {
            Claim::Found(Candidate { entry, holder, .. }) => {
                let (left, is_held) = (generation.record.clone(), generation.record.is_held);
                let old = generation.move_to(Generation::open(&entry)?)?.filter(|_| is_held);
                remnant = old.map(|old| Generation::remnant(left, generation.group, old)).transpose()?;
                update_name(self.plan, generation, &entry);
                if entry.stat.id() == old_file || generation.is_current {
                    (generation.record.was_truncated, is_truncated) = (was_truncated && !generation.is_current, false);
                }
                tracing::debug!("{}: {:?} goes on in {:?}", self.plan.name, generation.record.name, entry.path);
                generation.release();
                self.result.is_changed = true;
                holder.into_iter().for_each(|holder| self.files.forget(holder));
            }
            _ if generation.is_absent() => return Ok(()),
            _ if generation.record.is_held => {
                if !was_held {
                    (generation.record.rotates, generation.changed) = (true, clock::now());
                    self.result.is_changed = true;
                }
            }
            Claim::Awaited => generation.needs_check = true,
            Claim::None => {
                let with_folder = generation.record.path.parent().is_some_and(|it| !self.listing.has_folder(it));
                generation.set_absent(Absence { since: now, with_folder });
                self.result.is_changed = true;
            }
        }
        let is_finished_by_copy = |it: &Generation| it.unread() > 0 && it.record.length() >= length;
        if is_truncated && ended_inside_line && !self.files.get(number).is_some_and(is_finished_by_copy) {
            self.truncated_inside_line.insert(old_file);
        }
        remnant.into_iter().for_each(|remnant| _ = self.files.add(remnant));
        Ok(())
    }

    /// Decides what each remaining file is, and adds the new generations.
    fn classify(&mut self, mut candidates: Vec<Candidate>) {
        candidates.retain(|it| it.matches || it.holder.is_some() || !rotation::originals(&it.entry.path).is_empty());
        if candidates.is_empty() {
            return;
        }
        let mut classifier = Classifier::new(self.plan, self.files, &candidates, self.scan_kind);
        // Originals come first, because a file with a rotated name is compared with its original.
        candidates.sort_by_cached_key(|it| {
            (
                it.entry.link.is_none(),
                it.holder.is_none() && !rotation::originals(&it.entry.path).is_empty(),
                it.entry.path.as_os_str().len(),
                it.entry.stat.modified,
            )
        });
        let first_new = self.files.next_number;
        for candidate in candidates {
            let Candidate { entry, holder, .. } = &candidate;
            // While the search for a generation of its log is undecided, the file could be a copy of that generation.
            let is_undecided = |path: &PathBuf| self.undecided.contains(path);
            if !self.undecided.is_empty() && rotation::originals(&entry.path).iter().any(is_undecided) {
                continue;
            }
            match classifier.classify(&candidate, self.files, || self.growth.is_still(&self.earlier, entry)) {
                Ok(Decision::Ignore) => holder.iter().for_each(|&holder| self.files.forget(holder)),
                Ok(Decision::Wait) => {
                    self.result.is_unsettled = true;
                    self.result.waiting.insert(entry.path.clone());
                }
                Ok(Decision::Record(mut new, is_new_log)) => {
                    let blank = holder.and_then(|holder| self.files.get(holder));
                    let cut = blank.map_or(0, |it| it.record.cursor.cut)
                        | u8::from(self.truncated_inside_line.contains(&entry.stat.id()));
                    if new.record.offset() == 0 {
                        (new.record.cursor.cut, new.committed.cut) = (cut, cut);
                    }
                    holder.iter().for_each(|&holder| self.files.forget(holder));
                    // The next scan looks in the subfolders for a generation that came just before this one.
                    self.result.is_unsettled |= is_just_rotated(&new);
                    classifier.note(self.files.next_number, &new);
                    new.release();
                    let number = self.files.add(*new);
                    self.result.new_logs.extend(is_new_log.then_some(number));
                    self.result.is_changed = true;
                }
                Err(error) => self.note(&entry.path, &error),
            }
        }
        self.note_unseen_ends(first_new);
    }

    /// Records a gap of unknown length for each generation that was replaced while the agent was down. A new generation
    /// shows that the log was in use. A log that has only vanished may have been old, and gets no gap.
    fn note_unseen_ends(&mut self, first_new: u64) {
        let folders = &self.listing.folders;
        // A folder that is younger than a file which was in it is a copy. A blank log has no text by which to find it
        // there.
        let is_blank_in_copy = |Generation { record, .. }: &Generation| {
            let folder = record.path.parent().and_then(|folder| *folders.get(folder)?);
            let is_copied = folder.is_some_and(|it| it.device != record.stat.device || it.born > record.stat.born);
            record.is_blank() && (is_copied || record.absence.is_some_and(|absence| absence.with_folder))
        };
        let is_unseen = |it: &Generation| {
            it.loss.is_unseen
                && it.is_absent()
                && it.record.is_at_live_path()
                && it.record.form == Form::Plain
                && clock::since(it.changed) < 2 * COPY_SETTLE_TIME
        };
        self.files.iter_mut().for_each(|(_, it)| it.loss.is_unseen &= !(it.is_absent() && is_blank_in_copy(it)));
        let unseen = self.files.iter().filter(|(_, it)| is_unseen(it) && it.is_followed());
        let unseen: HashMap<_, _> = unseen.map(|(number, it)| (&it.record.name, (number, it))).collect();
        // The unseen generations whose logs have a new generation, each with whether its end has been found after all.
        let mut renewed = BTreeMap::<_, bool>::new();
        for (_, new) in self.files.iter().rev().take_while(|(number, _)| *number >= first_new && !unseen.is_empty()) {
            for log in rotation::originals(&new.record.name).iter().chain([&new.record.name]) {
                let Some((number, old)) = unseen.get(log) else { continue };
                let is_rotated = !new.is_current || *log != new.record.name;
                // The end is found if the log was only edited, or if a blank generation was rotated.
                if new.record.offset() > 0 || (old.record.is_blank() && is_rotated) {
                    renewed.insert(*number, true);
                } else if *log == new.record.name {
                    renewed.entry(*number).or_default();
                }
            }
        }
        for (number, is_found) in renewed {
            let Some(Generation { loss, .. }) = self.files.get_mut(number) else { continue };
            let cause = "the log was replaced while the agent was down, and no copy was found";
            (loss.is_unseen, loss.unseen_end) = (false, (!is_found).then(|| cause.to_owned()));
        }
    }
}

/// Whether a generation of this one's log may have come and gone so lately that no scan has seen it.
fn is_just_rotated(generation: &Generation) -> bool {
    let since = if generation.is_absent() { generation.changed } else { generation.began };
    generation.is_followed()
        && generation.record.rotates
        && clock::since(since) <= ROTATION_LASTS
        && generation.record.is_at_live_path()
}

/// Updates a generation that has been found in this file. An ignored generation is followed once its name matches.
fn update_name(plan: &Taildir, generation: &mut Generation, entry: &Entry) {
    if generation.group.is_none()
        && let Some(group) = plan.group_of(entry.name())
    {
        generation.rename(entry.name(), Some(group));
    }
    let is_current = generation.group.is_some() && entry.name() == generation.record.name;
    // The writer's time to notice the rotation starts now.
    if std::mem::replace(&mut generation.is_current, is_current) && !is_current {
        generation.changed = clock::now();
    }
    generation.record.rotates |= generation.group.is_some() && !is_current;
    if generation.is_current && !generation.record.is_at_live_path() {
        generation.record.target = entry.link.as_ref().map(|_| entry.path.clone()).unwrap_or_default();
    }
}
