//! Substitutes `${…}` in values. A reference that cannot be resolved stays as it is written, as in Flume, and gets a
//! warning.

use std::collections::BTreeMap;

use weir_java_syntax::date_pattern::{self, Token};

use super::filter::{Answer, Filters};
use super::properties::Properties;
use super::{Invalid, Zone};

/// Flume resolves a bare `${NAME}` from the environment only when this system property asks for it.
const RESOLVER_PROPERTY: &str = "propertiesImplementation";
const MAX_DEPTH: usize = 16;
const MAX_LOOKUPS: usize = 1000;
const MAX_GROWTH: usize = 64 * 1024;

pub struct Substitution<'a> {
    pub properties: &'a Properties,
    /// The system properties that `-D` sets.
    pub system: &'a BTreeMap<String, String>,
    pub environment: &'a dyn Fn(&str) -> Option<String>,
    pub filters: &'a Filters,
    pub zone: Zone,
}

#[derive(Default)]
struct Progress {
    lookups: usize,
    growth: usize,
    outcome: Expanded,
}

#[derive(Debug, Default)]
pub struct Expanded {
    pub value: String,
    /// A warning for each reference that was not resolved. These warnings quote the reference.
    pub unresolved: Vec<Invalid>,
    /// A warning for each config filter reference that has no value. These name only the filter and the key.
    pub unfiltered: Vec<Invalid>,
    pub failures: Vec<Invalid>,
    pub secrets: Vec<String>,
}

impl Expanded {
    fn note(&mut self, answer: Answer, fallback: Option<String>) -> Option<String> {
        match answer {
            Answer::Value(value) => {
                self.secrets.push(value.clone());
                return Some(value);
            }
            Answer::Missing(_) if fallback.is_some() => return fallback,
            Answer::Missing(what) => self.unfiltered.push(what),
            Answer::Failed(what) => self.failures.push(what),
        }
        None
    }
}

impl Substitution<'_> {
    pub fn apply(&self, value: &str) -> Result<Expanded, Invalid> {
        let mut progress = Progress::default();
        Ok(Expanded { value: self.expand(value, 0, &mut progress)?, ..progress.outcome })
    }

    fn expand(&self, mut rest: &str, depth: usize, progress: &mut Progress) -> Result<String, Invalid> {
        let mut expanded = String::new();
        while let Some((before, inner, after)) = next_reference(rest) {
            rest = after;
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${", inner, "}"]);
                continue;
            }
            progress.lookups += 1;
            if depth == MAX_DEPTH || progress.lookups > MAX_LOOKUPS || progress.growth > MAX_GROWTH {
                return Err(Invalid::new(
                    "its ${…} references go round in a circle, or expand without bound",
                    "write the value out, or write $${ for a literal ${",
                ));
            }
            expanded.push_str(before);
            let reference = self.expand(inner, depth + 1, progress)?;
            let (name, fallback) = match reference.split_once(":-") {
                Some((name, fallback)) => (name, Some(fallback.to_owned())),
                None => (reference.as_str(), None),
            };
            if let Some(answer) = self.filters.answer(name) {
                let found = progress.outcome.note(answer, fallback);
                expanded.push_str(&found.unwrap_or_else(|| format!("${{{inner}}}")));
                continue;
            }
            let found = match self.properties.get(name) {
                Some(property) => {
                    progress.growth += property.value.len();
                    Some(self.expand(&property.value, depth + 1, progress)?)
                }
                None => self.look_up(name),
            };
            expanded.push_str(&found.or(fallback).unwrap_or_else(|| {
                progress.outcome.unresolved.push(unresolved(name));
                format!("${{{inner}}}")
            }));
        }
        Ok(expanded + rest)
    }

    fn look_up(&self, name: &str) -> Option<String> {
        let Some((kind, name)) = name.split_once(':') else {
            let asked = self.system.get(RESOLVER_PROPERTY)?.ends_with("EnvVarResolverProperties");
            return asked.then(|| (self.environment)(name))?;
        };
        match kind.to_ascii_lowercase().as_str() {
            "env" => (self.environment)(name),
            "sys" => self.system.get(name).cloned().or_else(|| match name {
                "user.home" => (self.environment)("HOME"),
                "user.name" => (self.environment)("USER"),
                "user.dir" => (self.environment)("PWD"),
                _ => None,
            }),
            "date" => self.date(name),
            _ => None,
        }
    }

    /// Formats the current time with a Java date pattern. Only the numeric fields are supported.
    fn date(&self, pattern: &str) -> Option<String> {
        let now = self.zone.local(chrono::Utc::now());
        let format = |token| {
            let field = match token {
                Token::Literal(text) => return Some(text),
                Token::Letters('y', 4) => "%Y",
                Token::Letters('y', 2) => "%y",
                Token::Letters('M', 2) => "%m",
                Token::Letters('d', 2) => "%d",
                Token::Letters('H', 2) => "%H",
                Token::Letters('m', 2) => "%M",
                Token::Letters('s', 2) => "%S",
                Token::Letters('S', 3) => "%3f",
                Token::Letters(..) => return None,
            };
            Some(now.format(field).to_string())
        };
        date_pattern::lex(pattern).tokens.into_iter().map(format).collect()
    }
}

