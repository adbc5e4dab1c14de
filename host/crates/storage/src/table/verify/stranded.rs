//! Looks for files that were written for a table, and that no ledger will publish.

use std::collections::HashSet;

use anyhow::Result;

use super::Verifier;
use crate::ledger::{backups_in, is_long_ago, staging_without_backup, stranded_files};
use crate::manifest::{ManifestContents, Stranded, StrandedKind};
use crate::store::name_of;
use crate::table::Partition;

const HELP: &str = "start the agent that has its ledger. If that is lost, copy out what you need of the file";

impl Verifier<'_> {
    pub(super) fn stranded_files(
        &self,
        partitions: &[Partition],
        contents: &ManifestContents,
    ) -> Result<Vec<Stranded>> {
        let (stores, root) = (&self.table.stores, &self.table.root);
        let backups = backups_in(stores, root)?;
        let mut stranded = stranded_files(stores, root, &backups)?;
        // Format 1 of the ledger has no backups, so a table with none may only be waiting for its agents.
        if backups.is_empty() {
            return Ok(stranded);
        }
        let at_work: HashSet<_> =
            contents.totals().filter(|it| !is_long_ago(it.added_at)).map(|it| &it.ledger).collect();
        for staging in staging_without_backup(stores, root)?.into_iter().filter(|it| !at_work.contains(&it.ledger)) {
            // Under ledger format 1, open files are in their partitions, with the writer's digits in their names.
            let in_use = partitions.iter().flat_map(|partition| &partition.in_use).map(|file| &file.path);
            let places = in_use.filter(|path| name_of(path).contains(&staging.digits)).chain(&staging.files);
            stranded.extend(places.map(|place| Stranded {
                kind: StrandedKind::File,
                place: place.clone(),
                events: None,
                help: HELP.to_owned(),
            }));
        }
        Ok(stranded)
    }
}
