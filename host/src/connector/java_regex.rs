//! Compiles the regular expressions in the agent's own keys with Java's syntax and meaning, as Flume reads them.
//!
//! The one difference is that only a line feed ends a line, as if every pattern began with `(?d)`.

use std::ops::Deref;

use fancy_regex::Regex;
use weir_core::config::Invalid;
use weir_java_syntax::regex::{Anchors, Lines, SyntaxError, Target, Translation, translate};

/// Only a line feed ends a line, so that `.` passes over no file for a rare character in its name.
const UNIX_LINES: &str = "(?d)";

#[derive(Clone, Debug)]
pub struct JavaRegex {
    regex: Regex,
    /// From group 1. The translation only numbers them.
    group_names: Vec<Option<String>>,
}

impl JavaRegex {
    pub fn anywhere(pattern: &str) -> Result<Self, Invalid> {
        Self::new(pattern, |text| text)
    }

    pub fn whole(pattern: &str) -> Result<Self, Invalid> {
        Self::new(pattern, |text| format!(r"\A(?:{text})\z"))
    }

    fn new(pattern: &str, wrap: fn(String) -> String) -> Result<Self, Invalid> {
        // The anchors for an empty text hold for any number of lines.
        let target = Target::Exact(Lines::of("", Anchors::EveryLine));
        // First as it was written, for an error to count its characters.
        let translated = translate(pattern, target).and_then(|_| translate(&format!("{UNIX_LINES}{pattern}"), target));
        let Translation { text, groups, .. } = translated.map_err(|error| explain(error, pattern))?;
        let regex = Regex::new(&wrap(text)).map_err(|error| {
            Invalid::new(format!("Weir cannot run the regular expression {pattern}: {error}"), "write it more simply")
        })?;
        Ok(Self { regex, group_names: groups })
    }

    pub fn group_named(&self, name: &str) -> Option<usize> {
        self.group_names.iter().position(|known| known.as_deref() == Some(name)).map(|index| index + 1)
    }
}

impl Deref for JavaRegex {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.regex
    }
}

fn explain(error: SyntaxError, pattern: &str) -> Invalid {
    let help = if pattern.starts_with('*') { "this is no glob: write .*log for *.log" } else { error.help() };
    Invalid::new(format!("this is not a regular expression: {}", error.describe(pattern)), help)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_means_what_it_does_in_java() {
        for (pattern, matching, other) in [
            (r"[\w-.]+", "a-b.log", "a b"),
            (r"\Qa.b\E", "a.b", "axb"),
            (r"\Qa.b", "a.b", "a.bc"),
            (r"\w+\d", "ete1", "été1"),
            (r"\<\d+\>", "<13>", "13"),
            (r"a|b", "b", "ab"),
            (r"(?!tmp).*", "a.tmp", "tmp.a"),
            (r"(?m)a$\n^b", "a\nb", "ab"),
            (r"^.*\.log$", "日志é😀\u{fffd}\u{85}\u{2028}.log", "日志.txt"),
            (r"^$", "", "a"),
        ] {
            let regex = JavaRegex::whole(pattern).unwrap();
            assert!(regex.is_match(matching).unwrap() && !regex.is_match(other).unwrap(), "{pattern}");
        }
        assert!(JavaRegex::anywhere(r"\d").unwrap().is_match("a1b").unwrap());
    }

    #[test]
    fn an_error_names_its_cause_and_place() {
        let error = |pattern| JavaRegex::whole(pattern).unwrap_err();
        assert_eq!(
            error("a)(b").cause,
            "this is not a regular expression: a ) closes no group, at character 2 of a)(b"
        );
        assert!(error("a)(b").help.starts_with("put a backslash"));
        assert!(error("*.log").help.contains("glob"));
    }
}