/// Splits the text into the parts before, inside and after the first `${…}`, which may hold nested references.
fn next_reference(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("${")?;
    let mut open = 1;
    let end = rest.find(|character| {
        open += i32::from(character == '{') - i32::from(character == '}');
        open == 0
    })?;
    Some((before, &rest[..end], &rest[end + 1..]))
}

fn unresolved(name: &str) -> Invalid {
    let name = name.escape_debug().to_string();
    let help = match name.split_once(':') {
        Some(("env", variable)) => format!("set {variable}, or give a fallback: ${{{name}:-value}}"),
        Some(("sys", property)) => format!("pass -D{property}=value, or give a fallback: ${{{name}:-value}}"),
        Some(("date", _)) => "a date pattern may use yyyy, yy, MM, dd, HH, mm, ss and SSS".to_owned(),
        Some(_) => "Weir resolves ${env:…}, ${sys:…}, ${date:…} and other keys of the file".to_owned(),
        None => format!("write ${{env:{name}}} for an environment variable, or $${{{name}}} for the text itself"),
    };
    Invalid::new(format!("${{{name}}} has no value, so it stays as it is written"), help)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::properties::tests::parsed;

    fn apply(value: &str, system: &[(&str, &str)]) -> Result<(String, usize), Invalid> {
        let substitution = Substitution {
            properties: &parsed("root=/data/${env:SITE}\nloop=${loop}\nwhich=SITE").0,
            system: &system.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
            environment: &|name| (name == "SITE").then(|| "east".into()),
            filters: &Filters::default(),
            zone: Zone::UTC,
        };
        substitution.apply(value).map(|it| (it.value, it.unresolved.len() + it.unfiltered.len()))
    }

    #[test]
    fn references_resolve_as_in_flume() {
        for (value, expected, warnings) in [
            ("${env:SITE}-${sys:x}", "east-1", 0),
            ("${root}/in", "/data/east/in", 0),
            ("${env:${which}}", "east", 0),
            ("${env:UNSET:-west}", "west", 0),
            ("$${env:SITE}", "${env:SITE}", 0),
            ("${env:UNSET} ${SITE} ${open", "${env:UNSET} ${SITE} ${open", 2),
            ("%{day}$1", "%{day}$1", 0),
        ] {
            assert_eq!(apply(value, &[("x", "1")]), Ok((expected.into(), warnings)));
        }
    }

    #[test]
    fn bare_names_come_from_the_environment_on_request() {
        let flag = [(RESOLVER_PROPERTY, "org.apache.flume.node.EnvVarResolverProperties")];
        assert_eq!(apply("${SITE}", &flag), Ok(("east".into(), 0)));
    }

    #[test]
    fn a_date_is_the_time_of_loading() {
        let year = || chrono::Utc::now().format("%Yy").to_string();
        let (before, got, after) = (year(), apply("${date:yyyy'y'}", &[]).unwrap().0, year());
        assert!(got == before || got == after, "{got}");
    }

    #[test]
    fn a_date_pattern_has_the_quotes_and_the_runs_of_letters_that_java_reads() {
        assert_eq!(apply("${date:'o''clock'}", &[]), Ok(("o'clock".into(), 0)));
        // Java would give the month's name, so the month's number twice would be wrong.
        assert_eq!(apply("${date:MMMM}", &[]), Ok(("${date:MMMM}".into(), 1)));
    }

    #[test]
    fn any_value_expands_within_bounds_or_is_an_error() {
        let mut random = fastrand::Rng::with_seed(2);
        let pieces = ["${", "}", "$", ":-", "env:", "date:", "root", "loop", "which", "f[", "'", "]", "é", "yy"];
        for _ in 0..5000 {
            let value: String = (0..random.usize(..16)).filter_map(|_| random.choice(pieces)).collect();
            assert!(apply(&value, &[]).map_or(true, |(text, _)| text.len() <= 2 * value.len()), "{value}");
        }
    }

    #[test]
    fn a_circle_is_an_error() {
        assert!(apply("${loop}", &[]).unwrap_err().cause.contains("circle"));
    }
}
