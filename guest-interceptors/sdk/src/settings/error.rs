//! The error that a guest returns for bad settings. Its text has the form that lets the agent show the setting's file
//! and line: `key: problem`, and then an optional line `help: fix`.

use std::fmt::{self, Display};

use serde::de::{Expected, Unexpected};

/// Why a guest cannot run with its settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingError {
    key: Option<String>,
    problem: String,
    help: Option<String>,
}

impl SettingError {
    /// Describes a problem with one key. The agent reports the problem at the file and line where the key is set.
    pub fn new(key: &str, problem: impl Display) -> Self {
        Self::unplaced(problem).at(key)
    }

    /// Adds advice on how to correct the setting, which the agent shows below the problem.
    #[must_use]
    pub fn help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    pub(super) fn unplaced(problem: impl Display) -> Self {
        Self { key: None, problem: problem.to_string(), help: None }
    }

    /// Sets the key, unless the error already has a more exact key.
    pub(super) fn at(mut self, key: &str) -> Self {
        self.key.get_or_insert_with(|| key.to_owned());
        self
    }
}

impl Display for SettingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(key) = &self.key {
            write!(f, "{key}: ")?;
        }
        f.write_str(&self.problem)?;
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for SettingError {}

impl serde::de::Error for SettingError {
    fn custom<T: Display>(problem: T) -> Self {
        Self::unplaced(problem)
    }

    // Serde's default messages for these two errors would add 20 kB of float formatting to every module.
    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::unplaced(format_args!("the value is not {expected}"))
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(key, "this setting is required")
    }
}
