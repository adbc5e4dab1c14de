//! The flags that name a table, for the commands that inspect or maintain tables.

use anyhow::{Result, bail};
use weir_core::config::Severity;
use weir_storage::table::Table;

use super::count;
use super::load::{Configuration, Loaded, Planned};
use crate::connector::{component, sink};

#[derive(clap::Args)]
pub struct TableChoice {
    #[command(flatten)]
    pub configuration: Configuration,
    /// The sink whose table is meant, if the agent writes several
    #[arg(long, value_name = "SINK")]
    pub sink: Option<String>,
}

impl TableChoice {
    /// Opens the table as the agent would, with its sources and with the guests that swaps have fixed. Only the agent's
    /// state folder has a record of those.
    pub fn open_with_agent(&self) -> Result<(Planned, Table)> {
        let loaded = self.configuration.load()?;
        let state = loaded.agent.as_ref().and_then(|agent| self.configuration.state_folder(&agent.name).ok());
        let planned = loaded.plan(state.as_deref().filter(|folder| folder.is_dir()))?.or_fail()?;
        let table = Table::find(planned.table_sinks().collect(), &planned.context.hadoop, self.sink.as_deref())?;
        Ok((planned, table))
    }

    /// Opens the table by configuring only the sinks, so that this works on a host without the sources' files and
    /// modules.
    pub fn open_alone(&self) -> Result<Table> {
        let Loaded { agent, context, mut problems, .. } = self.configuration.load()?;
        let mut sinks = Vec::new();
        for mut keys in agent.into_iter().flat_map(|agent| agent.sinks) {
            sinks.extend(
                component::configure("sink", sink::TYPES, &mut keys, &context).and_then(|sink| sink.table().cloned()),
            );
            problems.append(keys.finish());
        }
        let errors: String = problems.with(Severity::Error).map(|error| format!("\n  {error}")).collect();
        if !errors.is_empty() {
            bail!("the configuration has {}{errors}", count(problems.errors() as u64, "error"));
        }
        Table::find(sinks, &context.hadoop, self.sink.as_deref())
    }
}
