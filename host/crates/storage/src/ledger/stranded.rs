//! Finds stranded files: committed files whose ledger no agent runs any more. A table's backups list those files, and
//! [`crate::publish::publish_from_backup`] publishes them.

use std::path::Path;
use std::time::Duration;

use super::backup::{Backup, Backups, FOLDER, ledgers_in};
use super::snapshot::WriterId;
use super::{Ledger, Registration, Result, Snapshot, Writer, staging_area};
use crate::manifest::{Stranded, StrandedKind, now};
use crate::store::{Kind, Location, Stores};

/// A running agent commits at least once an hour.
const SILENCE: Duration = Duration::from_secs(3 * 3600);

/// Whether a running agent would have committed again since this time, which is in milliseconds since the epoch.
pub(crate) fn is_long_ago(time: i64) -> bool {
    now().saturating_sub(time) > SILENCE.as_millis() as i64
}

/// The files that these backups of a table list, and that no agent can be expected to publish.
pub fn stranded_files(stores: &Stores, root: &Location, backups: &[Backup]) -> Result<Vec<Stranded>> {
    let mut stranded = Vec::new();
    for backup in backups.iter().filter(|backup| backup.is_stranded()) {
        for (place, events) in backup.unpublished() {
            // A backup still lists the files that were published just before its agent died.
            if !stores.of(root).exists(&root.join(place))? {
                let help = format!("start the agent of {}, or run `weir recover --apply`", backup.owner());
                stranded.push(Stranded {
                    kind: StrandedKind::File,
                    place: place.to_owned(),
                    events: Some(events),
                    help,
                });
            }
        }
    }
    Ok(stranded)
}

/// The staging folder of a writer that has not left its ledger.
pub(crate) struct Staging {
    pub ledger: String,
    /// The digits that the writer puts in the names of its files.
    pub digits: String,
    /// The paths of the staged files, below the table's root.
    pub files: Vec<String>,
}

/// The staging folders of the ledgers that have no backup in the table.
pub(crate) fn staging_without_backup(stores: &Stores, root: &Location) -> Result<Vec<Staging>> {
    let (store, mut found) = (stores.of(root), Vec::new());
    let items = |folder: &Location| match store.items(folder) {
        Err(error) if error.kind == Kind::Forbidden => Ok(Vec::new()),
        items => items,
    };
    for ledger in ledgers_in(stores, root)? {
        let (area, writers) = (staging_area(root, &ledger), items(&staging_area(root, &ledger))?);
        if writers.iter().any(|it| it.name == FOLDER) && !Backups::of(stores, root, &ledger).is_empty()? {
            continue;
        }
        for writer in writers.into_iter().filter(|it| it.name != FOLDER && it.length.is_none()) {
            let files = items(&area.join(&writer.name))?.into_iter().filter(|file| file.length.is_some());
            let files = files.map(|file| format!("_weir/{ledger}/{}/{}", writer.name, file.name)).collect();
            found.push(Staging { ledger: ledger.clone(), digits: WriterId(writer.name).digits(), files });
        }
    }
    Ok(found)
}

impl Backup {
    /// The final name and the number of events of each unpublished file in the backup's table.
    pub fn unpublished(&self) -> impl Iterator<Item = (&str, u64)> {
        let own = self.snapshot.files.values().filter(|file| file.table().as_ref() == Some(&self.root));
        own.filter_map(|file| Some((file.published.below(&self.root)?, file.events())))
    }

    /// Whether the backup's agent is known to be down, or has been silent for hours.
    pub fn is_unattended(&self) -> bool {
        self.is_silent() || self.mark().instance.is_some_and(|instance| instance.has_ended())
    }

    /// Whether no agent can be expected to come back: the agent has been silent for hours, or its ledger is known to be
    /// gone.
    fn is_stranded(&self) -> bool {
        let is_gone =
            |folder: Location| !Ledger::local(folder).snapshot().is_ok_and(|it| it.ledger == self.snapshot.ledger);
        self.is_silent()
            || self.mark().instance.is_some_and(|instance| instance.has_ended() && is_gone(instance.folder))
    }

    fn is_silent(&self) -> bool {
        is_long_ago(self.mark().time)
    }

    /// Whether this agent was running the backup's ledger, with this source.
    pub fn is_of(&self, agent: &str, source: &str) -> bool {
        self.snapshot.writers.values().any(|member| member.agent == agent) && self.snapshot.sources.contains_key(source)
    }

    /// Says where the backup's ledger is kept, for messages.
    pub fn owner(&self) -> String {
        let shared = || self.snapshot.folder.as_ref().map(Location::to_string).unwrap_or_default();
        self.mark().instance.map_or_else(shared, |instance| instance.to_string())
    }

    /// Registers a writer that inherits the backup's files. `root` is where the backup's table is now. Unless agents
    /// share the ledger, the writer commits to a copy of the backup, which is made in the folder `scratch`.
    pub(crate) fn register_successor(&self, stores: &Stores, root: &Location, scratch: &Path) -> Result<Writer> {
        // A shared ledger is used directly: it can be reached from here, and a copy could not fence its writers.
        let shared = self.snapshot.folder.clone().filter(|_| self.mark().instance.is_none());
        let peer_timeout = shared.as_ref().map(|_| Duration::MAX);
        let ledger = Ledger::at(stores.clone(), shared.unwrap_or_else(|| Location::local(&scratch.join("ledger"))));
        if !ledger.exists()? {
            let mut copy = Snapshot { folder: None, ..self.snapshot.clone() };
            copy.fence_all();
            if peer_timeout.is_none() {
                copy.files.retain(|_, file| file.table().as_ref() == Some(&self.root));
                copy.orphan_areas.retain(|area| area.below(&self.root).is_some());
            }
            ledger.create(copy)?;
        }
        let roots = std::slice::from_ref(root);
        let writer = Writer::register(&ledger, &Registration { agent: "weir recover", peer_timeout, roots })?;
        writer.open_table(root)?;
        writer.fence_peers()?;
        Ok(writer)
    }
}
