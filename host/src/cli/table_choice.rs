//! The flags that name a table, for the commands that inspect or maintain tables.

use anyhow::{Result, bail};
use weir_core::config::Severity;
use weir_storage::table::Table;

use super::count;
use super::load::{Configuration, Loaded};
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
