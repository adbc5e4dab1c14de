//! Classifies the files that hold no known generation, to decide which of them are read.
//!
//! - A file that a group matches is read, unless it is a copy of a known generation.
//! - A file with a rotated name is read if it can be a generation that came and went between two scans.
//! - Any other file with a rotated name is remembered, so that it is never mistaken for a missed generation later.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::candidates::{Candidate, is_prefix};
use super::clock::{self, TICK, Time};
use super::copies::Copies;
use super::files::Files;
use super::generation::Generation;
use super::keys::Taildir;
use super::listing::Entry;
use super::reconcile::ScanKind;
use super::record::{Form, Record};
use super::{replacement, rotation};
use crate::connector::source::file::{Decompressed, Ending, SPAN, Text};

/// A rotation can hide a generation from one scan. For this long afterwards, that generation may still turn up.
pub const ROTATION_LASTS: Duration = Duration::from_secs(10);
/// A file with a name such as `app-2.log` is a copy of `app.log` only if they share this many bytes.
const DISTINCTIVE_LENGTH: u64 = 1 << 20;
/// Linux keeps these files among its logs. They are tables of binary records, which each login changes in place.
const LOGIN_RECORDS: [&str; 5] = ["lastlog", "faillog", "tallylog", "wtmp", "btmp"];

/// What a scan does with a file that holds no known generation.
pub enum Decision {
    /// The file is neither read nor remembered.
    Ignore,
    /// The file may be a copy that is still being made, so a later scan decides.
    Wait,
    /// The file becomes this generation. The flag is true for the first generation of a log that is new to the source.
    Record(Box<Generation>, bool),
}

/// What was known of one log before this scan.
struct Log {
    /// The earliest [`Record::since`] of the log's generations.
    since: Time,
    rotates: bool,
    /// The current generation has had text for a while, so no generation can have been missed.
    is_steady: bool,
    /// A compressed file has just proved not to hold the generation that it was taken for, so it may be a missed
    /// generation.
    has_ruled_out_archive: bool,
    /// The `since` and the number of the newest generation that has had any text.
    latest: Option<(Time, u64)>,
    /// The newest known generation is still current or was truncated, so any missed generation came from copytruncate.
    truncates: bool,
}

/// What a file's name and time say about the file, before it is opened.
struct Naming {
    /// The name under which the file would be followed as a log of its own.
    name: PathBuf,
    group: Option<usize>,
    /// The paths that the file's path could be a rotated form of.
    originals: Vec<PathBuf>,
    /// The log that the file would be a rotated generation of.
    rotated_from: Option<PathBuf>,
    /// The rotated name could also be another log's, as `access_8080.log` could beside `access.log`.
    may_be_sibling: bool,
    /// The file can be a generation that came and went between two scans.
    is_missed: bool,
}

/// Whether a file with a rotated name only repeats a known generation.
enum Duplicate {
    Yes,
    No,
    TooEarlyToTell,
}

/// Indexes the known generations for one scan, and classifies that scan's new files.
pub struct Classifier<'a> {
    plan: &'a Taildir,
    scan_kind: ScanKind,
    logs: HashMap<PathBuf, Log>,
    /// For each path that a writer opens, the name of its log. The two differ behind a link, or with an `olddir`.
    names: HashMap<PathBuf, PathBuf>,
    /// For each path, the generations that a file with a rotated form of the path could be a copy of.
    generations: HashMap<PathBuf, Vec<u64>>,
    /// Other logs whose names only look rotated, as `access_8080.log` does beside `access.log`.
    siblings: HashSet<PathBuf>,
    /// The file names of the candidates and of their originals. Only logs with these names are indexed, to save memory.
    wanted: HashSet<OsString>,
    has_rotated_names: bool,
    copies: Copies,
}

