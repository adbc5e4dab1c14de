//! The outbox `_weir/requests`, which lists the partitions that a rewrite has created and that need a marker.
//!
//! No ledger knows of such a partition until a leader has moved it from here to the ledger's pending partitions.

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use weir_core::ids::random_name;

use crate::store::{Location, Stores};
use crate::table::outbox::{Outbox, OutboxNames};

pub(in crate::table) const REQUESTS: OutboxNames = OutboxNames {
    folder: "_weir/requests",
    prefix: "markers-1-",
    suffix: "",
    draft_prefix: "draft-",
    new_id: random_name,
};

#[derive(Serialize, Deserialize)]
struct Request {
    partitions: Vec<String>,
}

pub struct Requests<'a>(Outbox<'a>);

impl<'a> Requests<'a> {
    pub fn of(stores: &'a Stores, root: &Location) -> Self {
        Self(Outbox::of(stores, root, &REQUESTS))
    }

    /// Asks for markers in these partitions. Repeating a request does no harm.
    pub fn add(&self, partitions: Vec<String>) -> Result<()> {
        if partitions.is_empty() { Ok(()) } else { self.0.add(&Request { partitions }) }
    }

    /// Gives each request's partitions to `record`, and then removes the request.
    /// A request that fails holds up no other.
    pub fn take(&self, record: impl Fn(Vec<String>) -> Result<()>) -> Result<()> {
        let mut outcome = Ok(());
        for file in self.0.list()? {
            outcome = outcome.and(self.take_one(&file, &record));
        }
        outcome
    }

    fn take_one(&self, file: &Location, record: impl Fn(Vec<String>) -> Result<()>) -> Result<()> {
        // The leader of another ledger may have taken the request.
        let Some(bytes) = self.0.read(file)? else { return Ok(()) };
        let help = "remove it, and put an empty _SUCCESS in each partition that the last repartition made";
        record(decode(&bytes).ok_or_else(|| anyhow!("{file} is damaged (help: {help})"))?)?;
        self.0.remove(file)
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
