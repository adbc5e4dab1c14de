//! Finds the commonest of many reasons.

use std::collections::BTreeMap;

/// The causes are bounded, because a guest may give every event a different reason.
const MAX_CAUSES: usize = 64;

/// Counts reasons by cause. Reasons that differ only in numbers, such as a length or an offset, are one cause, and the
/// first of them is shown.
#[derive(Clone, Debug, Default)]
pub struct Causes(BTreeMap<String, (u64, String)>);

impl Causes {
    pub fn add(&mut self, reason: &str) {
        let reason = reason.lines().next().unwrap_or_default();
        let words: String = reason.split(' ').filter(|word| !word.starts_with(char::is_numeric)).collect();
        if self.0.len() < MAX_CAUSES || self.0.contains_key(&words) {
            self.0.entry(words).or_insert_with(|| (0, reason.to_owned())).0 += 1;
        }
    }

    /// The commonest cause, after the number of its events.
    pub fn commonest(&self) -> Option<(u64, &str)> {
        self.0.values().map(|(count, reason)| (*count, reason.as_str())).max_by_key(|(count, _)| *count)
    }
}
