//! Finds the file that holds a missing generation, among the files that hold no followed generation.
//!
//! Each file is given to at most one generation. The files are indexed, so finding many copies takes no longer than
//! reading them.

use std::collections::hash_map::Entry::Vacant;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::clock::{self, ROUNDING, TICK};
use super::generation::{self, Generation};
use super::listing::Entry;
use super::record::{Form, Record};
use super::rotation;
use crate::connector::source::file::{Contents, Fingerprint, SPAN, Text};

/// A scan decompresses at most this much of a file. A cursor further on is checked when the file is read.
const MOST_DECOMPRESSED: u64 = 4 << 20;
/// For this long after a log under a KiB has gone, a file with its name and its text is taken for that log.
const SHORT_MEMORY: Duration = Duration::from_secs(10);
/// A compressed file with an unrelated name is not opened if it is older than this.
const ARCHIVE_AGE: Duration = Duration::from_secs(7 * 86_400);

/// A listed file that may hold a missing generation, or may begin a new generation.
pub struct Candidate {
    pub entry: Entry,
    /// The number of the ignored, skipped or blank generation that is on record for this file.
    pub holder: Option<u64>,
    /// The file is new or has changed, so it is classified unless a generation claims it.
    pub is_fresh: bool,
    /// The file is on record as a copy, or as blank.
    pub is_copy: bool,
    /// A file group matches the file.
    pub matches: bool,
    /// The file has the name and the start of a missing generation, and may be a copy that is still being made.
    pub is_awaited: bool,
}

/// The candidates of one scan. The indexes are built when they are first needed.
pub struct Candidates {
    /// The candidates, oldest first. An entry is `None` once a generation has claimed it.
    candidates: Vec<Option<Candidate>>,
    by_inode: HashMap<u64, usize>,
    /// Each candidate under its own path, and under its originals in its folder and in the folder above.
    by_path: HashMap<PathBuf, Vec<usize>>,
    by_file_name: HashMap<OsString, Vec<usize>>,
    /// The candidates by head. Building this index reads the files, so there is one for each length of head that is
    /// sought. The flag in the key says whether the index covers files of any name, or only new files that a group
    /// matches.
    by_head: HashMap<(u64, bool), HashMap<Fingerprint, Vec<usize>>>,
}

/// The result of the search for a missing generation.
pub enum Claim {
    Found(Candidate),
    /// A copy of the generation may still be being made, so a later scan decides.
    Awaited,
    None,
}

/// How a file's text compares with a generation.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    /// The file has all of the generation's known text.
    Whole,
    /// The file begins like the generation, and ends sooner.
    Short,
    /// The file is shorter than the generation's head.
    Unknown,
    No,
}

impl Candidates {
    pub fn new(mut candidates: Vec<Candidate>) -> Self {
        candidates.sort_by_key(|candidate| !candidate.matches);
        let mut seen = HashSet::new();
        candidates.retain(|candidate| seen.insert(candidate.entry.stat.id()));
        candidates.sort_by_key(|candidate| candidate.entry.stat.modified);
        let (by_inode, by_path, by_file_name, by_head) = Default::default();
        Self { candidates: candidates.into_iter().map(Some).collect(), by_inode, by_path, by_file_name, by_head }
    }

    pub fn is_empty(&self) -> bool {
        self.candidates.is_empty()
    }

    /// The unclaimed candidates that are new or have changed.
    pub fn into_fresh(self) -> Vec<Candidate> {
        self.candidates.into_iter().flatten().filter(|candidate| candidate.is_fresh).collect()
    }

    fn build_indexes(&mut self) {
        if !self.by_inode.is_empty() {
            return;
        }
        let candidates =
            self.candidates.iter().enumerate().filter_map(|(index, it)| Some((index, &it.as_ref()?.entry)));
        for (index, Entry { path, link, stat }) in candidates {
            self.by_inode.insert(stat.inode, index);
            self.by_file_name.entry(path.file_name().unwrap_or_default().to_owned()).or_default().push(index);
            let originals = rotation::originals(path);
            let above = originals.iter().filter_map(|it| rotation::above(it));
            for path in Vec::from_iter(above).into_iter().chain(originals).chain(link.clone()).chain([path.clone()]) {
                self.by_path.entry(path).or_default().push(index);
            }
        }
    }

