//! Publishes the files of a ledger that no agent runs any more, from its backup in a table.
//!
//! This is safe even if that agent comes back: it finds that another copy has gone on with its ledger.

use std::time::Duration;

use super::backup::Backup;
use super::{Enrolment, Ledger, Result, Snapshot, Writer};
use crate::accounts::now;
use crate::store::{Location, StoreError, Stores};

/// A running agent commits at least once an hour.
const SILENCE: Duration = Duration::from_secs(3 * 3600);

impl Backup {
    /// The final name and the number of events of each file that it has committed in its table, and not published.
    pub fn unpublished(&self) -> impl Iterator<Item = (&str, u64)> {
        let own = self.snapshot.files.values().filter(|file| file.table().as_ref() == Some(&self.root));
        own.filter_map(|file| Some((file.published.below(&self.root)?, file.events())))
    }

    /// Whether its agent is known to be down, or has been silent for hours.
    pub fn is_unattended(&self) -> bool {
        self.is_silent() || self.mark().place.is_some_and(|place| place.has_ended())
    }

    /// Whether no agent can be expected to come back to it: it is silent, or its ledger is known to be gone.
    pub fn is_stranded(&self) -> bool {
        let is_gone =
            |folder: Location| !Ledger::local(folder).snapshot().is_ok_and(|it| it.ledger == self.snapshot.ledger);
        self.is_silent() || self.mark().place.is_some_and(|place| place.has_ended() && is_gone(place.folder))
    }

    fn is_silent(&self) -> bool {
        now().saturating_sub(self.mark().time) > SILENCE.as_millis() as i64
    }

    /// Whether this agent ran it, with this source.
    pub fn is_of(&self, agent: &str, source: &str) -> bool {
        self.snapshot.writers.values().any(|member| member.agent == agent) && self.snapshot.sources.contains_key(source)
    }

    /// Its ledger, in a few words.
    pub fn owner(&self) -> String {
        let shared = || self.snapshot.folder.as_ref().map(Location::to_string).unwrap_or_default();
        self.mark().place.map_or_else(shared, |place| place.to_string())
    }

    /// `root` is where its table is now.
    pub fn publish(&self, stores: &Stores, root: &Location) -> Result<()> {
        let scratch = tempfile::tempdir().map_err(StoreError::io("make a folder to finish the files of", root))?;
        // A shared ledger can be reached, and no other copy could fence its writers.
        let shared = self.snapshot.folder.clone().filter(|_| self.mark().place.is_none());
        let patience = shared.as_ref().map(|_| Duration::MAX);
        let ledger =
            Ledger::at(stores.clone(), shared.unwrap_or_else(|| Location::local(&scratch.path().join("ledger"))));
        if !ledger.exists()? {
            let mut copy = Snapshot { folder: None, ..self.snapshot.clone() };
            copy.evict_all();
            if patience.is_none() {
                copy.files.retain(|_, file| file.table().as_ref() == Some(&self.root));
                copy.littered.retain(|area| area.below(&self.root).is_some());
            }
            ledger.create(copy)?;
        }
        let roots = std::slice::from_ref(root);
        let writer = Writer::register(&ledger, &Enrolment { agent: "weir recover", patience, roots })?;
        writer.open_table(root)?;
        writer.evict_peers()?;
        writer.adopt_abandoned_files()?;
        writer.files_to_move().iter().try_for_each(|(id, file)| writer.move_file(id, file))?;
        writer.book_totals(roots)?;
        writer.retire()
    }
}
