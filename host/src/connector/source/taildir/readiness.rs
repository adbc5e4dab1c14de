//! Decides whether a generation has text to read now, and whether its unfinished line or record has ended.
//!
//! An unfinished line waits until nothing can finish it. If it were sent sooner, half of a secret could get past a
//! mask.

use std::time::Duration;

use super::clock;
use super::files::Files;
use super::generation::Generation;
use super::keys::Taildir;
use super::record::Form;
use crate::connector::source::file::Ending;

/// How long a writer gets to notice that its log has been rotated.
const ROTATION_GRACE: Duration = Duration::from_secs(1);
/// How long a writer gets after its log is deleted, if Linux does not say whether the writer still has the file open.
pub const DELETED_GRACE: Duration = Duration::from_secs(5);

/// How far the next read of a generation may go.
#[derive(Clone, Copy)]
pub struct ReadScope {
    /// The number of the later generation in which the unfinished last line continues.
    pub rest_in: Option<u64>,
    /// The end of the text also ends a multiline record.
    pub is_over: bool,
    /// The end of the text also ends a line that has no line feed.
    pub is_final: bool,
}

#[derive(Clone, Copy)]
pub struct Readiness<'a> {
    pub plan: &'a Taildir,
    pub files: &'a Files,
    pub is_drain: bool,
    /// Added to the time for which a writer has been quiet, to ask which generations will be ready soon.
    pub ahead: Duration,
}

impl Readiness<'_> {
    /// How far the generation may be read now. `None` if a read would find nothing.
    pub fn of(&self, generation: &Generation) -> Option<ReadScope> {
        if generation.unread() == 0 || generation.needs_check {
            return None;
        }
        let (search, length) = (generation.search, generation.record.length());
        let is_cut_off = generation.waits_inside_line() && search.to >= length && self.may_go_on(generation);
        let successor = self.successor(generation).filter(|next| is_cut_off && next.record.offset() == 0);
        let rest = successor.filter(|next| next.end() > 0 && !next.needs_check);
        let (last, end) = rest.map_or((generation, generation.end()), |rest| (rest, length + rest.end()));
        let mut scope = ReadScope { rest_in: rest.and(generation.successor), is_over: false, is_final: false };
        match &last.decompressed {
            _ if search.is_unsettled => return None,
            (reached, Some(Ending::Damaged(_))) if rest.is_none() && search.to >= *reached => return Some(scope),
            // A compressed file that stops early may still be being written.
            (reached, Some(Ending::Cut)) if rest.is_none() && search.to >= *reached => {
                return (last.quiet_for() >= self.plan.idle_timeout).then_some(scope);
            }
            (reached, Some(Ending::Cut | Ending::Damaged(_))) if search.to >= length + reached => {
                return Some(ReadScope { rest_in: None, is_over: true, is_final: true });
            }
            _ if search.to < end => return Some(scope),
            _ => {}
        }
        // The writer has written past a drain's limit, so the limit is not the end of the line.
        if last.end() < last.record.length() {
            return None;
        }
        let is_quiet = self.is_drain && last.quiet_for() >= self.plan.idle_timeout;
        let has_ended = match successor {
            // The rest of the line is still to come, but a deleted file is not kept open for ever.
            Some(next) if rest.is_none() || next.is_current => {
                generation.record.is_held && clock::since(generation.changed) >= self.plan.idle_timeout
            }
            _ => self.has_ended(last),
        };
        scope.is_final = !search.can_time_out && (is_quiet || has_ended);
        scope.is_over = (search.can_time_out || scope.is_final) && self.is_record_over(last);
        scope.is_over.then_some(scope)
    }

    /// Whether the last line may continue in the next generation. Truncation cuts a line wherever the writer happens to
    /// be, and a container's runtime can rotate between two pieces of a line.
    pub fn may_go_on(&self, generation: &Generation) -> bool {
        !generation.is_current && (generation.record.was_truncated || self.plan.format.is_container)
    }

    pub fn successor(&self, generation: &Generation) -> Option<&Generation> {
        self.files.get(generation.successor?).filter(|next| !next.is_absent())
    }

    /// Whether the writer has gone on to a later generation.
    fn is_superseded(&self, generation: &Generation) -> bool {
        self.successor(generation).is_some_and(|next| !next.record.is_blank())
    }

    /// Whether nothing more can be written to the generation.
    fn has_ended(&self, generation: &Generation) -> bool {
        let quiet = clock::since(generation.changed) + self.ahead;
        let is_out_of_sight = generation.record.is_held && generation.held().is_some_and(|(_, is_deleted)| !is_deleted);
        match generation.record.form {
            Form::Measured if self.may_go_on(generation) && !self.is_superseded(generation) => {
                quiet >= self.plan.idle_timeout + self.ahead
            }
            Form::Measured => true,
            _ if generation.is_current || quiet < ROTATION_GRACE => false,
            _ if self.is_superseded(generation) => true,
            // A file that has gone with its folder is likely to come back.
            _ if is_out_of_sight && generation.record.path.parent().is_some_and(|folder| !folder.is_dir()) => false,
            _ if quiet >= self.plan.idle_timeout + self.ahead => true,
            _ if is_out_of_sight => generation.successor.is_some() && generation.has_writer() == Some(false),
            // The line may continue in the next generation, which has not been created yet.
            _ if self.may_go_on(generation) && !generation.record.is_held => false,
            _ => {
                generation.has_writer().map_or(generation.record.is_held && quiet >= DELETED_GRACE, |has_one| !has_one)
            }
        }
    }

    fn is_record_over(&self, generation: &Generation) -> bool {
        self.plan.format.multiline.as_ref().is_none_or(|multiline| {
            // Only a drain trusts the file's own time. An agent that has just started gives the writer the whole
            // timeout.
            let by_file = if self.is_drain { clock::age(generation.record.stat.modified) } else { Duration::ZERO };
            let is_quiet = clock::since(generation.changed).max(by_file) >= multiline.timeout;
            is_quiet || self.is_superseded(generation) || generation.record.form == Form::Measured
        })
    }
}
