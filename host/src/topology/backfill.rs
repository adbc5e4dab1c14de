//! Turns a flow from Kafka into a bounded backfill, which can run beside the agents that follow the same topics.

use anyhow::{Result, bail};
use weir_storage::manifest::{SourceEntry, Stretch};
use weir_storage::store::Stores;
use weir_storage::table::Table;

use super::{FlowPlan, Role};
use crate::connector::source::kafka::{Backfill, Bound};

impl FlowPlan {
    /// False if the flow reads no Kafka source, and so is no part of a backfill.
    pub fn bound(&mut self, from: Bound, until: Bound, stores: &Stores) -> Result<bool> {
        self.sources.retain(|source| source.plan.as_kafka().is_some() && !source.is_relay);
        if self.sources.is_empty() {
            return Ok(false);
        }
        if let Some(channel) = self.channels.iter().find(|channel| channel.role == Role::Entrance) {
            let name = &channel.name;
            bail!(
                "a backfill cannot share the channel {name} with the agent\n  help: make it a memory channel, in a second -f file"
            );
        }
        for index in 0..self.sources.len() {
            let source = &self.sources[index];
            let sinks = self.sinks_of(source).filter_map(|sink| sink.table().cloned());
            let read = |table: &Table| -> Result<Vec<Stretch>> {
                let contents = table.history(Vec::new())?.contents;
                Ok(contents.epochs().values().flat_map(|epoch| epoch.stretches()).cloned().collect())
            };
            let in_tables = Table::all(sinks, stores).iter().map(read).collect::<Result<_>>()?;
            let kafka = source.plan.as_kafka().expect("only Kafka sources are left").clone();
            self.sources[index].ledger_name += SourceEntry::OF_BACKFILL;
            self.sources[index].plan = Box::new(Backfill { kafka, from, until, in_tables });
        }
        self.is_backfill = true;
        Ok(true)
    }
}
