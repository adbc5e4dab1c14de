//! Tests a value as the keys `equals`, `contains` and `matches` ask. The value may hold any bytes.

use memchr::memmem;
use weir_sdk::SettingError;

use crate::Regex;

/// A set of tests. The condition holds for a value that passes all of the tests.
#[derive(Default)]
pub struct Condition {
    /// The values of `equals`, sorted for a binary search.
    one_of: Option<Vec<Vec<u8>>>,
    part: Option<memmem::Finder<'static>>,
    regex: Option<Regex>,
}

impl Condition {
    /// Requires the value to equal one of `choices`, which is a comma-separated list.
    pub fn equals(&mut self, key: &str, choices: &str) -> Result<(), SettingError> {
        let mut choices: Vec<_> = not_empty(key, choices)?.split(',').map(|choice| choice.trim().into()).collect();
        choices.sort_unstable();
        self.one_of = Some(choices);
        Ok(())
    }

    /// Requires the value to contain `part`.
    pub fn contains(&mut self, key: &str, part: &str) -> Result<(), SettingError> {
        self.part = Some(memmem::Finder::new(not_empty(key, part)?).into_owned());
        Ok(())
    }

    /// Requires the regular expression to match somewhere in the value.
    pub fn matches(&mut self, key: &str, pattern: &str) -> Result<(), SettingError> {
        self.regex = Some(Regex::new(pattern).map_err(|error| error.at(key))?);
        Ok(())
    }

    /// Whether the condition has no tests, and so holds for every value.
    pub fn is_empty(&self) -> bool {
        self.one_of.is_none() && self.part.is_none() && self.regex.is_none()
    }

    /// Whether the value passes every test. The cheapest test runs first.
    pub fn holds(&mut self, value: &[u8]) -> bool {
        self.one_of.as_ref().is_none_or(|choices| choices.binary_search_by(|choice| choice[..].cmp(value)).is_ok())
            && self.part.as_ref().is_none_or(|part| part.find(value).is_some())
            && self.regex.as_mut().is_none_or(|regex| regex.is_match(value))
    }
}

fn not_empty<'a>(key: &str, text: &'a str) -> Result<&'a str, SettingError> {
    if text.is_empty() {
        return Err(SettingError::new(key, "it is empty").help("give it a value, or remove it"));
    }
    Ok(text)
}
