//! Flume's config filters, which fill in `${name['key']}` from outside the file. Every value that a filter returns is
//! treated as a secret.

mod command;
mod credentials;
mod jceks;
mod secrets;

use std::cell::RefCell;
use std::collections::BTreeMap;

use self::command::External;
use self::credentials::Credentials;
pub use self::secrets::{hidden, hide};
use super::{Invalid, Request, Section};

pub const LIST: &str = "configfilters";

enum Filter {
    Environment,
    External(External),
    /// An `external` filter under `weir check`, which runs no command unless the user asks.
    NotRun,
    Hadoop(Credentials),
    /// The filter's own configuration has an error.
    Broken,
}

#[derive(Clone)]
pub enum Answer {
    Value(String),
    /// The filter has no such value. The reference stays as it is written, with this warning.
    Missing(Invalid),
    /// The filter failed. This is an error, because a reload could otherwise replace a good password with the text of
    /// the reference.
    Failed(Invalid),
}

#[derive(Default)]
pub struct Filters {
    by_name: BTreeMap<String, Filter>,
    answers: RefCell<BTreeMap<String, Answer>>,
}

#[derive(Clone, Copy)]
enum Kind {
    Environment,
    External,
    Hadoop,
}

const TYPES: [(&str, &str, Kind); 3] = [
    ("env", "org.apache.flume.configfilter.EnvironmentVariableConfigFilter", Kind::Environment),
    ("external", "org.apache.flume.configfilter.ExternalProcessConfigFilter", Kind::External),
    ("hadoop", "org.apache.flume.configfilter.HadoopCredentialStoreConfigFilter", Kind::Hadoop),
];

impl Filters {
    pub fn add(&mut self, keys: &mut Section, request: &Request) {
        let filter = match kind(keys) {
            Some(Kind::Environment) => Some(Filter::Environment),
            Some(Kind::External) => External::configure(keys)
                .map(|it| if request.runs_commands { Filter::External(it) } else { Filter::NotRun }),
            Some(Kind::Hadoop) => Credentials::configure(keys, request.conf_folder.as_deref()).map(Filter::Hadoop),
            None => {
                keys.abandon();
                None
            }
        };
        self.by_name.insert(keys.name().to_owned(), filter.unwrap_or(Filter::Broken));
    }

    /// Resolves the text inside `${…}`, or returns `None` if the text is not a filter reference. Answers are cached, so
    /// a filter is asked only once for each key.
    pub fn answer(&self, reference: &str) -> Option<Answer> {
        let (name, key) = parse(reference)?;
        let mut answers = self.answers.borrow_mut();
        Some(answers.entry(format!("{name}[{key}]")).or_insert_with(|| self.ask(name, key)).clone())
    }

    fn ask(&self, name: &str, key: &str) -> Answer {
        let missing = |why: &str, help: &str| {
            Answer::Missing(Invalid::new(format!("{why}, so ${{{name}['{key}']}} stays as it is written"), help))
        };
        let found = match self.by_name.get(name) {
            None => {
                return missing(&format!("there is no config filter {name}"), "add it to the agent's configfilters");
            }
            Some(Filter::Broken) => return missing(&format!("the config filter {name} is broken"), "correct it"),
            Some(Filter::NotRun) => {
                let help = "pass --connect to run it. Until then, other problems with this component may not be real";
                return missing(&format!("the command of {name} has not been run"), help);
            }
            Some(Filter::Environment) => match std::env::var(key) {
                Ok(value) => Ok(value),
                Err(_) => return missing(&format!("the environment has no {key}"), &format!("set {key}")),
            },
            Some(Filter::External(command)) => command.run(key),
            Some(Filter::Hadoop(credentials)) => credentials.get(key),
        };
        found.inspect(|value| secrets::remember(value)).map_or_else(
            |what| {
                Answer::Failed(Invalid {
                    cause: format!("the config filter {name} gives no {key}: {}", what.cause),
                    ..what
                })
            },
            Answer::Value,
        )
    }
}

fn kind(keys: &mut Section) -> Option<Kind> {
    let wanted: String = keys.required("type", "`env`, `external` or `hadoop`.")?;
    let known = TYPES.iter().find(|(name, class, _)| name.eq_ignore_ascii_case(&wanted) || *class == wanted);
    if known.is_none() {
        let help = "write env, hadoop, or external with a command that prints the value";
        keys.error("type", Invalid::new(format!("Weir has no config filter of type {wanted:?}"), help));
    }
    known.map(|&(.., kind)| kind)
}

/// Declares the keys of every type of filter, for the generated reference.
pub fn declare_keys(keys: &mut Section) {
    kind(keys);
    External::configure(keys);
    Credentials::configure(keys, None);
}

/// Parses `name['key']`, with either kind of quotes or none.
fn parse(reference: &str) -> Option<(&str, &str)> {
    let (name, key) = reference.strip_suffix(']')?.split_once('[')?;
    let key = ['\'', '"'].iter().find_map(|&mark| key.strip_prefix(mark)?.strip_suffix(mark)).unwrap_or(key);
    let is_word =
        |text: &str| !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
    (is_word(name) && is_word(key)).then_some((name, key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_has_either_kind_of_quotes_or_none() {
        assert!(["f1['a-B_1']", "f1[\"a-B_1\"]", "f1[a-B_1]"].iter().all(|it| parse(it) == Some(("f1", "a-B_1"))));
        assert!(["f1['a\"]", "f1['a b']", "f1[']", "f1['']", "[a]", "env:a[0]"].iter().all(|it| parse(it).is_none()));
    }
}