impl<'a> Classifier<'a> {
    pub fn new(plan: &'a Taildir, files: &Files, candidates: &[Candidate], scan_kind: ScanKind) -> Self {
        let originals = Vec::from_iter(candidates.iter().flat_map(|it| rotation::originals(&it.entry.path)));
        let own = candidates.iter().map(|it| it.entry.name()).filter(|_| files.len() > 0);
        let wanted = own.chain(originals.iter().map(|it| &**it)).filter_map(Path::file_name).map(Into::into).collect();
        let (logs, names, generations, siblings) = Default::default();
        let has_rotated_names = !originals.is_empty();
        let copies = Copies::new(files);
        let mut classifier =
            Self { plan, scan_kind, logs, names, generations, siblings, wanted, has_rotated_names, copies };
        let mut by_age = Vec::from_iter(files.iter().filter(|(_, generation)| classifier.wants(&generation.record)));
        by_age.sort_by_key(|(number, it)| (it.is_current, it.record.since, *number));
        for (number, generation) in by_age {
            classifier.note(number, generation);
            let Record { name, path, stat, since, rotates, was_truncated, .. } = &generation.record;
            if generation.group.is_none() && (stat.modified > *since || rotation::is_form_of(path, name)) {
                classifier.siblings.insert(name.clone());
            }
            if !generation.is_followed() {
                continue;
            }
            let first = || Log {
                since: *since,
                rotates: false,
                is_steady: false,
                has_ruled_out_archive: false,
                latest: None,
                truncates: false,
            };
            let log = classifier.logs.entry(name.clone()).or_insert_with(first);
            (log.since, log.rotates) = (log.since.min(*since), log.rotates || *rotates);
            log.is_steady |= generation.is_current && clock::since(generation.began) > ROTATION_LASTS;
            log.has_ruled_out_archive |=
                !generation.ruled_out.is_empty() && clock::since(generation.changed) < ROTATION_LASTS;
            log.latest = log.latest.max((generation.record.head.offset > 0).then_some((*since, number)));
            log.truncates = *was_truncated || generation.is_current;
        }
        classifier
    }

    fn wants(&self, record: &Record) -> bool {
        [&record.name, &record.target, &record.path]
            .into_iter()
            .chain(&rotation::originals(&record.target))
            .filter_map(|it| it.file_name())
            .any(|it| self.wanted.contains(it))
    }

    /// Adds a generation to the indexes. Call this for each generation that the scan adds.
    pub fn note(&mut self, number: u64, generation: &Generation) {
        let record = &generation.record;
        if !self.has_rotated_names || !(self.wants(record) || record.rotates) {
            return;
        }
        let beside = record.path.with_file_name(record.live_path().file_name().unwrap_or_default());
        let live_paths = if generation.is_followed() {
            // cronolog writes each generation under a dated name, and points the link at the newest name.
            [vec![record.name.clone(), record.live_path().to_owned(), beside], rotation::originals(&record.target)]
                .concat()
        } else {
            Vec::new()
        };
        self.names.extend(live_paths.iter().map(|live_path| (live_path.clone(), record.name.clone())));
        let originals = if record.rotates { rotation::originals(&record.name) } else { Vec::new() };
        for path in HashSet::<_>::from_iter(live_paths.into_iter().chain(originals).chain([record.path.clone()])) {
            self.generations.entry(path).or_default().push(number);
        }
    }