    /// Whether the generation's own file is a candidate, which means that the file now holds other text.
    pub fn has_file_of(&mut self, record: &Record) -> bool {
        self.build_indexes();
        let own = self.by_inode.get(&record.stat.inode).and_then(|&index| self.candidates[index].as_ref());
        own.is_some_and(|own| own.entry.stat.is_same_file(&record.stat))
    }

    /// Takes the file that holds this generation now. `is_truncated` says that the generation's own file has just been
    /// emptied, and `is_still` says whether a file has stopped growing.
    pub fn claim(
        &mut self,
        missing: &Generation,
        is_truncated: bool,
        mut is_still: impl FnMut(&Entry) -> bool,
    ) -> io::Result<Claim> {
        let record = &missing.record;
        if record.head.offset == 0 || self.is_empty() {
            return Ok(Claim::None);
        }
        self.build_indexes();
        let mut fits = self.fits(missing, self.related(record), true)?;
        if !fits.iter().any(|(_, fit)| *fit == Fit::Whole) && !record.is_held {
            let elsewhere = self.elsewhere(missing, is_truncated)?;
            fits.extend(self.fits(missing, elsewhere, false)?.into_iter().filter(|(_, fit)| *fit == Fit::Whole));
        }
        let chosen =
            self.best_whole(record, &fits)?.or_else(|| self.short_copy(record, &fits).filter(|_| is_truncated));
        if let Some(found) = chosen.and_then(|index| self.candidates[index].take()) {
            return Ok(Claim::Found(found));
        }
        let mut claim = Claim::None;
        for (index, _) in fits.into_iter().filter(|(_, fit)| *fit == Fit::Short && missing.is_followed()) {
            let Some(Candidate { entry, is_fresh: true, is_awaited, .. }) = &mut self.candidates[index] else {
                continue;
            };
            if is_in_place_of(record, entry) && !is_still(entry) {
                (*is_awaited, claim) = (true, Claim::Awaited);
            }
        }
        Ok(claim)
    }

    fn fitted(&self, index: usize) -> &Candidate {
        self.candidates[index].as_ref().expect("only unclaimed candidates are fitted")
    }

    /// Chooses among the candidates that have all of the generation's text.
    fn best_whole(&self, record: &Record, fits: &[(usize, Fit)]) -> io::Result<Option<usize>> {
        let mut whole = fits.iter().filter(|(_, fit)| *fit == Fit::Whole).map(|(index, _)| *index);
        let Some(mut best) = whole.next() else { return Ok(None) };
        if is_in_place_of(record, &self.fitted(best).entry) {
            return Ok(Some(best));
        }
        // A backup can fit both fingerprints too, so the longest of the files is chosen.
        for later in whole {
            let entry = &self.fitted(later).entry;
            let (mut shorter, mut longer) = (Generation::open(&self.fitted(best).entry)?, Generation::open(entry)?);
            // A compressed generation has been rotated, so a file under the log's name is the next generation.
            let is_next = shorter.record.form != Form::Plain && is_in_place_of(record, entry);
            if !is_next && is_prefix(&mut shorter, &mut longer)? {
                best = later;
            }
        }
        Ok(Some(best))
    }

    /// The copy of a truncated generation, if that copy is shorter than what Weir has seen. Lines that are written
    /// between copytruncate's copy and its truncation are in no file, but Weir may have read them.
    fn short_copy(&self, record: &Record, fits: &[(usize, Fit)]) -> Option<usize> {
        let is_short_copy = |&&(index, fit): &&(usize, Fit)| {
            let Candidate { entry, holder, is_copy, .. } = self.fitted(index);
            let was_made_in_time = entry.stat.modified <= record.stat.modified + TICK || entry.stat.size == 0;
            !is_in_place_of(record, entry)
                && (fit == Fit::Short || (was_made_in_time && (holder.is_none() || *is_copy)))
        };
        fits.iter().filter(is_short_copy).min_by_key(|(_, fit)| *fit != Fit::Short).map(|(index, _)| *index)
    }

    /// The candidates that have the generation's inode, one of its names, or a rotated form of one of its names.
    fn related(&self, record: &Record) -> Vec<usize> {
        let mut paths = vec![record.path.clone(), record.name.clone(), record.live_path().to_owned()];
        paths.extend(rotation::originals(&record.path));
        let by_path = paths.iter().filter_map(|path| self.by_path.get(path)).flatten();
        by_path.chain(self.by_inode.get(&record.stat.inode)).copied().collect()
    }

