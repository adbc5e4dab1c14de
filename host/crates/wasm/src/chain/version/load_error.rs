//! Why a module cannot run as an interceptor.

use weir_core::config::Invalid;

use crate::sandbox::{Setup, StartError};

pub struct LoadError {
    /// The configuration key that the error is reported at.
    pub key: String,
    pub what: Invalid,
}

impl LoadError {
    pub fn of_type(what: Invalid) -> Self {
        Self { key: "type".to_owned(), what }
    }

    pub fn to_start(error: &StartError, setup: &Setup) -> Self {
        match error {
            StartError::Refused(lines) => {
                let (key, what) = refusal(lines, setup);
                Self { key: key.to_owned(), what }
            }
            StartError::Mismatch(_) => {
                Self::of_type(Invalid::new(error.to_string(), "rebuild it for wit/interceptor.wit"))
            }
            StartError::Failed(failure) => {
                let help =
                    if failure.cause.is_overload() { "raise that limit, or fix the guest" } else { "fix the guest" };
                Self::of_type(Invalid::new(format!("while starting, {}", failure.with_backtrace()), help))
            }
        }
    }

    /// The cause and the help as one text, for a command's answer, where there is no line of a configuration to cite.
    pub fn explain(&self) -> String {
        let key = if self.key == "type" { String::new() } else { format!("{}: ", self.key) };
        format!("{key}{}\n  help: {}", self.what.cause, self.what.help.replace('\n', "\n    "))
    }
}

/// Parses an error from a guest's `configure`, which by convention is `<key>: <cause>`, then `help: <fix>`.
fn refusal<'a>(lines: &'a [String], setup: &Setup) -> (&'a str, Invalid) {
    let help_at = lines.iter().position(|line| line.starts_with("help: ")).unwrap_or(lines.len());
    let (cause, help) = lines.split_at(help_at);
    let help = help.join("\n");
    let help = help.strip_prefix("help: ").unwrap_or("correct the settings that this guest is given");
    let first = cause.first().map_or("the guest refuses its settings, and gives no reason", String::as_str);
    // The error may be about a missing key, so any word that looks like a key is taken as one.
    let is_key = |key: &str| {
        let is_word = !key.is_empty() && key.chars().all(|letter| letter.is_alphanumeric() || "._-".contains(letter));
        is_word || setup.settings.contains_key(key)
    };
    let (key, first) = first.split_once(": ").filter(|(key, _)| is_key(key)).unwrap_or(("type", first));
    (key, Invalid::new(cause.iter().skip(1).fold(first.to_owned(), |cause, line| cause + "; " + line), help))
}