    /// Decides what a file is. `is_still` says whether the file has stopped growing.
    pub fn classify(
        &mut self,
        candidate: &Candidate,
        files: &mut Files,
        mut is_still: impl FnMut() -> bool,
    ) -> io::Result<Decision> {
        let (entry, holder) = (&candidate.entry, candidate.holder.and_then(|it| files.get(it)));
        let blank = holder.filter(|it| it.is_followed()).map(|it| it.record.clone());
        let skipped = holder.filter(|it| it.record.is_skipped).map(|it| it.record.clone());
        let naming = self.naming(entry, blank.as_ref());
        if naming.group.is_none() && naming.rotated_from.is_none() {
            return Ok(Decision::Ignore);
        }
        let is_wanted = naming.group.is_some() || (naming.is_missed && self.plan.reads_missed_rotations);
        if candidate.is_awaited && is_wanted {
            return Ok(Decision::Wait);
        }
        let record = |new| Ok(Decision::Record(Box::new(new), false));
        let skip = |mut new: Generation| {
            new.record.is_skipped = true;
            record(new)
        };
        let mut new = match (is_wanted || !rotation::is_archive(&entry.path)).then(|| Generation::open(entry)) {
            Some(Err(error)) if is_wanted || error.kind() == io::ErrorKind::NotFound => return Err(error),
            Some(Ok(new)) => new,
            _ => return record(Generation::unopened(entry)),
        };
        (new.record.name, new.group) = (naming.name.clone(), naming.group);

        if let Some(what) = why_not_a_log(&mut new)? {
            if candidate.holder.is_none() || blank.is_some() {
                tracing::warn!("{}: {:?} is not read: {what}", self.plan.name, entry.path);
            }
            return skip(new);
        }
        match self.duplicate(&mut new, &naming, files, &mut is_still)? {
            Duplicate::Yes => return skip(new),
            Duplicate::TooEarlyToTell => return Ok(Decision::Wait),
            Duplicate::No => {}
        }
        if let Some(log) = self.missed_from(&mut new, &naming, is_wanted, files)? {
            tracing::info!("{}: reading {:?}, which was rotated before it was seen", self.plan.name, entry.path);
            self.make_rotated(&mut new, log, &naming.originals);
            return record(new);
        }
        self.make_newest(&mut new, &naming, entry, blank.as_ref(), files)?;
        let may_skip = self.scan_kind != ScanKind::First;
        if naming.group.is_some()
            && new.record.head.offset > 0
            && new.record.offset() == 0
            && !self.copies.pass_over_copied_text(self.plan, files, &mut new, skipped.as_ref(), may_skip, is_still)?
        {
            return Ok(Decision::Wait);
        }
        let is_new_log = naming.group.is_some() && !self.logs.contains_key(&naming.name) && !naming.is_missed;
        Ok(Decision::Record(Box::new(new), is_new_log))
    }

    /// `blank` is the file's record, if the file was followed while it had no text.
    fn naming(&self, entry: &Entry, blank: Option<&Record>) -> Naming {
        let name = blank.map_or(entry.name(), |blank| &blank.name).to_owned();
        // A blank generation that has been renamed still belongs to its log, whatever its name is now.
        let has_own_log = blank.is_some_and(|blank| !blank.is_at_live_path()) || entry.link.is_some();
        let originals = if has_own_log { Vec::new() } else { self.originals_of(&entry.path) };
        let rotated = originals.iter().find_map(|original| Some((original, self.log_of(entry, original)?)));
        let may_be_sibling = rotated.as_ref().is_some_and(|(it, _)| rotation::could_be_sibling(&entry.path, it));
        let rotated_from = rotated.map(|(_, log)| log);
        let is_missed = rotated_from.as_ref().is_some_and(|log| self.may_be_missed(entry, log, may_be_sibling));
        Naming { group: self.plan.group_of(&name), name, originals, rotated_from, may_be_sibling, is_missed }
    }

    fn duplicate(
        &self,
        new: &mut Generation,
        naming: &Naming,
        files: &mut Files,
        mut is_still: impl FnMut() -> bool,
    ) -> io::Result<Duplicate> {
        let (is_archive, is_first_scan) = (rotation::is_archive(&new.record.path), self.scan_kind == ScanKind::First);
        let may_be_own_log = naming.may_be_sibling && naming.group.is_some() && !is_archive;
        let is_begun = matches!(new.text()?.compressed().map(Decompressed::extent), Some((0, Some(Ending::Cut))));
        // An empty file may be a copy that has just been created. It is classified again when it has text.
        if (is_begun || new.record.is_blank()) && naming.rotated_from.is_some() && !may_be_own_log {
            return Ok(Duplicate::Yes);
        }
        if new.record.head.offset == 0 || !self.is_copy(new, &naming.originals, files)? {
            return Ok(Duplicate::No);
        }
        let distinctive_length = if rotation::has_date(&new.record.path) { SPAN } else { DISTINCTIVE_LENGTH };
        let is_sure = !may_be_own_log || new.record.length() >= distinctive_length;
        if is_sure && (!is_first_scan || new.record.head.is_full() || is_archive) {
            return Ok(Duplicate::Yes);
        }
        Ok(if is_first_scan || is_still() { Duplicate::No } else { Duplicate::TooEarlyToTell })
    }

