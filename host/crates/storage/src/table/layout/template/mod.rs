//! Parses and expands Flume's path escapes.
//!
//! Whatever an event's headers hold, its path stays under the fixed part of the template. The path never has a name
//! that Hive would skip, unless the template spells that name out.

use std::fmt::Write;

use chrono::Datelike;
use weir_core::config::Invalid;
use weir_core::os::machine;

use super::Piece;
use super::clock::Moment;

/// The step of `%t`, whose text changes every millisecond.
pub const EXACT: i64 = 0;

/// What Hive calls a partition whose value is null or empty. Spark refuses a table that has a folder such as `app=`.
pub const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// Each time escape: its letter, for how many seconds its text stays the same, and its pattern in chrono's notation.
const TIME_ESCAPES: [(char, i64, &str); 22] = [
    ('Y', 86_400, ""),
    ('y', 86_400, "%y"),
    ('m', 86_400, "%m"),
    ('n', 86_400, "%-m"),
    ('d', 86_400, "%d"),
    ('e', 86_400, "%-d"),
    ('j', 86_400, "%j"),
    ('a', 86_400, "%a"),
    ('A', 86_400, "%A"),
    ('b', 86_400, "%b"),
    ('B', 86_400, "%B"),
    ('D', 86_400, "%m/%d/%y"),
    ('z', 86_400, "%z"),
    ('H', 3600, "%H"),
    ('k', 3600, "%-H"),
    ('I', 3600, "%I"),
    ('l', 3600, "%-I"),
    ('p', 3600, "%p"),
    ('M', 60, "%M"),
    ('S', 1, "%S"),
    ('c', 1, "%a %b %-d %H:%M:%S %Y"),
    ('s', 1, ""),
];

#[derive(Debug)]
pub(super) enum Part {
    Text(String),
    /// An index into the template's headers.
    Header(usize),
    Time {
        letter: char,
        step: i64,
        pattern: &'static str,
    },
    Machine(fn() -> String),
    Unknown(char),
}

#[derive(Debug)]
pub struct Template {
    text: String,
    parts: Vec<Part>,
    headers: Vec<String>,
}

enum Escape<'a> {
    Header(&'a str),
    Machine(&'a str),
    Letter(char),
}

/// The first escape: where it starts, what it is, and the text after it. Any other `%` is plain text.
fn next_escape(text: &str) -> Option<(usize, Escape<'_>, &str)> {
    let is_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
    text.match_indices('%').find_map(|(at, _)| {
        let mut rest = text[at + 1..].chars();
        let name_until = |rest: &'_ str, close, also: &[char]| {
            rest.find(|character| !is_word(character) && !also.contains(&character))
                .filter(|&end| end > 0 && rest[end..].starts_with(close))
        };
        let (first, rest) = (rest.next()?, rest.as_str());
        match first {
            '{' => name_until(rest, '}', &['.', '-']).map(|end| (at, Escape::Header(&rest[..end]), &rest[end + 1..])),
            '[' => name_until(rest, ']', &[]).map(|end| (at, Escape::Machine(&rest[..end]), &rest[end + 1..])),
            letter => (letter == '%' || is_word(letter)).then_some((at, Escape::Letter(letter), rest)),
        }
    })
}

