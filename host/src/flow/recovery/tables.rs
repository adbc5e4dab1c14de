//! Checks a flow's ledger against the tables that it writes now, and those that it wrote before.

use std::sync::Arc;

use anyhow::{Result, bail};
use weir_core::fault::Fatal;
use weir_storage::ledger::{self, Ledger, LedgerError, LedgerInstance, Snapshot, Writer, backups_in};
use weir_storage::publish::publish_from_backup;
use weir_storage::store::{Location, in_parallel};

use super::Recovery;
use super::table_notes::TableNote;
use crate::topology::home::Home;
use crate::topology::ledger_in;

impl Recovery<'_> {
    pub(super) fn restore_if_missing(self, home: &Home) -> ledger::Result<()> {
        if home.ledger.exists()? { Ok(()) } else { home.ledger.restore(&self.backup_roots()).map(drop) }
    }

    /// Restores a ledger that is damaged, or that has vanished under a running agent.
    pub fn restore_if_damaged(self, home: &Home) -> Result<()> {
        match home.ledger.snapshot() {
            Err(LedgerError::Damaged(..)) if home.ledger.restore(&self.backup_roots())? => Ok(()),
            Err(damage @ LedgerError::Damaged(..)) => bail!(Fatal(format!(
                "{damage}, and no table has a backup of it\n  help: run `weir recover --apply` with this configuration. \
                 The sources then go on from their position files or from Kafka's offsets, which may repeat events"
            ))),
            read => Ok(read.map(drop)?),
        }
    }

    /// Checks the ledger against its backup in each table. A missing table refuses the start before anything is
    /// changed, unless the flow can do without that table's sink. Any other failure is left to the sinks' probes,
    /// because the sources must start even while a table is out of reach.
    pub(super) fn reconcile(self, home: &Home) -> Result<()> {
        self.restore_if_damaged(home)?;
        let is_needed = |root: &Location| {
            let mut sinks = (0..self.plan.sinks.len()).filter(|&sink| self.plan.sinks[sink].table() == Some(root));
            sinks.any(|sink| !self.plan.channel_of(sink).is_optional && self.plan.channel_of(sink).sinks().count() == 1)
        };
        let place = (!self.plan.shares_ledger()).then(|| LedgerInstance::here(&ledger_in(&home.folder)));
        let notes = TableNote::read_all(&self.plan.state_folder);
        let used = notes.iter().filter(|note| note.ledger == ledger_in(&home.folder)).map(|note| note.root.clone());
        if let Err(error) = home.ledger.reconcile_with_former(used, &self.backup_roots(), place.as_ref()) {
            tracing::debug!("{}: cannot look at the backups in its former folders: {error}", self.plan.name);
        }
        let reconcile = |root: &Location| {
            if let Some((former, snapshot)) = self.former_ledger(root, home, &notes) {
                former.require_storage(&snapshot, root)?;
            }
            home.ledger.reconcile(root, place.as_ref())
        };
        let outcomes = in_parallel(self.backup_roots(), |root| (reconcile(&root), root));
        outcomes.into_iter().filter(|(_, root)| is_needed(root)).try_for_each(|(outcome, _)| refuse_if_missing(outcome))
    }

    /// The ledger that wrote this table before the flow got the one in `home`, if that ledger can still be read.
    pub(super) fn former_ledger(
        self,
        root: &Location,
        home: &Home,
        notes: &[TableNote],
    ) -> Option<(Ledger, Arc<Snapshot>)> {
        let is_former = |note: &&TableNote| note.root == *root && note.ledger != ledger_in(&home.folder);
        let note = notes.iter().find(is_former).filter(|_| self.plan.tables().contains(root))?;
        let ledger = Ledger::at(self.stores.clone(), note.ledger.clone());
        let snapshot = ledger.snapshot().ok()?;
        Some((ledger, snapshot))
    }

    /// Notes that the ledger in `home` writes the flow's tables and file channels. Call it once they are open.
    pub fn note_ledger(self, home: &Home) {
        for root in self.backup_roots().into_iter().filter(|_| !self.plan.shares_ledger()) {
            TableNote { root, ledger: ledger_in(&home.folder) }.write(&self.plan.state_folder);
        }
    }

    /// Publishes the files of the flow's former ledger. There are such files if the agent crashed, and a change of
    /// configuration then gave the flow a new ledger. If publishing fails, `weir verify` finds the files later.
    pub fn finish_former_ledgers(self, home: &Home, agent: &str) -> ledger::Result<()> {
        if home.ledger.snapshot()?.has_written_a_table() {
            return Ok(());
        }
        for root in self.plan.tables() {
            for backup in backups_in(self.stores, &root)? {
                let is_ours = self.plan.sources.iter().any(|it| backup.is_of(agent, &self.plan.ledger_key(it)));
                let is_former = is_ours && !backup.is_kept_at(&ledger_in(&home.folder)) && backup.is_unattended();
                if is_former && backup.host().is_some() && backup.unpublished().next().is_some() {
                    tracing::info!("{}: publishing the files of its former ledger {}", self.plan.name, backup.owner());
                    publish_from_backup(&backup, self.stores, &root)?;
                }
            }
        }
        Ok(())
    }

    /// Opens the tables that no sink writes any more, and that still have files to be published.
    pub fn open_former_tables(self, writer: &Writer) -> Result<()> {
        let (tables, with_files) = (self.plan.tables(), writer.snapshot().tables_with_files());
        for former in with_files.iter().filter(|root| !tables.contains(root)) {
            let opened = writer.open_table(former);
            // The table may have been renamed, and may now be written by another flow, behind a new file channel.
            let is_missing = matches!(opened, Err(LedgerError::MissingTable { .. }));
            match is_missing.then(|| self.new_root_of(former)).transpose()?.flatten() {
                Some(root) => writer.open_table(&root)?,
                None => refuse_if_missing(opened)?,
            }
        }
        Ok(())
    }

    /// The root that a table has been renamed to. Its backups still name the former root.
    pub(super) fn new_root_of(self, former: &Location) -> Result<Option<Location>> {
        for root in self.plan.agents_tables.iter().filter(|root| *root != former) {
            if backups_in(self.stores, root)?.iter().any(|backup| backup.root == *former) {
                return Ok(Some(root.clone()));
            }
        }
        Ok(None)
    }
}

fn refuse_if_missing(outcome: ledger::Result<()>) -> Result<()> {
    match outcome {
        Err(error @ LedgerError::MissingTable { .. }) => Err(error.into()),
        _ => Ok(()),
    }
}
