//! Runs regular expressions with the syntax and the meaning of `java.util.regex`.
//!
//! `weir_java_syntax` translates each pattern. A search takes time linear in the text, unless the pattern needs
//! backtracking. A search that backtracks gives up at the limit `maxBacktracks`, and the event is rejected.

mod engine;

use std::ops::Range;

use regex_automata::util::primitives::NonMaxUsize;
use weir_java_syntax::regex::{Anchors, Lines, SyntaxError, Target, Translation, translate};
use weir_sdk::SettingError;

use self::engine::{Automaton, Engine, Start};
use crate::Rejection;

pub const MAX_BACKTRACKS: &str = "maxBacktracks";

/// `maxBacktracks` applies to a text of up to this many bytes. A longer text gets a higher limit, because merely
/// reading the text may take more steps.
const BYTES_PER_LIMIT: usize = 64 << 10;

/// How much of a text a match must cover.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Anywhere,
    Whole,
}

pub struct Regex {
    /// The key that holds the pattern, for messages.
    key: &'static str,
    pattern: String,
    extent: Extent,
    max_backtracks: u32,
    /// The translation for a text of one line.
    plain: Translation,
    /// For a slow pattern, a fast pattern that matches more. A text that the prefilter does not match needs no slow
    /// search.
    prefilter: Option<Automaton>,
    /// An engine for each kind of text, compiled when the first text of that kind arrives.
    engines: Vec<(TextKind, Engine)>,
}

/// The kind of text that an engine is compiled for.
#[derive(Clone, Copy, PartialEq, Eq)]
struct TextKind {
    lines: Lines,
    /// The factor by which the limit on backtracking is raised, which is a power of 16.
    limit_factor: usize,
}

/// The spans of a match and of its groups.
pub struct Groups(Vec<Option<NonMaxUsize>>);

impl Regex {
    pub fn new(key: &'static str, pattern: &str, extent: Extent, max_backtracks: u32) -> Result<Self, SettingError> {
        let plain = translate(pattern, Target::Exact(Lines::ONE)).map_err(|error| in_setting(&error, key, pattern))?;
        let is_slow = plain.needs_backtracking || plain.has_word_boundaries || plain.anchors == Anchors::EveryLine;
        let prefilter = is_slow.then(|| Automaton::new(&translate(pattern, Target::Loose).ok()?.text).ok()).flatten();
        let mut regex =
            Self { key, pattern: pattern.to_owned(), extent, max_backtracks, plain, prefilter, engines: Vec::new() };
        let kind = TextKind { lines: Lines::ONE, limit_factor: 1 };
        regex.engines.push((kind, regex.compile(kind)?));
        Ok(regex)
    }

    /// Returns how many capturing groups the pattern has.
    pub fn groups(&self) -> usize {
        self.plain.groups.len()
    }

    pub fn group_named(&self, name: &str) -> Option<usize> {
        self.plain.group_named(name)
    }

    pub fn is_match(&mut self, text: &str) -> Result<bool, Rejection> {
        Ok(self.search(text, |engine, start| engine.is_match(text, start))? == Some(true))
    }

    /// Stores the first match in `groups`, and returns whether there was a match.
    pub fn find(&mut self, text: &str, groups: &mut Groups) -> Result<bool, Rejection> {
        Ok(self.search(text, |engine, start| engine.find(text, start, groups))? == Some(true))
    }

    /// Calls `visit` for each match. As in Java, and unlike in Rust, an empty match may directly follow another match.
    pub fn find_all(
        &mut self,
        text: &str,
        groups: &mut Groups,
        mut visit: impl FnMut(&Groups),
    ) -> Result<(), Rejection> {
        self.search(text, |engine, mut start| {
            while engine.find(text, start, groups)? {
                visit(groups);
                let found = groups.whole();
                start = match text[found.end..].chars().next() {
                    _ if !found.is_empty() => Start::Adjoining(found.end),
                    Some(skipped) => Start::Beyond(found.end + skipped.len_utf8()),
                    None => break,
                };
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Calls `search` with the engine for this text, and the first position at which a match could start. Returns
    /// `None` without searching if the prefilter rules a match out.
    fn search<T>(
        &mut self,
        text: &str,
        search: impl FnOnce(&mut Engine, Start) -> Result<T, engine::GaveUp>,
    ) -> Result<Option<T>, Rejection> {
        let start = match self.prefilter.as_mut().map_or(Some(0), |prefilter| prefilter.first_start(text)) {
            None => return Ok(None),
            Some(0) => Start::Adjoining(0),
            Some(offset) => Start::Beyond(offset),
        };
        let lines = Lines::of(text, self.plain.anchors);
        let mut limit_factor = 1;
        while (self.plain.needs_backtracking || lines != Lines::ONE) && text.len() / limit_factor > BYTES_PER_LIMIT {
            limit_factor *= 16;
        }
        let kind = TextKind { lines, limit_factor };
        let index = match self.engines.iter().position(|(known, _)| *known == kind) {
            Some(index) => index,
            None => {
                self.engines.push((kind, self.compile(kind).map_err(|error| Rejection(error.to_string()))?));
                self.engines.len() - 1
            }
        };
        search(&mut self.engines[index].1, start).map(Some).map_err(|why| Rejection(format!("{} {why}", self.key)))
    }

    fn compile(&self, kind: TextKind) -> Result<Engine, SettingError> {
        let compile = || -> Result<Engine, SyntaxError> {
            let Translation { mut text, needs_backtracking, .. } = translate(&self.pattern, Target::Exact(kind.lines))?;
            if self.extent == Extent::Whole {
                text = format!(r"\A(?:{text})\z");
            }
            match needs_backtracking {
                true => Engine::backtracking(&text, (self.max_backtracks as usize).saturating_mul(kind.limit_factor)),
                false => Automaton::new(&text).map(Engine::Linear),
            }
        };
        compile().map_err(|error| in_setting(&error, self.key, &self.pattern))
    }
}

fn in_setting(error: &SyntaxError, key: &str, pattern: &str) -> SettingError {
    SettingError::new(key, error.describe(pattern)).help(error.help())
}

impl Groups {
    /// Makes room for the whole match, and for groups 1 to `last`. A search for fewer groups is faster.
    pub fn up_to(last: usize) -> Self {
        Self(vec![None; 2 * (last + 1)])
    }

    pub fn whole(&self) -> Range<usize> {
        self.get(0).unwrap_or_default()
    }

    /// Returns a group's span, or `None` if the group took no part in the match.
    pub fn get(&self, group: usize) -> Option<Range<usize>> {
        let bound = |slot: usize| Some(self.0.get(slot)?.as_ref()?.get());
        Some(bound(2 * group)?..bound(2 * group + 1)?)
    }
}
