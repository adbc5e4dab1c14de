//! A Kafka client's settings in the form that librdkafka takes.

use std::collections::BTreeMap;

/// Settings under librdkafka's names. Each setting is always given one name, because librdkafka applies aliases in no
/// defined order.
#[derive(Clone, Default)]
pub struct NativeSettings(pub BTreeMap<String, String>);

impl NativeSettings {
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn number(&self, name: &str, default: i64) -> i64 {
        self.get(name).and_then(|value| value.parse().ok()).unwrap_or(default)
    }

    pub fn session_timeout_ms(&self) -> i64 {
        self.number("session.timeout.ms", 45_000).min(self.number("max.poll.interval.ms", 300_000))
    }
}
