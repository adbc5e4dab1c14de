//! Reads settings as leniently as Flume's `Context` does, so that Flume's configurations load. The agent itself warns
//! of unknown keys and doubtful booleans.

use std::collections::BTreeMap;

use weir_sdk::SettingError;

use crate::regex::{Extent, MAX_BACKTRACKS, Regex};

pub struct Context(pub BTreeMap<String, String>);

impl Context {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn or<'a>(&'a self, key: &str, default: &'a str) -> &'a str {
        self.get(key).unwrap_or(default)
    }

    /// Returns the value of a required key. If the key is missing, the error's help is "set it to" and then `wanted`.
    pub fn required(&self, key: &str, wanted: &str) -> Result<&str, SettingError> {
        let missing = || SettingError::new(key, "this setting is required").help(format_args!("set it to {wanted}"));
        self.get(key).ok_or_else(missing)
    }

    /// Reads a boolean. As in Flume, any value but `true` is false.
    pub fn flag(&self, key: &str, default: bool) -> bool {
        self.get(key).map_or(default, |value| value.eq_ignore_ascii_case("true"))
    }

    /// Compiles `pattern`, which is the value of `key`.
    pub fn regex(&self, key: &'static str, pattern: &str, extent: Extent) -> Result<Regex, SettingError> {
        let limit = self.or(MAX_BACKTRACKS, "1000000");
        let limit = limit.parse().map_err(|_| {
            SettingError::new(MAX_BACKTRACKS, format_args!("\"{limit}\" is not a number that fits"))
                .help(format_args!("write a whole number up to {}", u32::MAX))
        })?;
        Regex::new(key, pattern, extent, limit)
    }
}
