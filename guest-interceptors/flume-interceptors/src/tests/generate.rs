//! Generates random patterns, and texts that the patterns have a fair chance of matching.

use chrono::{DateTime, Datelike, Timelike};
use fastrand::Rng;

const LETTERS: [&str; 24] = [
    "a", "a", "a", "b", "b", "c", "A", "B", "1", "2", "_", " ", " ", "-", ".", "&", "]", "\t", "é", "É", "中", "٣",
    "\u{a0}", "K",
];
const TERMINATORS: [&str; 6] = ["\n", "\n", "\r", "\r\n", "\u{85}", "\u{2028}"];

const LITERALS: &str = r"a a a b b c A 1 _ - é 中 \. \- \t \n \r \x61 \x{e9} \u4e2d \0141 \cI \& \Q.\E ] \x20";
const CLASSES: &str = r". . \d \D \w \W \s \S \h \H \v \V \pL \p{Lu} \P{Ll} \p{Alpha} \p{Lower} \p{Punct} \P{Alnum}
    \p{IsHan} \p{sc=Latin} \p{IsAlphabetic} \p{IsDigit} \p{javaLowerCase} \p{javaWhitespace} \p{XDigit} \p{Print}";
const MEMBERS: &str = r"a b c A 1 é 中 . _ a-c A-Z 0-9 \x00-\x7f \u4e00-\u9fa5 à-ÿ \d \w \s \W \p{L} \] \- \n \Q^]\E";
const POSITIONS: &str = r"^ ^ $ $ \b \B \A \z \Z \G";
const COUNTS: &str = "? * + {2} {1,} {0,2} {1,3}";
const FLAGS: &str = "i iu m s d md U iU -i x";

/// Fragments of regex syntax. Most sequences of these fragments are invalid patterns.
const FRAGMENTS: &str = r"a a b 1 2 ( ( ) ) (?: (?= (?<! (?<n> (?i) (?x) (? [ [ [^ ] ] { } {2} {1, , - | * + ? ^ $ . # \\ \Q \E
    \d \x \x6 \u \0 \p \k<n> \y \b \z";

pub fn pick<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    rng.choice(words.split_ascii_whitespace().collect::<Vec<_>>()).unwrap()
}

fn several(rng: &mut Rng, count: std::ops::RangeInclusive<usize>, mut one: impl FnMut(&mut Rng) -> String) -> String {
    (0..rng.usize(count)).map(|_| one(rng)).collect()
}

pub fn text(rng: &mut Rng) -> String {
    let breaks = rng.u8(..4);
    let mut text = several(rng, 0..=12, |rng| match breaks == 0 && rng.u8(..4) == 0 {
        true => rng.choice(TERMINATORS).unwrap().into(),
        false => rng.choice(LETTERS).unwrap().into(),
    });
    text.extend(rng.choice(TERMINATORS).filter(|_| breaks == 1));
    text
}

pub fn scraps(rng: &mut Rng) -> String {
    several(rng, 1..=6, |rng| pick(rng, FRAGMENTS).into())
}

/// Generates a valid pattern. Java has quirks for a repeated group that can be empty, and for groups that were set in a
/// failed attempt, so the pattern has neither.
pub struct Pattern<'a> {
    rng: &'a mut Rng,
    pub groups: usize,
    closed: Vec<usize>,
}

impl<'a> Pattern<'a> {
    pub fn new(rng: &'a mut Rng) -> Self {
        Self { rng, groups: 0, closed: Vec::new() }
    }

    pub fn whole(&mut self) -> String {
        let flags = if self.rng.u8(..3) == 0 { format!("(?{})", pick(self.rng, FLAGS)) } else { String::new() };
        flags + &self.alternatives(2, true)
    }

    fn alternatives(&mut self, depth: u8, may_capture: bool) -> String {
        let count = self.rng.choice([1, 1, 1, 2]).unwrap();
        let sequence = |_| (0..self.rng.u8(1..=3)).map(|_| self.item(depth, may_capture)).collect::<String>();
        (0..count).map(sequence).collect::<Vec<_>>().join("|")
    }

    fn item(&mut self, depth: u8, may_capture: bool) -> String {
        match self.rng.u8(..if depth == 0 { 8 } else { 16 }) {
            0..=3 => self.character(),
            4..=6 => self.character() + &self.count(),
            7 => pick(self.rng, POSITIONS).into(),
            8..=10 if may_capture => {
                self.groups += 1;
                let (group, inner) = (self.groups, self.alternatives(depth - 1, true));
                self.closed.push(group);
                let name = if self.rng.bool() { format!("?<g{group}>") } else { String::new() };
                format!("({name}{inner}){}", self.rng.choice(["", "", "?"]).unwrap())
            }
            11 => format!("({}{})", pick(self.rng, "?= ?! ?> ?: ?i: ?s:"), self.alternatives(depth - 1, false)),
            12 => format!("({}{}{})", pick(self.rng, "?<= ?<!"), self.character(), pick(self.rng, "{1} {1,2} a? |ab")),
            13 => format!("(?:{}(?:{})){}", self.character(), self.alternatives(depth - 1, false), self.count()),
            14 if !self.closed.is_empty() => format!(r"(?-i:\{})", self.rng.choice(&self.closed).unwrap()),
            _ => pick(self.rng, r"\R \Qa.\E (?i) (?m) ab").into(),
        }
    }

