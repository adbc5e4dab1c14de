//! The flags that name sample events and the source that they are for.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::load::Planned;
use crate::connector::source::{Reading, Sample};
use crate::topology::{FlowPlan, PlannedSource};

#[derive(clap::Args)]
pub struct SampleChoice {
    /// A file of sample lines [default: standard input]
    sample: Option<PathBuf>,
    /// Take this many events from the source itself. No position moves
    #[arg(long, value_name = "N", conflicts_with = "sample")]
    live: Option<usize>,
    /// The source whose interceptors to use, if the agent has several [default: the first]
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
}

impl SampleChoice {
    pub fn source<'a>(&self, planned: &'a Planned) -> Result<(&'a FlowPlan, &'a PlannedSource)> {
        let sources = planned.flows.iter().flat_map(|flow| flow.sources.iter().map(move |it| (flow, it)));
        let sources = Vec::from_iter(sources.filter(|(_, source)| !source.is_relay));
        let names = sources.iter().map(|(_, source)| source.name.as_str()).collect::<Vec<_>>().join(", ");
        let wanted = self.source.as_ref();
        let &(flow, source) = (sources.iter().find(|(_, source)| wanted.is_none_or(|name| *name == source.name)))
            .with_context(|| format!("the agent has no such source\n  help: pass --source with one of: {names}"))?;
        if wanted.is_none() && sources.len() > 1 {
            tracing::info!("trying the source {}. --source picks one of: {names}", source.name);
        }
        Ok((flow, source))
    }

    /// Reads the events as the source would, one at a time.
    pub fn read<'a>(&self, source: &'a PlannedSource) -> Result<Box<dyn Iterator<Item = Result<Reading>> + 'a>> {
        match self.live {
            Some(most) => Ok(Box::new(source.plan.sample(most)?.into_iter().map(Ok))),
            None => source.plan.read_sample(Sample::open(self.sample.as_deref())?),
        }
    }
}