    /// The candidates with unrelated names, or in other folders, that could hold the generation.
    fn elsewhere(&mut self, missing: &Generation, is_truncated: bool) -> io::Result<Vec<usize>> {
        let record = &missing.record;
        let namesakes = record.path.file_name().and_then(|name| self.by_file_name.get(name)).into_iter().flatten();
        let has_moved = |index: &&usize| {
            let stat = self.candidates[**index].as_ref().map(|candidate| candidate.entry.stat);
            missing.group.is_none()
                || stat.is_some_and(|it| (it.size, it.modified) == (record.stat.size, record.stat.modified))
        };
        let mut found = Vec::from_iter(namesakes.filter(has_moved).copied());
        // copytruncate may give its copy any name. In other cases, only a head of a whole KiB tells one log from
        // another.
        let is_of_any_name = !missing.is_absent() && record.is_at_live_path();
        if has_position(missing) && (record.head.is_full() || is_truncated) {
            found.extend(self.starting_with(record.head, is_of_any_name)?);
        }
        Ok(found)
    }

    fn starting_with(&mut self, head: Fingerprint, is_of_any_name: bool) -> io::Result<Vec<usize>> {
        if let Vacant(unread) = self.by_head.entry((head.offset, is_of_any_name)) {
            let mut by_head = HashMap::<_, Vec<_>>::new();
            for (index, candidate) in self.candidates.iter().enumerate() {
                let Some(Candidate { entry, .. }) = candidate
                    .as_ref()
                    .filter(|it| if is_of_any_name { it.holder.is_none() } else { it.matches && it.is_fresh })
                else {
                    continue;
                };
                // Old archives can be many, and slow to open.
                if entry.stat.size > 0
                    && (!is_of_any_name
                        || clock::age(entry.stat.modified) < ARCHIVE_AGE
                        || !rotation::is_archive(&entry.path))
                {
                    let fingerprint = generation::open(entry).and_then(|text| Fingerprint::at(&text, head.offset));
                    fingerprint
                        .into_iter()
                        .flatten()
                        .for_each(|fingerprint| by_head.entry(fingerprint).or_default().push(index));
                }
            }
            unread.insert(by_head);
        }
        Ok(self.by_head[&(head.offset, is_of_any_name)].get(&head).cloned().unwrap_or_default())
    }

    /// Compares each of the candidates with the generation. Returns those that may fit, the likeliest first.
    fn fits(&self, missing: &Generation, mut indices: Vec<usize>, are_related: bool) -> io::Result<Vec<(usize, Fit)>> {
        let record = &missing.record;
        indices.sort_unstable();
        indices.dedup();
        let candidates = indices.into_iter().filter_map(|index| Some((index, self.candidates[index].as_ref()?)));
        let mut candidates = Vec::from_iter(candidates.filter(|(_, candidate)| may_hold(missing, candidate)));
        candidates.sort_by_key(|(_, Candidate { entry, .. })| match is_in_place_of(record, entry) {
            // Under the log's own name, a short generation's text may only be the start of the next generation.
            true if record.head.is_full() || entry.stat.modified == record.stat.modified => (0, 0),
            true => (3, 0),
            false => (
                1 + u8::from(entry.stat.modified < record.stat.modified),
                entry.stat.modified.abs_diff(record.stat.modified),
            ),
        });
        let mut fits = Vec::new();
        for (index, Candidate { entry, .. }) in candidates {
            let fit = match generation::open(entry) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && !missing.is_absent() => return Err(error),
                // A copy that cannot be read yet must not be given up.
                Err(error) if are_related && missing.is_followed() && !missing.is_absent() => return Err(error),
                Err(_) => continue,
                Ok(text) => fit(missing, entry, &text)?,
            };
            fits.extend((fit != Fit::No).then_some((index, fit)));
        }
        Ok(fits)
    }
}

/// Whether the generation is followed, or was followed under an earlier configuration.
fn has_position(generation: &Generation) -> bool {
    generation.is_followed() || (generation.record.offset() > 0 && !generation.record.is_skipped)
}

/// Whether the file is where the generation was last seen.
fn is_in_place_of(record: &Record, entry: &Entry) -> bool {
    entry.path == record.path || (record.is_at_live_path() && entry.name() == record.name)
}

