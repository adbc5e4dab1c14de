//! The counters that a guest raises. Their names are bounded in number and length, because they become metrics.

use std::collections::BTreeMap;

pub const MAX_NAMES: usize = 64;
pub const MAX_NAME_BYTES: usize = 64;

#[derive(Debug, Default)]
pub struct Counters(BTreeMap<String, u64>);

impl Counters {
    /// Returns false, and counts nothing, if the name is not valid for a metric or there are too many names.
    pub fn add(&mut self, name: &str, amount: u64) -> bool {
        if let Some(count) = self.0.get_mut(name) {
            *count = count.saturating_add(amount);
            return true;
        }
        let is_fit = (1..=MAX_NAME_BYTES).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        let is_taken = is_fit && self.0.len() < MAX_NAMES;
        if is_taken {
            self.0.insert(name.to_owned(), amount);
        }
        is_taken
    }

    /// Moves the counts into `total`. Returns false if `total` had no room for one of the names.
    pub fn drain_into(&mut self, total: &mut Self) -> bool {
        let mut all_fit = true;
        for (name, count) in self.0.iter_mut().filter(|(_, count)| **count > 0) {
            all_fit &= total.add(name, std::mem::take(count));
        }
        all_fit
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, &count)| (name.as_str(), count))
    }

    pub fn to_vec(&self) -> Vec<(String, u64)> {
        self.iter().map(|(name, count)| (name.to_owned(), count)).collect()
    }
}
