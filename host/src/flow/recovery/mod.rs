//! Brings a flow's ledger and its tables into agreement, before any source is told where to go on.
//!
//! - A ledger that is missing, damaged or older than its backups is restored from the tables.
//! - A start is refused, with nothing changed, if going on could lose events or cut a file that is already committed.
//! - Whatever gives events up, or takes another agent's work, is left to `weir recover`: see [`Repair`].

mod open;
mod repairs;
mod table_notes;
mod tables;

use std::collections::BTreeSet;

use weir_storage::store::{Location, Stores};

pub use self::repairs::Repair;
use crate::topology::FlowPlan;

/// The steps of recovery for one flow. They keep no state of their own.
#[derive(Clone, Copy)]
pub struct Recovery<'a> {
    plan: &'a FlowPlan,
    stores: &'a Stores,
}

impl<'a> Recovery<'a> {
    pub fn new(plan: &'a FlowPlan, stores: &'a Stores) -> Self {
        Self { plan, stores }
    }

    /// Where the ledger is backed up: in the flow's tables, and in the folders of the file channels that it fills.
    fn backup_roots(self) -> Vec<Location> {
        Vec::from_iter(BTreeSet::from_iter(self.plan.roots().cloned()))
    }
}