/// Splits after the last `/` before the first escape.
pub fn split_fixed(text: &str) -> (&str, &str) {
    let first_escape = next_escape(text).map_or(text.len(), |(at, ..)| at);
    text.split_at(text[..first_escape].rfind('/').map_or(0, |slash| slash + 1))
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let (mut parts, mut headers, mut rest) = (Vec::new(), Vec::new(), text);
        while let Some((at, escape, after)) = next_escape(rest) {
            parts.push(Part::Text(rest[..at].to_owned()));
            parts.push(match escape {
                Escape::Header(name) => {
                    headers.push(name.to_owned());
                    Part::Header(headers.len() - 1)
                }
                Escape::Machine(name) => Part::Machine(machine_name(name)?),
                Escape::Letter('%') => Part::Text("%".to_owned()),
                Escape::Letter('t') => Part::Time { letter: 't', step: EXACT, pattern: "" },
                Escape::Letter(wanted) => match TIME_ESCAPES.into_iter().find(|(letter, ..)| *letter == wanted) {
                    Some((letter, step, pattern)) => Part::Time { letter, step, pattern },
                    None => Part::Unknown(wanted),
                },
            });
            rest = after;
        }
        parts.push(Part::Text(rest.to_owned()));
        Ok(Self { text: text.replace("//", "/"), parts, headers })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn parts(&self) -> &[Part] {
        &self.parts
    }

    pub fn headers(&self) -> &[String] {
        &self.headers
    }

    /// For how many seconds of the wall clock the expanded text stays the same. `None` if there are no time escapes.
    pub fn time_step(&self) -> Option<i64> {
        self.parts.iter().filter_map(|part| if let Part::Time { step, .. } = part { Some(*step) } else { None }).min()
    }

    pub fn pieces(&self) -> Vec<Piece> {
        let piece = |part: &Part| match part {
            Part::Text(text) => Some(Piece::Text(text.clone())),
            Part::Header(index) => Some(Piece::Header(self.headers[*index].clone())),
            Part::Time { letter, .. } => Some(Piece::Time(*letter)),
            Part::Machine(_) => Some(Piece::Machine),
            Part::Unknown(_) => None,
        };
        self.parts.iter().filter_map(piece).collect()
    }

    pub fn makes_colons(&self) -> bool {
        self.parts.iter().any(|part| match part {
            Part::Text(text) => text.contains(':'),
            Part::Time { pattern, .. } => pattern.contains(':'),
            _ => false,
        })
    }

    pub fn warnings(&self) -> Vec<Invalid> {
        let unknown = self.parts.iter().filter_map(|part| if let Part::Unknown(it) = part { Some(it) } else { None });
        let help = "write a date as %Y-%m-%d, a time as %H%M%S, a header as %{name} and a percent sign as %%";
        unknown.map(|letter| Invalid::new(format!("%{letter} is no escape, and expands to nothing"), help)).collect()
    }

    /// `values` has the value of each of [`Self::headers`]. `moment` is needed if there are time escapes.
    pub fn expand(&self, values: &[&[u8]], moment: Option<Moment>) -> String {
        let mut path = Path::default();
        for part in &self.parts {
            match part {
                Part::Text(text) => text.chars().for_each(|character| path.push(character)),
                Part::Header(index) => path.push_value(&String::from_utf8_lossy(values[*index])),
                Part::Machine(name) => path.push_value(&name()),
                Part::Time { letter, pattern, .. } => {
                    let text = moment.map(|moment| time_text(*letter, pattern, moment)).unwrap_or_default();
                    text.chars().for_each(|character| path.push(character));
                }
                Part::Unknown(_) => {}
            }
        }
        path.end_name();
        path.text
    }

    /// Like [`Self::expand`], but for a name that is not a path, so nothing is escaped.
    pub fn expand_plainly(&self, values: &[&[u8]], moment: Option<Moment>) -> String {
        let text_of = |part: &Part| match part {
            Part::Text(text) => Some(text.clone()),
            Part::Header(index) => Some(String::from_utf8_lossy(values[*index]).into_owned()),
            Part::Machine(name) => Some(name()),
            Part::Time { letter, pattern, .. } => moment.map(|moment| time_text(*letter, pattern, moment)),
            Part::Unknown(_) => None,
        };
        self.parts.iter().filter_map(text_of).collect()
    }
}

/// What a header's value becomes where it does not start a name.
pub fn escape_within_name(value: &str) -> String {
    let mut path = Path { text: "-".to_owned(), ..Path::default() };
    path.push_value(value);
    path.text.split_off(1)
}

fn machine_name(name: &str) -> Result<fn() -> String, Invalid> {
    match name.to_ascii_lowercase().as_str() {
        "localhost" => Ok(|| machine::hostname().to_owned()),
        "ip" => Ok(|| machine::address().to_string()),
        "fqdn" => Ok(|| machine::fqdn().to_owned()),
        _ => Err(Invalid::new(
            format!("%[{name}] is no escape"),
            format!("write %[localhost], %[ip] or %[fqdn], or %{{{name}}} for a header"),
        )),
    }
}

fn time_text(letter: char, pattern: &str, Moment { millis, shown }: Moment) -> String {
    match letter {
        'Y' => format!("{:04}", shown.year()),
        's' => (shown.timestamp_millis() / 1000).to_string(),
        't' => millis.to_string(),
        _ => shown.format(pattern).to_string(),
    }
}

#[derive(Default)]
struct Path {
    text: String,
    name_start: usize,
    /// A header's value may decide how the current name starts, so a leading `_` or `.` must be escaped.
    is_guarded: bool,
}

impl Path {
    fn push(&mut self, character: char) {
        let is_first = self.text.len() == self.name_start;
        match character {
            '/' if is_first => self.is_guarded = false,
            '/' => {
                // An `=` in a value is escaped, so this `=` is the template's and the value after it is empty.
                if self.is_guarded && self.text.ends_with('=') {
                    self.text += DEFAULT_PARTITION;
                }
                self.end_name();
                self.text.push('/');
                (self.name_start, self.is_guarded) = (self.text.len(), false);
            }
            '_' | '.' if is_first && self.is_guarded => self.push_escaped(character),
            _ => self.text.push(character),
        }
    }

    /// Escapes what Hive escapes in a partition's value, so that Hive reads the value back.
    fn push_value(&mut self, value: &str) {
        self.is_guarded = true;
        for character in value.chars() {
            if character.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(character) {
                self.push_escaped(character);
            } else {
                self.push(character);
            }
        }
    }

    fn push_escaped(&mut self, character: char) {
        write!(self.text, "%{:02X}", u32::from(character)).ok();
    }

    /// The template's own `.` or `_` and a header's value can add up to a reserved name, which is then escaped.
    fn end_name(&mut self) {
        if self.is_guarded && [".", "..", ".snapshot", "_weir"].contains(&&self.text[self.name_start..]) {
            let name = self.text.split_off(self.name_start);
            name.chars().for_each(|character| self.push(character));
        }
    }
}

#[cfg(test)]
mod tests;