    /// If the file is to be read as a generation that was rotated before any scan saw it, the name of its log.
    fn missed_from(
        &self,
        new: &mut Generation,
        naming: &Naming,
        is_wanted: bool,
        files: &Files,
    ) -> io::Result<Option<PathBuf>> {
        let log = naming.rotated_from.as_ref().filter(|_| naming.group.is_none() || !naming.may_be_sibling);
        let Some(log) = log else { return Ok(None) };
        let may_be_behind_banner =
            !naming.may_be_sibling && self.plan.reads_missed_rotations && self.scan_kind != ScanKind::First;
        let is_missed =
            (naming.is_missed && is_wanted) || (may_be_behind_banner && self.begins_like_current(new, log, files)?);
        Ok(is_missed.then(|| log.clone()))
    }

    /// Makes `new` a rotated generation of the log.
    fn make_rotated(&self, new: &mut Generation, log: PathBuf, originals: &[PathBuf]) {
        new.record.was_truncated = self.logs.get(&log).is_some_and(|log| log.truncates);
        new.record.rotates = true;
        let target = originals.iter().find(|it| self.names.get(*it) == Some(&log) && **it != log);
        new.record.target = target.cloned().unwrap_or_default();
        (new.group, new.record.name) = (self.plan.group_of(&log), log);
    }

    /// Makes `new` the newest generation under its own name, and skips any text that its predecessor has delivered.
    fn make_newest(
        &self,
        new: &mut Generation,
        naming: &Naming,
        entry: &Entry,
        blank: Option<&Record>,
        files: &mut Files,
    ) -> io::Result<()> {
        let log = self.logs.get(&naming.name);
        new.is_current = naming.group.is_some() && entry.name() == naming.name;
        new.record.rotates = log.is_some() || new.record.is_blank() || naming.is_missed;
        if let Some(blank) = blank {
            new.record.target.clone_from(&blank.target);
        }
        let latest = log.and_then(|log| log.latest).filter(|_| new.is_current && !new.record.is_blank());
        let Some(old) = latest.and_then(|(_, number)| files.get_mut(number)) else { return Ok(()) };
        let result = replacement::skip_delivered_text(self.plan, old, new, blank.is_some());
        old.release();
        result
    }

    /// The logs that a path could be a rotated form of. These include logs in the folder above, where logrotate's
    /// `olddir` leaves them, unless the path's own folder has a log of that name.
    fn originals_of(&self, path: &Path) -> Vec<PathBuf> {
        let mut originals = rotation::originals(path);
        let above = originals.iter().filter_map(|it| {
            rotation::above(it)
                .filter(|above| self.names.contains_key(above) && !it.exists() && self.plan.group_of(it).is_none())
        });
        originals.extend(Vec::from_iter(above));
        originals
    }

    /// The name of the log that the file belongs to, if it was rotated from `original`. The log need not have a file
    /// now.
    fn log_of(&self, entry: &Entry, original: &Path) -> Option<PathBuf> {
        let is_in_group =
            || !rotation::could_be_sibling(&entry.path, original) && self.plan.group_of(original).is_some();
        self.names.get(original).cloned().or_else(|| is_in_group().then(|| original.to_owned()))
    }

