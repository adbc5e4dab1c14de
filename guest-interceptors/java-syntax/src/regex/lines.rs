//! Translates Java's anchors `^` and `$`, which recognise six line terminators.
//!
//! In general these anchors need look-around, and therefore backtracking. Most events are a single line, however, and
//! there the anchors are simply the start and the end of the text. A pattern is therefore translated separately for
//! each kind of text.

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

/// The facts about a text's line terminators that decide how anchors are translated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Lines {
    ending: Ending,
    /// Whether the text is a single line: not empty, and without any terminator.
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

    /// Classifies a text. Facts that do not matter to these anchors are given the values of [`Self::ONE`], so that more
    /// texts share a translation.
    pub fn of(text: &str, anchors: Anchors) -> Self {
        let ending = match text {
            _ if anchors == Anchors::None || !text.ends_with(TERMINATORS) => Ending::None,
            _ if text.ends_with("\r\n") => Ending::CrLf,
            _ => Ending::Single,
        };
        Self { ending, is_one: anchors != Anchors::EveryLine || !(text.is_empty() || text.contains(TERMINATORS)) }
    }

    /// Returns the look-around for `^` under `(?m)`, or `None` if `^` matches only at the text's start. As in Java, `^`
    /// never matches at the very end of the text.
    pub(super) fn line_start(self, flags: Flags) -> Option<&'static str> {
        (!self.is_one).then_some(match flags.unix_lines {
            true => r"(?:\A|(?<=\n))(?!\z)",
            false => r"(?:\A|(?<=[\n\x{85}\x{2028}\x{2029}])|(?<=\r)(?!\n))(?!\z)",
        })
    }

    /// Returns the look-around for `$` under `(?m)`, or `None` if `$` matches only at the text's end.
    pub(super) fn line_end(self, flags: Flags) -> Option<&'static str> {
        (!self.is_one).then_some(match flags.unix_lines {
            true => r"(?=\n|\z)",
            false => r"(?:(?=[\r\x{85}\x{2028}\x{2029}]|\z)|(?<!\r)(?=\n))",
        })
    }

    /// Returns the look-around for `$` and `\Z`, or `None` if they match only at the text's end.
    pub(super) fn last_line_end(self, flags: Flags) -> Option<&'static str> {
        match self.ending {
            Ending::None => None,
            _ if flags.unix_lines => Some(r"(?=\n?\z)"),
            Ending::CrLf => Some(r"(?=(?:\r\n)?\z)"),
            Ending::Single => Some(r"(?=(?s:.)?\z)"),
        }
    }
}
