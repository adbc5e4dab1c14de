//! A table's `_weir/requests`: partitions that a rewrite has filled, and that no ledger knows to be owed a marker.

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use weir_core::ids::random_name;

use crate::store::{Access, Kind, Location, Store, Stores, unhidden};

/// It has the format's version, so a release passes over what it cannot read.
const PREFIX: &str = "markers-1-";
const MAX_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
struct Request {
    partitions: Vec<String>,
}

pub struct Requests<'a> {
    store: &'a dyn Store,
    folder: Location,
}

impl<'a> Requests<'a> {
    pub fn of(stores: &'a Stores, root: &Location) -> Self {
        Self { store: stores.of(root), folder: root.join("_weir/requests") }
    }

    pub fn folder(&self) -> &Location {
        &self.folder
    }

    /// Repeating one is harmless.
    pub fn leave(&self, partitions: Vec<String>) -> Result<()> {
        if partitions.is_empty() {
            return Ok(());
        }
        let (id, bytes) = (random_name(), serde_json::to_vec(&Request { partitions })?);
        let [draft, file] = ["draft-", PREFIX].map(|prefix| self.folder.join(&format!(".{prefix}{id}")));
        self.store.make_folder(&self.folder, Access::Everyone)?;
        Ok(self.store.write_draft(&draft, bytes, || self.store.rename(&draft, &file))?)
    }

    /// Removes each once `record` has taken its partitions. One that fails holds up no other.
    pub fn take(&self, record: impl Fn(Vec<String>) -> Result<()>) -> Result<()> {
        let mut outcome = Ok(());
        for name in self.store.list(&self.folder)?.iter().filter(|name| unhidden(name).starts_with(PREFIX)) {
            outcome = outcome.and(self.take_one(&self.folder.join(name), &record));
        }
        outcome
    }

    fn take_one(&self, file: &Location, record: impl Fn(Vec<String>) -> Result<()>) -> Result<()> {
        let bytes = match self.store.read_at_most(file, MAX_BYTES) {
            // The judge of another ledger has taken it.
            Err(error) if error.kind == Kind::NotFound => return Ok(()),
            read => read?,
        };
        let help = "remove it, and put an empty _SUCCESS in each partition that the last repartition made";
        record(decode(&bytes).ok_or_else(|| anyhow!("{file} is damaged (help: {help})"))?)?;
        Ok(self.store.remove(file)?)
    }
}

fn decode(bytes: &[u8]) -> Option<Vec<String>> {
    let Request { partitions } = serde_json::from_slice(bytes).ok()?;
    let is_inside = partitions.iter().flat_map(|it| it.split('/')).all(|part| !["..", "_weir"].contains(&part));
    is_inside.then_some(partitions)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &[u8] = br#"{"partitions":["dt=2020-07-20","dt=2020-07-21/hr=03"]}"#;

    #[test]
    fn format_1_opens_and_a_part_of_one_or_a_path_outside_the_table_does_not() {
        assert_eq!(decode(SAMPLE).unwrap(), ["dt=2020-07-20", "dt=2020-07-21/hr=03"]);
        (0..SAMPLE.len()).for_each(|end| assert_eq!(decode(&SAMPLE[..end]), None));
        assert_eq!(decode(br#"{"partitions":["../dt=2020-07-20"]}"#), None);
    }
}