    fn count(&mut self) -> String {
        pick(self.rng, COUNTS).to_owned() + self.rng.choice(["", "", "", "?", "+"]).unwrap()
    }

    fn character(&mut self) -> String {
        match self.rng.u8(..5) {
            0 | 1 => pick(self.rng, LITERALS).into(),
            2 | 3 => pick(self.rng, CLASSES).into(),
            _ => brackets(self.rng, true),
        }
    }
}

fn brackets(rng: &mut Rng, may_nest: bool) -> String {
    let members = several(rng, 1..=3, |rng| pick(rng, MEMBERS).into());
    let rest = match rng.u8(..6) {
        0 if may_nest => brackets(rng, false),
        1 if may_nest => format!("&&{}", brackets(rng, false)),
        2 => "-".into(),
        _ => String::new(),
    };
    format!("[{}{members}{rest}]", if rng.u8(..3) == 0 { "^" } else { "" })
}

pub fn replacement(rng: &mut Rng, groups: usize) -> String {
    let piece = |rng: &mut Rng| match rng.bool() {
        true => format!("${}", rng.usize(..=groups)),
        false => pick(rng, r"x 0 1 中 \$ \\ \n { }").into(),
    };
    format!("<{}>", several(rng, 0..=3, piece))
}

/// Generates a Joda-Time pattern, as a list of runs of letters and the text between the runs.
pub fn time_pattern(rng: &mut Rng) -> Vec<&'static str> {
    const DATES: [&str; 13] = [
        "yyyy - MM - dd",
        "yyyy MM dd",
        "yy MM dd",
        "dd / MMM / YYYY",
        "M / d / yy",
        "EEE , d - MMMM - y",
        "MMM . d",
        "yyyy . DDD",
        "xxxx -'W' ww - e",
        "yyyy 年 M 月 d 日",
        "yyyy - mm - DD",
        "EEEE",
        "'at'",
    ];
    const CLOCKS: [&str; 8] = [
        "'T' HH : mm : ss",
        "_ HH mm ss SSS",
        ": H : m : s , SSSSSS",
        "'o''clock' hh : mm a",
        "/ K . mm . a",
        "/ kk : mm : ss . S",
        "/ hh",
        "",
    ];
    let parts = [rng.choice(DATES), rng.choice(CLOCKS), rng.choice(["", "", "", "Z", "ZZ", "; ZZZ", "; z"])];
    parts.into_iter().flatten().flat_map(str::split_ascii_whitespace).collect()
}

/// Generates a time from 1975 to 2016, the years for which Joda-Time's zone data is current. Some times are near a
/// change of the clocks, and some are damaged.
pub fn time(rng: &mut Rng, pattern: &[&str]) -> String {
    let seconds = match rng.u8(..4) {
        0 => rng.choice([1_427_594_400, 1_445_738_400, 1_425_780_000, 1_446_339_600]).unwrap() + rng.i64(-3600..7200),
        _ => rng.i64(160_000_000..1_480_000_000),
    };
    let time = DateTime::from_timestamp(seconds, 0).unwrap();
    let mut part = |run: &str| {
        let number = match run.chars().next().unwrap() {
            'y' | 'Y' | 'x' if run.len() == 2 => return format!("{:02}", time.year() % 100),
            'y' | 'Y' | 'x' => return time.year().to_string(),
            'M' if run.len() > 2 => return pick(rng, "Jan FEB mar May June september Dec Sept").into(),
            'E' => return pick(rng, "Mon TUE Sunday friday Thur").into(),
            'a' => return pick(rng, "AM PM pm").into(),
            'Z' if run.len() < 3 => return pick(rng, "Z +0800 -07:00 +05 +05:30:15 -033015250 +24:00 +8 +05:3").into(),
            'Z' => return pick(rng, "UTC Asia/Kolkata Europe/London America/New_York Etc/GMT+10 Mars").into(),
            'z' => return pick(rng, "UTC GMT EST PDT CST CET").into(),
            'S' => return several(rng, 1..=run.len() + 1, |rng| rng.digit(10).into()),
            'M' => time.month(),
            'd' => time.day(),
            'D' => time.ordinal(),
            'w' => time.iso_week().week(),
            'e' => time.weekday().number_from_monday(),
            'H' | 'k' => time.hour(),
            'h' | 'K' => time.hour() % 13,
            'm' => time.minute(),
            's' => time.second(),
            _ => return run.replace("''", "\"").replace('\'', "").replace('"', "'"),
        };
        match rng.u8(..40) {
            0 => pick(rng, "0 00 13 24 29 31 32 53 60 366 -1 x").into(),
            1 | 2 => number.to_string(),
            _ => format!("{number:0width$}", width = run.len()),
        }
    };
    pattern.iter().map(|run| part(run)).collect()
}
