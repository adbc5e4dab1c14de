//! The threads that look after the agent's tables. One follows the notices that commands leave, and must stay quick.
//! The other does the slow work of [`Upkeep`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use weir_core::fault::Fault;
use weir_storage::store::Location;
use weir_storage::table::Table;

use super::Agent;
use crate::flow::{Flow, Mode};
use crate::repair::{Letters, Rewriter, Upkeep, notice_interval};

const LOOK_EVERY: Duration = Duration::from_secs(5);
/// After a failure, the work may be slow to fail again.
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// Several flows may write one table, and a reload replaces their plans.
type TableKey = (Location, String);

fn key_of(table: &Table) -> TableKey {
    (table.root.clone(), table.sinks[0].name.clone())
}

impl Agent {
    pub fn look_after_tables(self: &Arc<Self>) -> Result<()> {
        let mut seen = BTreeMap::<TableKey, (Instant, BTreeSet<String>)>::new();
        self.repeat("notices", move |agent| {
            for table in agent.tables() {
                let (next, requests) = seen.entry(key_of(&table)).or_insert_with(|| (Instant::now(), BTreeSet::new()));
                if Instant::now() < *next {
                    continue;
                }
                // The flow reports a table that is out of reach.
                if let Ok(notices) = table.read_notices() {
                    if !notices.requests.is_subset(requests) {
                        agent.totals.ask_to_close();
                    }
                    *requests = notices.requests;
                }
                *next = Instant::now() + notice_interval(&table);
            }
        })?;
        if !matches!(self.options.mode, Mode::Follow) {
            return Ok(());
        }
        let mut tables = BTreeMap::<TableKey, (Instant, Upkeep, Fault)>::new();
        self.repeat("upkeep", move |agent| {
            for table in agent.tables() {
                let first = || (Instant::now() + LOOK_EVERY, Upkeep::default(), Fault::minor(&table.sinks[0].name));
                let (next, upkeep, fault) = tables.entry(key_of(&table)).or_insert_with(first);
                if Instant::now() >= *next {
                    let outcome = agent.keep_up(&table, upkeep);
                    *next = Instant::now() + if outcome.is_ok() { LOOK_EVERY } else { RETRY_AFTER };
                    outcome.map_or_else(
                        |error| fault.raise(format!("cannot look after the table: {error:#}")),
                        |()| fault.clear(),
                    );
                }
            }
        })
    }

    fn tables(&self) -> Vec<Table> {
        self.each_flow(Flow::tables).concat()
    }

    fn keep_up(&self, table: &Table, upkeep: &mut Upkeep) -> Result<()> {
        let (rewriter, feeds) =
            (Rewriter::of_agent(table, &self.exchanging), |flow: &Flow| flow.plan().feeds(&table.root));
        let letters = || {
            let open = |flow: &Flow| Ok(Letters::of_flow(flow.plan(), flow.dead_letters()?, &table.root));
            self.each_flow(|flow| feeds(flow).then(|| open(flow))).into_iter().flatten().collect::<Result<Vec<_>>>()
        };
        // The flow reports a table that is out of reach.
        let Ok(mut unfinished) = rewriter.area.unfinished() else { return Ok(()) };
        upkeep.finish_exchange(&rewriter, unfinished.pop().map(|rewrite| rewrite.id))?;
        let folders = self.each_flow(|flow| feeds(flow).then(|| flow.dead_letter_folder()));
        if folders.iter().flatten().any(|folder| Letters::has_pending(table, folder)) {
            letters()?.iter().try_for_each(|letters| letters.finish(table))?;
        }
        upkeep.expire(&rewriter, &letters)?;
        upkeep.compact(&rewriter)
    }
}
