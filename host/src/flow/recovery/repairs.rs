//! The repairs that `weir recover` offers. Weir does not make them by itself, because they give events up or take over
//! another agent's work.

use std::collections::BTreeSet;

use anyhow::Result;
use weir_core::text::numbers::count;
use weir_storage::ledger::{Backup, Ledger, LedgerError, Snapshot, backups_in};
use weir_storage::publish::publish_from_backup;
use weir_storage::store::{Location, Stores};

use super::Recovery;
use super::table_notes::TableNote;
use crate::topology::home::Home;
use crate::topology::{FlowPlan, ledger_in};

pub struct Repair {
    pub fault: String,
    pub remedy: &'static str,
    work: Box<dyn Fn() -> Result<()>>,
}

impl Repair {
    pub fn new(fault: String, remedy: &'static str, work: impl Fn() -> Result<()> + 'static) -> Self {
        Self { fault, remedy, work: Box::new(work) }
    }

    pub fn apply(&self) -> Result<()> {
        (self.work)().map_err(|error| error.context(self.fault.clone()))
    }
}

impl Recovery<'_> {
    /// Lists the repairs, and makes none. `all` are the agent's flows. The agents on `gone_hosts` are taken to be down
    /// for good.
    pub fn repairs(self, all: &[FlowPlan], gone_hosts: &[String]) -> Result<Vec<Repair>> {
        let home = self.plan.find_home(self.stores)?;
        let mut repairs = self.ledger_repairs(&home)?;
        let notes = TableNote::read_all(&self.plan.state_folder);
        for root in self.plan.tables() {
            if let Some((former, snapshot)) = self.former_ledger(&root, &home, &notes) {
                repairs.extend(giving_up(&former, &snapshot, &root)?);
            }
        }
        // The agent's own ledgers need no repair, because its next start publishes their files.
        let own = all.iter().map(|flow| Ok(ledger_in(&flow.find_home(self.stores)?.folder)));
        let own = own.collect::<Result<BTreeSet<_>>>()?;
        for root in self.plan.tables() {
            for backup in backups_in(self.stores, &root)? {
                let is_gone = backup.host().is_some_and(|host| gone_hosts.contains(&host));
                if !own.iter().any(|ledger| backup.is_kept_at(ledger)) && (is_gone || backup.is_unattended()) {
                    repairs.extend(publishing(backup, self.stores.clone(), root.clone()));
                }
            }
        }
        Ok(repairs)
    }

    fn ledger_repairs(self, home: &Home) -> Result<Vec<Repair>> {
        let (ledger, tables) = (home.ledger.clone(), self.plan.tables());
        let snapshot = match ledger.exists()?.then(|| ledger.snapshot()) {
            Some(Err(damage @ LedgerError::Damaged(..))) if ledger.last_backed_up(&self.backup_roots())?.is_none() => {
                let remedy = "set it aside. The sources go on from their position files or from Kafka's offsets";
                return Ok(vec![Repair::new(damage.to_string(), remedy, move || Ok(ledger.set_aside()?))]);
            }
            None | Some(Err(LedgerError::Damaged(..))) => return Ok(Vec::new()),
            Some(snapshot) => snapshot?,
        };
        let mut repairs = Vec::new();
        for root in BTreeSet::from_iter(snapshot.tables_with_files().into_iter().chain(tables.clone())) {
            if !tables.contains(&root) && self.new_root_of(&root)?.is_some() {
                continue;
            }
            repairs.extend(giving_up(&ledger, &snapshot, &root)?);
        }
        Ok(repairs)
    }
}

fn giving_up(ledger: &Ledger, snapshot: &Snapshot, root: &Location) -> Result<Option<Repair>> {
    match ledger.require_storage(snapshot, root) {
        Err(LedgerError::MissingTable { root, events }) => {
            let fault = format!("the table {root} is gone, with {}", count(events, "unpublished event"));
            let (ledger, remedy) = (ledger.clone(), "give those up, and let the next start make the table anew");
            Ok(Some(Repair::new(fault, remedy, move || Ok(ledger.give_up_table(&root)?))))
        }
        outcome => Ok(outcome.map(|()| None)?),
    }
}

fn publishing(backup: Backup, stores: Stores, root: Location) -> Option<Repair> {
    let events: u64 = backup.unpublished().map(|(_, events)| events).reduce(u64::saturating_add)?;
    let fault = format!(
        "no agent runs the ledger {}, which has {} in {root}",
        backup.owner(),
        count(events, "unpublished event")
    );
    Some(Repair::new(fault, "publish them", move || Ok(publish_from_backup(&backup, &stores, &root)?)))
}
