//! Finds where reading starts in a file that has taken a log's name, when the log was not rotated.
//!
//! The file may be the previous generation after an edit, an older snapshot of that generation, or a copy on another
//! disk that has since grown. The lines that were already read are then passed over. When the evidence is weak, the
//! file is read from its start with a warning, because a repeat is better than a loss.

use std::io;
use std::time::Duration;

use super::generation::Generation;
use super::keys::Taildir;
use super::record::Form;
use super::signature::{MOST_LINES, Signature};
use super::{clock, prefix, rotation};
use crate::connector::source::file::{Fingerprint, SPAN, Text};

/// The last lines that were read are looked for this far before and after their old offset.
const SEARCHED_BEFORE: u64 = 32 << 20;
const SEARCHED_AFTER: u64 = 8 << 20;
const MOST_LINES_SEARCHED: usize = 500_000;
/// A log that comes back later than this is not suspected of being an edit.
const PROMPTLY: Duration = Duration::from_secs(60);

/// Moves the cursor of `new` past the text that `old` has delivered. `was_blank` says that `new` was seen empty.
pub fn skip_delivered_text(
    plan: &Taildir,
    old: &mut Generation,
    new: &mut Generation,
    was_blank: bool,
) -> io::Result<()> {
    let is_rotated =
        [&old.record.name, old.record.live_path()].iter().any(|it| rotation::is_form_of(&old.record.path, it));
    if (is_rotated && !old.is_absent()) || old.record.form != Form::Plain || new.record.form != Form::Plain {
        return Ok(());
    }
    // Until its copy is found, a truncated generation still points at the file that `new` has now.
    let has_text = !old.is_absent() && !old.record.stat.is_same_file(&new.record.stat) && old.verify()?;
    let is_gone = !has_text || old.held().is_some_and(|(_, is_deleted)| is_deleted);
    if !is_gone && old.record.path.file_name() == new.record.path.file_name() {
        let (length, limit) = (old.record.length(), old.record.length().min(new.record.length()));
        let common = prefix::common_length(old.text()?, new.text()?, limit)?;
        if common == length || (common >= SPAN && 2 * common >= length) {
            let start = prefix::start_of_line(new.text()?, common)?;
            return new.start_at(start);
        }
    }
    let (source, name, cursor) = (&plan.name, new.record.name.clone(), old.record.cursor.fingerprint);
    if let Some(start) = after_last_kib(old, has_text, new)? {
        tracing::warn!(
            "{source}: {name:?} was edited, and goes on after the last lines that were read, at byte {start}"
        );
        if old.is_absent() {
            old.record.set_extent(old.record.stat, cursor.offset);
        }
        return new.start_at(start);
    }
    if is_rotated {
        return Ok(());
    }
    if let Some(start) = after_unchanged_lines(old, has_text, new)? {
        tracing::warn!(
            "{source}: {name:?} was shortened or edited, and goes on after the last line that is known to be \
             unchanged, at byte {start}. Any later line that was read before is delivered again"
        );
        return new.start_at(start);
    }
    let head = old.record.head;
    let begins_alike = head.is_full() && head.fits(new.text()?)? == Some(true);
    let is_prompt = !was_blank && old.record.absence.is_none_or(|absence| clock::age(absence.since) < PROMPTLY);
    let is_as_long = 2 * new.record.length() >= cursor.offset;
    let could_be_edited = if is_gone { begins_alike || (is_prompt && is_as_long) } else { begins_alike && is_as_long };
    if could_be_edited && cursor.offset > 0 {
        tracing::warn!(
            "{source}: {name:?} has been replaced, and is read from its start. If it was only edited, its lines are \
             delivered again (help: rotate a log before you edit it)"
        );
    }
    Ok(())
}

/// The offset in `new` that follows the last KiB of `old`, if that KiB is there exactly once.
fn after_last_kib(old: &mut Generation, has_text: bool, new: &mut Generation) -> io::Result<Option<u64>> {
    // An old file that is still open is read to its end, so its end counts before its cursor.
    let (old_length, new_length) = (old.record.length(), new.record.length());
    let end = if has_text { Fingerprint::at(old.text()?, old_length)? } else { None };
    for fingerprint in
        end.into_iter().chain([old.record.cursor.fingerprint]).filter(|fingerprint| fingerprint.is_full())
    {
        let (from, bytes) = text_around(fingerprint.offset, new.text()?, new_length)?;
        let ends = memchr::memrchr_iter(b'\n', &bytes).map(|at| at + 1).take(MOST_LINES_SEARCHED);
        let mut places =
            ends.filter(|&end| end >= SPAN as usize && fingerprint.covers(&bytes[end - SPAN as usize..end]));
        if let (Some(end), None) = (places.next(), places.next()) {
            return Ok(Some(from + end as u64));
        }
    }
    Ok(None)
}

/// The offset in `new` up to which its lines are those of `old`, if they are enough to show that the two are one log.
fn after_unchanged_lines(old: &mut Generation, has_text: bool, new: &mut Generation) -> io::Result<Option<u64>> {
    let (old_length, new_length, head) = (old.record.length(), new.record.length(), old.record.head);
    let text = new.text()?;
    let (signature, common) = if !has_text {
        // After a rewind, a signature may cover lines that were never delivered.
        let signature = old.record.signature.as_deref().filter(|it| it.end <= old.record.offset());
        let Some(signature) = signature else { return Ok(None) };
        (signature.clone(), signature.common_length(head, text)?)
    } else {
        let old = old.text()?;
        (Signature::of(old, old_length, MOST_LINES)?, prefix::common_length(old, text, old_length.min(new_length))?)
    };
    let common = prefix::start_of_line(text, common)?;
    let after_prefix = prefix::is_same_log(text, common, signature.end)?.then_some(common);
    let (from, bytes) = text_around(signature.end, text, new_length)?;
    let after_edit = match signature.find_lines(&bytes).map(|end| from + end as u64) {
        Some(end) if prefix::has_timestamps_before(text, end)? => Some(prefix::start_of_line(text, end)?),
        _ => None,
    };
    Ok(after_prefix.max(after_edit))
}

/// The part of a text in which lines that were at the offset are looked for, and where that part starts.
fn text_around(offset: u64, text: &dyn Text, length: u64) -> io::Result<(u64, Vec<u8>)> {
    let to = length.min(offset + SEARCHED_AFTER);
    let from = to.saturating_sub(SEARCHED_BEFORE + SEARCHED_AFTER);
    Ok((from, text.bytes_at(from, to - from)?))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use weir_core::config::Section;

    use super::super::keys;
    use super::super::listing::{Entry, Stat};
    use super::*;

    #[test]
    fn a_truncated_log_whose_copy_is_not_found_yet_is_not_compared_with_itself() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.log");
        let open = |word: &str| {
            fs::write(&path, String::from_iter((0..200).map(|it| format!("{word} {it:04}\n")))).unwrap();
            Generation::open(&Entry { path: path.clone(), link: None, stat: Stat::of(&path).unwrap() }).unwrap()
        };
        let keys = format!("positionFile = {0}.json\nfilegroups = f\nfilegroups.f = {0}", path.display());
        let plan = keys::read(&mut Section::of_text("a1.sources.r1", &keys)).unwrap();
        let (mut old, mut new) = (open("old"), open("new"));

        skip_delivered_text(&plan, &mut old, &mut new, false).unwrap();

        assert_eq!(new.record.offset(), 0);
    }
}
