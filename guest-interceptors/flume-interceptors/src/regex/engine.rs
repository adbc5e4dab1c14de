//! Runs a translated pattern on a finite automaton where possible, and otherwise on a backtracking engine with a limit.

use std::fmt;

use fancy_regex::{CompileError, Error, RegexBuilder, RegexInput, RuntimeError};
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{Input, meta};
use weir_java_syntax::regex::SyntaxError;

use super::{Groups, MAX_BACKTRACKS};

const TOO_LARGE: &str = "it is too large to compile";
const TOO_LARGE_HELP: &str = "lower its counts in braces, or use * and +";

pub enum Engine {
    Linear(Automaton),
    Backtracking(fancy_regex::Regex),
}

/// A pattern whose search takes time linear in the text, and allocates nothing.
pub struct Automaton(meta::Regex, Box<meta::Cache>);

/// Where a search starts.
#[derive(Clone, Copy)]
pub enum Start {
    /// At the end of the previous match, where `\G` matches.
    Adjoining(usize),
    /// At a later position, where `\G` does not match.
    Beyond(usize),
}

pub struct GaveUp(Error);

impl Automaton {
    pub fn new(pattern: &str) -> Result<Self, SyntaxError> {
        let regex = meta::Regex::new(pattern).map_err(|_| SyntaxError::of_whole(TOO_LARGE, TOO_LARGE_HELP))?;
        let cache = regex.create_cache().into();
        Ok(Self(regex, cache))
    }

    pub fn first_start(&mut self, text: &str) -> Option<usize> {
        self.0.search_with(&mut self.1, &Input::new(text)).map(|found| found.start())
    }
}

impl Engine {
    pub fn backtracking(pattern: &str, limit: usize) -> Result<Self, SyntaxError> {
        let mut builder = RegexBuilder::new(pattern);
        // This option is the only way to make \G fail where a search starts. It slows \A and \z, so it is set only when
        // needed.
        builder.allow_input_assertion_overrides(pattern.contains(r"\G"));
        builder.backtrack_limit(limit).build().map(Self::Backtracking).map_err(explain)
    }

    pub fn is_match(&mut self, text: &str, start: Start) -> Result<bool, GaveUp> {
        match self {
            Self::Linear(Automaton(regex, cache)) => {
                Ok(regex.search_half_with(cache, &start.for_automaton(text).earliest(true)).is_some())
            }
            Self::Backtracking(regex) => regex.is_match_input(start.for_backtracking(text)).map_err(GaveUp),
        }
    }

    pub fn find(&mut self, text: &str, start: Start, Groups(slots): &mut Groups) -> Result<bool, GaveUp> {
        slots.fill(None);
        match self {
            Self::Linear(Automaton(regex, cache)) => {
                Ok(regex.search_slots_with(cache, &start.for_automaton(text), slots).is_some())
            }
            Self::Backtracking(regex) => {
                let captures = regex.captures_input(start.for_backtracking(text)).map_err(GaveUp)?;
                let Some(captures) = captures else { return Ok(false) };
                for (bounds, group) in slots.as_chunks_mut().0.iter_mut().zip(captures.iter()) {
                    *bounds = group.map_or([None; 2], |group| [group.start(), group.end()].map(NonMaxUsize::new));
                }
                Ok(true)
            }
        }
    }
}

impl Start {
    fn for_automaton(self, text: &str) -> Input<'_> {
        let (Self::Adjoining(offset) | Self::Beyond(offset)) = self;
        Input::new(text).range(offset..)
    }

    fn for_backtracking(self, text: &str) -> RegexInput<'_, str> {
        let (Self::Adjoining(offset) | Self::Beyond(offset)) = self;
        RegexInput::new(text).from_pos(offset).continue_from_previous_match_end(matches!(self, Self::Adjoining(_)))
    }
}

/// Rewords a compile error. The library's messages would point into the translation, which the user has never seen.
fn explain(error: Error) -> SyntaxError {
    let Error::CompileError(error) = error else {
        return SyntaxError::of_whole("it is too intricate to compile", "nest fewer groups");
    };
    match *error {
        CompileError::InnerError(_) | CompileError::DfaBuildError(..) => {
            SyntaxError::of_whole(TOO_LARGE, TOO_LARGE_HELP)
        }
        CompileError::InvalidBackref(group) => {
            SyntaxError::of_whole(format!("there is no group {group} to refer back to"), "correct the number")
        }
        other => SyntaxError::of_whole(format!("it cannot be compiled: {other}"), "write it more simply"),
    }
}

impl fmt::Display for GaveUp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Error::RuntimeError(RuntimeError::BacktrackLimitExceeded) => {
                write!(out, "backtracks too much on this event: simplify or anchor it, or raise {MAX_BACKTRACKS}")
            }
            _ => out
                .write_str("repeats over a million times on this event: make the repetition possessive, as in [^,]*+"),
        }
    }
}
