//! Tells whether an event goes to the partition for bad times, such as `dt=unknown`.

use std::collections::BTreeSet;
use std::sync::Arc;

use weir_storage::table::layout::DEFAULT_PARTITION;

use crate::chain::version::GuestVersion;
use crate::sandbox::EventTime;

/// The default fallback of `event-time`, and the values that a missing header leaves in a path.
const USUAL: [&str; 3] = [EventTime::DEFAULT_FALLBACK, DEFAULT_PARTITION, ""];

/// The values that stand for a bad time. A custom guest is assumed to name its fallback as `event-time` does.
pub struct BadTimes(BTreeSet<String>);

impl BadTimes {
    pub fn of<'a>(versions: impl Iterator<Item = &'a Arc<GuestVersion>>) -> Self {
        let configured =
            versions.filter_map(|version| version.guest.setup.settings.get(EventTime::FALLBACK_KEY).cloned());
        Self(configured.chain(USUAL.map(str::to_owned)).collect())
    }

    /// Counts the header values and folder names that stand for a bad time. Another column may be `unknown` for its own
    /// reasons, so the count is only useful beside the count for the same event in the other chain version.
    pub fn count<'a>(&self, headers: impl Iterator<Item = &'a String>, paths: &'a [String]) -> usize {
        let folders = paths.iter().flat_map(|path| path.split('/')).filter(|folder| !folder.is_empty());
        let values = folders.filter_map(|folder| folder.rsplit('=').next());
        headers.map(String::as_str).filter(|it| !it.is_empty()).chain(values).filter(|it| self.0.contains(*it)).count()
    }
}
