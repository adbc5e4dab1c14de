//! Makes a flow's ledger match its tables before the sources are told where to go on.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use weir_core::fault::Fatal;
use weir_storage::ledger::{self, Ledger, LedgerError, Place, Writer, backups_in};
use weir_storage::store::{Location, Stores, in_parallel};

use super::Flow;
use crate::topology::home::Home;
use crate::topology::{FlowPlan, ledger_in};

const USES: &str = "tables";

/// Which ledger last wrote a table or a file channel. It is kept in the agent's state folder.
#[derive(Serialize, Deserialize)]
struct Use {
    root: Location,
    ledger: Location,
}

impl FlowPlan {
    /// Where the ledger is backed up: in the flow's tables, and in the folders of the file channels that it fills.
    pub(super) fn backup_roots(&self) -> Vec<Location> {
        Vec::from_iter(BTreeSet::from_iter(self.roots().cloned()))
    }

    pub(super) fn restore_if_missing(&self, home: &Home) -> ledger::Result<()> {
        if home.ledger.exists()? { Ok(()) } else { home.ledger.restore(&self.backup_roots()).map(drop) }
    }

    /// Restores a ledger that is damaged, or that has vanished under a running agent.
    pub(super) fn restore_if_damaged(&self, home: &Home) -> Result<()> {
        match home.ledger.snapshot() {
            Err(LedgerError::Damaged(..)) if home.ledger.restore(&self.backup_roots())? => Ok(()),
            Err(damage @ LedgerError::Damaged(..)) => bail!(Fatal(format!(
                "{damage}, and no table has a backup of it\n  help: run `weir recover --apply` with this configuration. \
                 The sources then go on from their position files or from Kafka's offsets, which may repeat events"
            ))),
            read => Ok(read.map(drop)?),
        }
    }

    /// Refuses a missing table before anything is changed, unless the flow can do without its sink.
    /// Any other failure is left to the sinks' probes, since the sources must start while a table is out of reach.
    pub(super) fn reconcile(&self, home: &Home, stores: &Stores) -> Result<()> {
        self.restore_if_damaged(home)?;
        let is_needed = |root: &Location| {
            let mut sinks = (0..self.sinks.len()).filter(|&sink| self.sinks[sink].table() == Some(root));
            sinks.any(|sink| !self.channel_of(sink).is_optional && self.channel_of(sink).sinks().count() == 1)
        };
        let place = self.kafka().is_none().then(|| Place::here(&ledger_in(&home.folder)));
        let used = self.noted_uses().filter(|it| it.ledger == ledger_in(&home.folder)).map(|it| it.root);
        if let Err(error) = home.ledger.reconcile_with_former(used, &self.backup_roots(), place.as_ref()) {
            tracing::debug!("{}: cannot look at the backups in its former folders: {error}", self.name);
        }
        let reconcile = |root: &Location| {
            if let Some(former) = self.former_ledger(root, home, stores)
                && let Ok(snapshot) = former.snapshot()
            {
                former.require_storage(&snapshot, root)?;
            }
            home.ledger.reconcile(root, place.as_ref())
        };
        let outcomes = in_parallel(self.backup_roots(), |root| (reconcile(&root), root));
        outcomes.into_iter().filter(|(_, root)| is_needed(root)).try_for_each(|(outcome, _)| refuse_if_missing(outcome))
    }

    /// A change of channel gives a table another ledger. Only the one before it knows that the table must be there.
    pub(super) fn former_ledger(&self, root: &Location, home: &Home, stores: &Stores) -> Option<Ledger> {
        let is_former = |it: &Use| it.root == *root && it.ledger != ledger_in(&home.folder);
        let former = self.noted_uses().find(is_former).filter(|_| self.tables().contains(root))?;
        Some(Ledger::at(stores.clone(), former.ledger))
    }

    /// Once the ledger has opened its tables and channels. Without the notes, only the checks that read them are missed.
    pub(super) fn note_ledger(&self, home: &Home) {
        let folder = self.state_folder.join(USES);
        for root in self.backup_roots().into_iter().filter(|_| self.kafka().is_none()) {
            let path = folder.join(format!("{:08x}", crc32c::crc32c(root.to_string().as_bytes())));
            let note = serde_json::to_vec(&Use { root, ledger: ledger_in(&home.folder) }).expect("it is only text");
            fs::create_dir_all(&folder).and_then(|()| fs::write(path, note)).ok();
        }
    }

    fn noted_uses(&self) -> impl Iterator<Item = Use> {
        let notes = fs::read_dir(self.state_folder.join(USES)).into_iter().flatten().flatten();
        notes.filter_map(|note| serde_json::from_slice(&fs::read(note.path()).ok()?).ok())
    }

    /// A table that no sink writes any more may still have files to be published.
    pub(super) fn open_former_tables(&self, writer: &Writer, stores: &Stores) -> Result<()> {
        let (tables, with_files) = (self.tables(), writer.snapshot().tables_with_files());
        for former in with_files.iter().filter(|root| !tables.contains(root)) {
            let opened = writer.open_table(former);
            // It may have been renamed since, with a flow behind a new file channel to write it.
            let is_missing = matches!(opened, Err(LedgerError::MissingTable { .. }));
            match is_missing.then(|| self.new_root_of(former, stores)).transpose()?.flatten() {
                Some(root) => writer.open_table(&root)?,
                None => refuse_if_missing(opened)?,
            }
        }
        Ok(())
    }

    /// A table that was renamed has its backups under the root that it had.
    pub(super) fn new_root_of(&self, former: &Location, stores: &Stores) -> Result<Option<Location>> {
        for root in self.agents_tables.iter().filter(|root| *root != former) {
            if backups_in(stores, root)?.iter().any(|backup| backup.root == *former) {
                return Ok(Some(root.clone()));
            }
        }
        Ok(None)
    }
}

impl Flow {
    /// After a crash, a change of the configuration may have given this flow a new ledger. The old one's files are
    /// published here. If that fails, `weir verify` finds them later.
    pub(super) fn finish_former_ledgers(&self, home: &Home) -> ledger::Result<()> {
        if home.ledger.snapshot()?.has_written_a_table() {
            return Ok(());
        }
        for root in self.plan.tables() {
            for backup in backups_in(&self.stores, &root)? {
                let is_ours = self.plan.sources.iter().any(|it| backup.is_of(&self.agent, &self.plan.ledger_key(it)));
                let is_former = is_ours && !backup.is_kept_at(&ledger_in(&home.folder)) && backup.is_unattended();
                if is_former && backup.host().is_some() && backup.unpublished().next().is_some() {
                    tracing::info!("{}: publishing the files of its former ledger {}", self.plan.name, backup.owner());
                    backup.publish(&self.stores, &root)?;
                }
            }
        }
        Ok(())
    }
}

fn refuse_if_missing(outcome: ledger::Result<()>) -> Result<()> {
    match outcome {
        Err(error @ LedgerError::MissingTable { .. }) => Err(error.into()),
        _ => Ok(()),
    }
}
