//! Java's `^` and `$`, which know six line terminators.
//!
//! In general they need look-around, and so backtracking. But most events are one line, for which they are only its
//! start and its end. So a pattern is translated for the kind of text at hand.

use super::flags::Flags;

pub const TERMINATORS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

/// Which line boundaries a pattern's anchors can match. Each variant needs more facts about a text than the last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Anchors {
    /// The pattern has no anchor that depends on line terminators.
    None,
    /// The pattern has `$` or `\Z`, which also match before a final terminator.
    LastLine,
    /// The pattern has `^` or `$` under `(?m)`.
    EveryLine,
}

/// What is known of a text's lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Lines {
    ending: Ending,
    /// It has no terminator, and is not empty.
    is_one: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    None,
    CrLf,
    Single,
}

impl Lines {
    /// A text of one line, which is not empty and has no terminator.
    pub const ONE: Self = Self { ending: Ending::None, is_one: true };

    /// What does not matter to the anchors is as in [`Self::ONE`].
    pub fn of(text: &str, anchors: Anchors) -> Self {
        let ending = match text {
            _ if anchors == Anchors::None || !text.ends_with(TERMINATORS) => Ending::None,
            _ if text.ends_with("\r\n") => Ending::CrLf,
            _ => Ending::Single,
        };
        Self { ending, is_one: anchors != Anchors::EveryLine || !(text.is_empty() || text.contains(TERMINATORS)) }
    }

    /// Look-around for `^` under `(?m)`, or `None` if that is the text's start. It never holds at the very end.
    pub(super) fn line_start(self, flags: Flags) -> Option<&'static str> {
        (!self.is_one).then_some(match flags.unix_lines {
            true => r"(?:\A|(?<=\n))(?!\z)",
            false => r"(?:\A|(?<=[\n\x{85}\x{2028}\x{2029}])|(?<=\r)(?!\n))(?!\z)",
        })
    }

    /// Look-around for `$` under `(?m)`, or `None` if that is the text's end.
    pub(super) fn line_end(self, flags: Flags) -> Option<&'static str> {
        (!self.is_one).then_some(match flags.unix_lines {
            true => r"(?=\n|\z)",
            false => r"(?:(?=[\r\x{85}\x{2028}\x{2029}]|\z)|(?<!\r)(?=\n))",
        })
    }

    /// Look-around for `$` and `\Z`, or `None` if that is the text's end.
    pub(super) fn last_line_end(self, flags: Flags) -> Option<&'static str> {
        match self.ending {
            Ending::None => None,
            _ if flags.unix_lines => Some(r"(?=\n?\z)"),
            Ending::CrLf => Some(r"(?=(?:\r\n)?\z)"),
            Ending::Single => Some(r"(?=(?s:.)?\z)"),
        }
    }
}