/// Whether the candidate can hold the generation, as far as names, sizes and times show.
fn may_hold(missing: &Generation, Candidate { entry, holder, is_fresh, is_copy, matches, .. }: &Candidate) -> bool {
    let (record, stat) = (&missing.record, entry.stat);
    let is_namesake = entry.path.file_name() == record.path.file_name() || is_in_place_of(record, entry);
    let is_untouched = (stat.size, stat.modified) == (record.stat.size, record.stat.modified);
    // A short head fits many files, so the time must then agree as exactly as the file system keeps it.
    let slack = if record.head.is_full() || stat.modified % 1_000_000_000 == 0 { ROUNDING } else { 0 };
    if missing.ruled_out.contains(&stat.id()) || (stat.modified + slack < record.since && !is_namesake) {
        return false;
    }
    // After a rotation, the log's name belongs to a later generation, which may begin with the same banner.
    if !record.is_at_live_path() && entry.name() == record.name && !is_untouched {
        return false;
    }
    // Nothing is gained by leaving a file that is still open for a copy that is known to have no more.
    if record.is_held {
        return *is_fresh;
    }
    if !has_position(missing) {
        let is_its_archive = record.form == Form::Plain && !missing.is_absent() && rotation::is_archive(&entry.path);
        return holder.is_none()
            && (record.is_skipped || !matches)
            && (stat.size == record.stat.size || is_its_archive);
    }
    let Some(absence) = record.absence else { return true };
    let is_itself = stat.has_inode_of(&record.stat) && !record.was_truncated;
    if is_itself || is_untouched || absence.with_folder {
        return true;
    }
    // A short text proves little, because many logs start with the same few lines each time.
    let is_distinctive = record.head.is_full() || (!record.was_truncated && clock::age(absence.since) < SHORT_MEMORY);
    let was_there_in_time = stat.modified <= absence.since + ROUNDING;
    (*is_fresh || !is_copy || missing.lost() > 0)
        && (was_there_in_time || (is_distinctive && !rotation::is_archive(&entry.path)))
        && (is_distinctive || !is_in_place_of(record, entry))
}

/// Compares a candidate's text with the generation's fingerprints and length.
fn fit(missing: &Generation, entry: &Entry, text: &Contents) -> io::Result<Fit> {
    let record = &missing.record;
    let (is_plain, length) = (text.compressed().is_none(), record.length());
    match record.head.fits(text)? {
        Some(true) if !has_position(missing) => return Ok(Fit::Whole),
        Some(true) => {}
        Some(false) => return Ok(Fit::No),
        None if text.compressed().is_some_and(|it| it.extent().0 == 0) => return Ok(Fit::No),
        None => return Ok(Fit::Unknown),
    }
    // A generation whose file is still open moves only to a file that has all of its text.
    let end = missing
        .open_text()
        .filter(|_| missing.record.is_held)
        .map(|own| Fingerprint::at(own, length))
        .transpose()?
        .flatten();
    for fingerprint in [record.cursor.fingerprint]
        .into_iter()
        .chain(end)
        .filter(|fingerprint| is_plain || fingerprint.offset <= MOST_DECOMPRESSED)
    {
        match fingerprint.fits(text)? {
            Some(true) => {}
            Some(false) => return Ok(Fit::No),
            None => return Ok(Fit::Short),
        }
    }
    if record.is_held && !is_plain {
        return Ok(if length < MOST_DECOMPRESSED && !text.bytes_at(length, 1)?.is_empty() {
            Fit::Whole
        } else {
            Fit::No
        });
    }
    let has_all = if is_plain {
        entry.stat.size >= length
    } else {
        !text.bytes_at(length.clamp(1, MOST_DECOMPRESSED) - 1, 1)?.is_empty()
    };
    Ok(if has_all { Fit::Whole } else { Fit::Short })
}

/// Whether the whole of `copy` is the start of `original`, going by the first and last KiB of `copy`. Of a compressed
/// file, only the first [`MOST_DECOMPRESSED`] bytes count.
pub fn is_prefix(copy: &mut Generation, original: &mut Generation) -> io::Result<bool> {
    let (head, mut length) = (copy.record.head, copy.record.length());
    if head.is_full() && original.record.head.is_full() && head != original.record.head {
        return Ok(false);
    }
    let are_plain = copy.record.form == Form::Plain && original.record.form == Form::Plain;
    if copy.record.form != Form::Plain {
        length = copy.text()?.bytes_at(0, MOST_DECOMPRESSED)?.len() as u64;
    }
    let (copy, original) = (copy.text()?, original.text()?);
    for offset in [length.min(SPAN), if are_plain { length } else { length.min(MOST_DECOMPRESSED) }] {
        if Fingerprint::at(copy, offset)? != Fingerprint::at(original, offset)? {
            return Ok(false);
        }
    }
    Ok(true)
}
