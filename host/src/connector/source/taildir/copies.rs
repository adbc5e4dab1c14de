//! Recognises a copy of a log under an unrelated name, such as `copy.log` or rsync's temporary file.
//!
//! A new file is a copy if it appeared after a known log of its file group, and begins with a long stretch of that
//! log's text. A copy is read only from where the two texts part. A file that merely resembles a log is read in full.
//! Both cases get a warning, and no text is passed over before it has been read from the original.

use std::collections::BTreeSet;
use std::io;

use super::files::Files;
use super::generation::Generation;
use super::keys::Taildir;
use super::prefix::{self, LONG, VERY_LONG};
use super::record::{Form, Record};
use crate::connector::source::file::{Fingerprint, Text};

/// Any number of logs can share a banner, so a new file is compared with only the latest of them.
const MOST_COMPARED: usize = 16;
const MOST_WARNINGS: usize = 10;

/// Looks for copies among the new files of one scan.
pub struct Copies {
    /// The generations that the scan has added have this number or a higher one.
    first_new: u64,
    /// The head and the number of each generation below `indexed_to`.
    heads: BTreeSet<(Fingerprint, u64)>,
    indexed_to: u64,
    warnings: usize,
}

impl Copies {
    pub fn new(files: &Files) -> Self {
        Self { first_new: files.next_number, heads: BTreeSet::new(), indexed_to: 0, warnings: 0 }
    }

    /// Moves the cursor of `new` past any text that was copied, and skips `new` if it has no other text. Returns false
    /// if it is too early to decide.
    ///
    /// `earlier` is the file's record, if an earlier scan has skipped the file. `is_still` says whether the file has
    /// stopped growing. `may_skip` is false at the first start, when no log is known to have come first.
    pub fn pass_over_copied_text(
        &mut self,
        plan: &Taildir,
        files: &mut Files,
        new: &mut Generation,
        earlier: Option<&Record>,
        may_skip: bool,
        mut is_still: impl FnMut() -> bool,
    ) -> io::Result<bool> {
        // The original may have gone since the copy was recognised.
        if let Some(Record { head, cursor, .. }) =
            earlier.filter(|it| it.offset() > 0 && new.record.form == Form::Plain)
            && *head == new.record.head
            && cursor.fingerprint.fits(new.text()?)? == Some(true)
        {
            new.record.is_skipped = cursor.fingerprint.offset == new.record.length();
            new.start_at(cursor.fingerprint.offset)?;
        }
        let Some((number, common)) = self.closest(files, new)? else { return Ok(true) };
        let Some(known) = files.get(number).filter(|_| common > new.record.offset()) else { return Ok(true) };
        let (length, stat) = (new.record.length(), new.record.stat);
        let has_timestamps = prefix::has_timestamps_before(new.text()?, common)?;
        let enough = if has_timestamps { LONG } else { VERY_LONG };
        let is_most = prefix::is_most(common, length.min(known.record.length()));
        // A writer that sends each line to two logs opens both before Weir can have seen text in either.
        let came_later = number < self.first_new && stat.born.unwrap_or(stat.modified) > known.record.since;
        let are_plain = new.record.form == Form::Plain && known.record.form == Form::Plain;
        let could_be_copy = may_skip && came_later && is_most && are_plain && known.group == new.group;

        let (source, path, original) = (&plan.name, new.record.path.clone(), &known.record.path);
        if could_be_copy && common >= enough {
            if known.record.offset() < common && known.unread() > 0 && known.search.to < known.end() {
                return Ok(false);
            }
            if new.record.offset() == 0 && self.may_warn() {
                tracing::warn!(
                    "{source}: {path:?} is a copy of {original:?}, and is read only from where the two differ \
                     (help: keep copies out of the file group)"
                );
            }
            let start = prefix::start_of_line(new.text()?, common)?;
            // A skipped file is classified again when it grows, so a copy that is still being made stays unread.
            new.record.is_skipped = common == length;
            new.start_at(start)?;
        } else if could_be_copy && common == length && known.record.length() >= enough && !is_still() {
            return Ok(false);
        } else if (common >= LONG || (is_most && (has_timestamps || new.record.head.is_full()))) && self.may_warn() {
            tracing::warn!(
                "{source}: {path:?} begins with the same lines as {original:?}, and is read as a log of its own. If it \
                 is a copy, those lines are delivered twice (help: keep copies out of the file group)"
            );
        }
        Ok(true)
    }

    /// The generation of another log that shares the most text with `new`, and how many bytes they share.
    fn closest(&mut self, files: &mut Files, new: &mut Generation) -> io::Result<Option<(u64, u64)>> {
        self.heads.extend(files.iter_from(self.indexed_to).map(|(number, it)| (it.record.head, number)));
        self.indexed_to = files.next_number;
        let (head, name) = (new.record.head, &new.record.name);
        let is_readable = |it: &Generation| it.is_followed() && !it.is_absent() && !it.needs_check;
        let is_other_log =
            |number: &u64| files.get(*number).is_some_and(|it| is_readable(it) && it.record.name != *name);
        let alike = self.heads.range((head, 0)..=(head, u64::MAX)).rev().map(|(_, number)| *number);
        let mut closest = None;
        for number in Vec::from_iter(alike.filter(is_other_log).take(MOST_COMPARED)) {
            let Some(known) = files.get_mut(number) else { continue };
            let common = common_length(known, new);
            known.release();
            match common {
                Ok(common) => closest = closest.max(Some((common, std::cmp::Reverse(number)))),
                // The known log has just been rotated, and the next scan finds out whether `new` is its copy.
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(error),
                // One log that cannot be read must not hold up another.
                Err(_) => {}
            }
        }
        Ok(closest.map(|(common, number)| (number.0, common)))
    }

    fn may_warn(&mut self) -> bool {
        self.warnings += 1;
        self.warnings <= MOST_WARNINGS
    }
}

/// Fails with `NotFound` if the known generation's file has been replaced. Of compressed text, only the start counts.
fn common_length(known: &mut Generation, new: &mut Generation) -> io::Result<u64> {
    if known.record.form != Form::Plain || new.record.form != Form::Plain {
        let (one, other) = (known.text()?.bytes_at(0, VERY_LONG)?, new.text()?.bytes_at(0, VERY_LONG)?);
        return Ok(one.iter().zip(&other).take_while(|(one, other)| one == other).count() as u64);
    }
    let length = new.record.length();
    let common = prefix::common_length(known.text()?, new.text()?, length)?;
    known.verify()?.then_some(common).ok_or(io::ErrorKind::NotFound.into())
}
