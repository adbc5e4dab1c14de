//! Parses and prints paths, which name a value inside JSON. A path has only keys and indices, so it has no wildcards.

use std::fmt;

use crate::SyntaxError;

const HELP: &str =
    "write a path such as a.b, a[0].b or a[\"key with.dots\"], with commas between several. There is no *";

/// One step of a [`Path`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Into the member of an object.
    Key(String),
    /// Into the item of an array.
    Index(usize),
}

/// The steps from the top of a JSON value to a value inside it: `a.b`, `a[0].b`, `[2]` or `a["x.y"]`. A leading `$.`,
/// as in JSONPath, is allowed and changes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path(pub(super) Vec<Step>);

impl Path {
    /// Parses a comma-separated list of one or more paths.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, SyntaxError> {
        let mut paths = Vec::new();
        let mut rest = text;
        loop {
            let not_a_path = || SyntaxError::new(format!("\"{text}\" is not a path"), HELP);
            let (path, after) = Self::parse(rest.trim_start()).ok_or_else(not_a_path)?;
            paths.push(path);
            match after.trim() {
                "" => return Ok(paths),
                more => rest = more.strip_prefix(',').ok_or_else(not_a_path)?,
            }
        }
    }

    /// Returns the steps, of which there is at least one.
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// Parses the path at the start of the text, and returns the path with the rest of the text.
    pub(crate) fn parse(text: &str) -> Option<(Self, &str)> {
        let mut steps = Vec::new();
        let mut rest = match text.strip_prefix('$') {
            Some(rest) if rest.starts_with(['.', '[']) => rest,
            _ if text.starts_with('[') => text,
            _ => key(text, &mut steps)?,
        };
        loop {
            rest = match rest.as_bytes().first() {
                Some(b'.') => key(&rest[1..], &mut steps)?,
                Some(b'[') => bracket(&rest[1..], &mut steps)?,
                _ => return Some((Self(steps), rest)),
            };
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(number, step)| match step {
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Key(key) if !is_bare(key) || key.contains(['.', '[', ']', ',']) => write!(f, "[\"{key}\"]"),
            Step::Key(key) => write!(f, "{}{key}", if number == 0 { "" } else { "." }),
        })
    }
}

/// Whether a key may be written without brackets and quotes. A space is more likely a missing comma between two paths,
/// and `*` is more likely meant as a wildcard, so both are refused.
fn is_bare(name: &str) -> bool {
    !name.is_empty() && name != "*" && !name.contains(char::is_whitespace)
}

fn key<'a>(text: &'a str, steps: &mut Vec<Step>) -> Option<&'a str> {
    let (name, rest) = text.split_at(text.find(['.', '[', ']', ',']).unwrap_or(text.len()));
    let name = Some(name.trim()).filter(|name| is_bare(name))?;
    steps.push(Step::Key(name.to_owned()));
    Some(rest)
}

fn bracket<'a>(text: &'a str, steps: &mut Vec<Step>) -> Option<&'a str> {
    if let Some(quote @ ('"' | '\'')) = text.chars().next() {
        let (name, rest) = text[1..].split_once(quote)?;
        steps.push(Step::Key(name.to_owned()));
        return rest.strip_prefix(']');
    }
    let (index, rest) = text.split_once(']')?;
    steps.push(Step::Index(index.trim().parse().ok()?));
    Some(rest)
}
