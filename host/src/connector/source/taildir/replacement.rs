//! Where reading starts in a file that has taken a log's name, when the generation before it was not rotated.
//!
//! The file may be that generation with some lines edited, or a copy of it on another disk that has since gone its own
//! way. What Weir has read of it is then passed over.

use std::io;
use std::time::Duration;

use super::generation::Generation;
use super::keys::Taildir;
use super::record::Form;
use super::{clock, rotation};
use crate::connector::source::file::{Mark, SPAN, Text};

/// The last lines that were read are looked for this far before and after where they were.
const SEARCHED_BEFORE: u64 = 32 << 20;
const SEARCHED_AFTER: u64 = 8 << 20;
const MOST_LINES_SEARCHED: usize = 500_000;
/// A log that comes back later than this is a new one.
const PROMPTLY: Duration = Duration::from_secs(60);

/// `was_blank` says that the new file has been seen empty.
pub fn take_over(plan: &Taildir, old: &mut Generation, new: &mut Generation, was_blank: bool) -> io::Result<()> {
    let is_rotated = [&old.record.name, old.record.home()].iter().any(|it| rotation::is_form_of(&old.record.path, it));
    if (is_rotated && !old.is_absent()) || old.record.form != Form::Plain || new.record.form != Form::Plain {
        return Ok(());
    }
    let is_gone = old.is_absent() || old.held().is_some_and(|(_, is_deleted)| is_deleted);
    if !is_gone && old.record.path.file_name() == new.record.path.file_name() {
        let (common, length) = (common_length(old, new)?, old.record.length());
        if common == length || (common >= SPAN && 2 * common >= length) {
            let start = start_of_line(new.text()?, common)?;
            return new.start_at(start);
        }
    }
    // The writer may still have the old file open, so that goes on being read while it can be.
    let (length, cursor) = (old.record.length(), old.record.cursor.mark);
    let end = if old.is_absent() { None } else { Mark::at(old.text()?, length)? };
    for mark in end.into_iter().chain([cursor]) {
        let length = new.record.length();
        let Some(start) = find(mark, new.text()?, length)? else { continue };
        tracing::warn!(
            "{}: {:?} was edited, and goes on after the last lines that were read, at byte {start}",
            plan.name,
            new.record.name
        );
        if old.is_absent() {
            old.record.set_extent(old.record.stat, cursor.offset);
        }
        return new.start_at(start);
    }
    let head = old.record.head;
    let begins_alike = head.is_full() && head.fits(new.text()?)? == Some(true);
    let is_prompt = !was_blank && old.record.absence.is_none_or(|absence| clock::age(absence.since) < PROMPTLY);
    let is_as_long = 2 * new.record.length() >= cursor.offset;
    let could_be_edited = if is_gone { begins_alike || (is_prompt && is_as_long) } else { begins_alike && is_as_long };
    if could_be_edited && cursor.offset > 0 && !is_rotated {
        tracing::warn!(
            "{}: {:?} has been replaced, and is read from its start. If it was only edited, its lines are delivered \
             again (help: rotate a log before you edit it)",
            plan.name,
            new.record.name
        );
    }
    Ok(())
}

/// By bisection, so it takes two texts to differ for good once they have parted.
fn common_length(old: &mut Generation, new: &mut Generation) -> io::Result<u64> {
    let (mut low, mut high) = (0, old.record.length().min(new.record.length()));
    let (old, new) = (old.text()?, new.text()?);
    while low < high {
        let middle = high - (high - low) / 2;
        (low, high) = if Mark::at(old, middle)? == Mark::at(new, middle)? { (middle, high) } else { (low, middle - 1) };
    }
    Ok(low)
}

/// The start of the line that this offset is in, or the offset itself if that is too far back.
pub fn start_of_line(text: &dyn Text, offset: u64) -> io::Result<u64> {
    let from = offset.saturating_sub(1 << 20);
    let bytes = text.bytes_at(from, offset - from)?;
    // In UTF-16LE a NUL byte follows.
    let after = |at: usize| from + at as u64 + 1 + u64::from(bytes.get(at + 1) == Some(&0));
    Ok(memchr::memrchr(b'\n', &bytes).map_or(if from == 0 { 0 } else { offset }, after))
}

/// The end of the one line before which the text has the bytes of this mark.
fn find(mark: Mark, text: &dyn Text, length: u64) -> io::Result<Option<u64>> {
    let to = length.min(mark.offset + SEARCHED_AFTER);
    let from = to.saturating_sub(SEARCHED_BEFORE + SEARCHED_AFTER);
    let bytes = if mark.is_full() { text.bytes_at(from, to - from)? } else { Vec::new() };
    let ends = memchr::memrchr_iter(b'\n', &bytes).map(|at| at + 1).take(MOST_LINES_SEARCHED);
    let mut places = ends.filter(|&end| end >= SPAN as usize && mark.covers(&bytes[end - SPAN as usize..end]));
    Ok(places.next().filter(|_| places.next().is_none()).map(|end| from + end as u64))
}
