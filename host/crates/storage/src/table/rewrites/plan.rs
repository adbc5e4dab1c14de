//! A rewrite's plan: the files that it takes out of a table, and those that it puts in. It is stored as JSON in an
//! envelope.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use crate::envelope::Envelope;
use crate::manifest::{Entry, FileEntry};
use crate::store::{Location, folder_of};

const ENVELOPE: Envelope = Envelope { magic: "weir-rewrite", format: 2 };

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The command that made the plan, such as `compact`.
    pub command: String,
    /// When the plan was made, in milliseconds since the epoch.
    pub made: i64,
    pub old: Vec<OldFile>,
    pub new: Vec<FileEntry>,
    /// The further entries that the manifest gets together with the new files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OldFile {
    /// The path below the table's root.
    pub path: String,
    pub events: u64,
    pub length: u64,
    pub checksum: u32,
}

impl Plan {
    pub fn losing(&self) -> BTreeSet<&str> {
        self.old.iter().map(|file| folder_of(&file.path)).collect()
    }

    pub fn gaining(&self) -> BTreeSet<&str> {
        self.new.iter().map(FileEntry::partition).collect()
    }

    /// The partitions whose files change.
    pub fn partitions(&self) -> BTreeSet<&str> {
        &self.losing() | &self.gaining()
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.old.iter().map(|file| &file.path).chain(self.new.iter().map(|file| &file.path))
    }

    pub fn encode(&self) -> Vec<u8> {
        ENVELOPE.wrap(&serde_json::to_vec(self).expect("a plan's maps have text keys"))
    }

    pub(super) fn decode(bytes: &[u8], file: &Location) -> Result<Self> {
        let damaged = |cause: &str| {
            anyhow!(
                "the plan {file} is damaged: {cause}\n  help: restore it. Keep its folder, which may hold the only \
                 copy of some events"
            )
        };
        if let Some(format) = ENVELOPE.newer_format(bytes) {
            bail!("the plan {file} has format {format}, which this release does not know\n  help: run a newer Weir");
        }
        let json = ENVELOPE.open(bytes).map_err(|_| damaged("it does not match its first line"))?;
        let plan: Self = serde_json::from_slice(json).map_err(|error| damaged(&error.to_string()))?;
        if plan.paths().flat_map(|path| path.split('/')).any(|part| ["", ".", "..", "_weir"].contains(&part)) {
            return Err(damaged("it names a path outside the table"));
        }
        Ok(plan)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SAMPLE: &[u8] = include_bytes!("../../../../../../tests/samples/rewrite-plan-v1");

    fn decode(bytes: &[u8]) -> Result<Plan> {
        Plan::decode(bytes, &Location::new("", "/plan"))
    }

    #[test]
    fn the_first_format_opens() {
        let plan = decode(SAMPLE).unwrap();
        assert_eq!(Vec::from_iter(plan.losing()), ["dt=unknow"]);
        assert_eq!(Vec::from_iter(plan.gaining()), ["dt=2020-07-21", "dt=unknow"]);
        assert_eq!((plan.old[0].events, plan.new[0].events, plan.new[1].events), (3, 2, 1));
        assert_eq!(decode(&plan.encode()).unwrap(), plan);
    }

    #[test]
    fn the_second_format_opens() {
        let sample = include_bytes!("../../../../../../tests/samples/rewrite-plan-v2");
        let plan = decode(sample).unwrap();
        assert!(matches!(plan.entries[..], [Entry::Redone(_), Entry::Tally(_), Entry::Stretch(_)]));
        assert_eq!(plan.encode(), sample);
    }

    #[test]
    fn a_newer_plan_and_one_that_leaves_the_table_are_refused() {
        assert!(decode(b"weir-rewrite 3 and more\n").unwrap_err().to_string().contains("run a newer Weir"));
        let mut plan = decode(SAMPLE).unwrap();
        plan.old[0].path = "../other/file".into();
        assert!(decode(&plan.encode()).unwrap_err().to_string().contains("outside the table"));
    }

    proptest! {
        #![proptest_config(weir_core::seeded::config())]

        #[test]
        fn damage_never_gives_another_plan(at: prop::sample::Index, byte: u8, cut: prop::sample::Index) {
            let mut bytes = SAMPLE.to_vec();
            *at.get_mut(&mut bytes) = byte;
            prop_assert!(decode(&bytes).ok().is_none_or(|plan| plan == decode(SAMPLE).unwrap()));
            prop_assert!(decode(&SAMPLE[..cut.index(SAMPLE.len())]).is_err());
        }
    }
}