    /// Whether the file can be a generation of the log that came and went between two scans.
    fn may_be_missed(&self, entry: &Entry, log: &Path, may_be_sibling: bool) -> bool {
        match (self.logs.get(log), self.scan_kind) {
            _ if may_be_sibling && self.siblings.contains(&entry.path) => false,
            (_, ScanKind::First) => false,
            (Some(log), _) => {
                log.rotates && (!log.is_steady || log.has_ruled_out_archive) && entry.stat.modified >= log.since
            }
            (None, ScanKind::Running(_)) if may_be_sibling => false,
            (None, ScanKind::Running(last_scan) | ScanKind::Restart(last_scan)) => {
                entry.stat.modified + TICK > last_scan
            }
        }
    }

    /// Whether a file with a rotated name only repeats a known generation: a backup, or a copy that copytruncate or a
    /// compressor is making.
    fn is_copy(&self, new: &mut Generation, originals: &[PathBuf], files: &mut Files) -> io::Result<bool> {
        let (stat, plain_name) = (new.record.stat, rotation::without_compression(&new.record.path));
        let paths = originals.iter().flat_map(|it| [Some(it), self.names.get(it).filter(|log| *log != it)]).flatten();
        for &number in paths.filter_map(|path| self.generations.get(path)).flatten() {
            let is_there = |known: &Generation| !known.is_absent() && !known.record.stat.is_same_file(&stat);
            let Some(known) = files.get(number).is_some_and(is_there).then(|| files.get_mut(number)).flatten() else {
                continue;
            };
            // A file that was finished before the generation began is no copy of the generation, however alike they
            // are.
            let is_older = known.is_current
                && stat.born.zip(known.record.stat.born).is_some_and(|(own, its)| own.max(stat.modified) < its);
            // After copytruncate under a writer that does not append, every generation starts with a hole.
            let starts_with_hole = new.record.form != Form::Plain && new.record.head.covers(&[0; SPAN as usize]);
            let is_copy = match known.record.head.offset > 0
                && !is_older
                && (!starts_with_hole || known.record.path == plain_name)
            {
                true => is_prefix(new, known),
                false => Ok(false),
            };
            // When a log and its backup are both new, the backup may have been classified first.
            let may_be_backup =
                known.is_new() && !known.is_current && known.record.offset() == 0 && known.record.head.is_full();
            if may_be_backup && matches!(is_copy, Ok(false)) && !starts_with_hole && is_prefix(known, new)? {
                known.record.is_skipped = true;
            }
            // If the known generation has just been truncated, the next scan finds that the new file is its copy.
            let is_intact =
                if known.is_current && known.record.form == Form::Plain { known.verify() } else { Ok(true) };
            known.release();
            if is_copy? {
                return Ok(true);
            }
            is_intact?.then_some(()).ok_or(io::ErrorKind::NotFound)?;
        }
        Ok(false)
    }

    /// Whether the file begins with all that was read of the log's current generation. A log that is truncated and then
    /// starts with the same banner seems never to have been rotated, and only this copy reveals the rotation.
    fn begins_like_current(&self, new: &mut Generation, log: &Path, files: &Files) -> io::Result<bool> {
        let current = self.logs.get(log).and_then(|log| files.get(log.latest?.1)).filter(|it| it.is_current);
        let Some(Record { head, cursor, .. }) = current.map(|it| &it.record).filter(|_| new.record.form == Form::Plain)
        else {
            return Ok(false);
        };
        Ok(head.fits(new.text()?)? == Some(true) && cursor.fingerprint.fits(new.text()?)? == Some(true))
    }
}

/// Why the file cannot be read as lines of text. `None` if it can.
fn why_not_a_log(new: &mut Generation) -> io::Result<Option<String>> {
    let has_name_of_records =
        new.record.path.file_name().is_some_and(|name| LOGIN_RECORDS.iter().any(|it| name == *it));
    let text = new.text()?;
    Ok(match text.compressed().map(|text| text.extent()) {
        Some((0, Some(Ending::Damaged(cause)))) => {
            Some(format!("{cause} (help: compress logs with gzip, zstd, bzip2 or xz)"))
        }
        None if has_name_of_records && text.bytes_at(0, SPAN)?.contains(&0) => {
            Some("it holds Linux's binary records of logins (help: leave it out of the file group)".to_owned())
        }
        _ => None,
    })
}
