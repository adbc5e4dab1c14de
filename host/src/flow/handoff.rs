//! What the sources of ended flows leave to those that a reload starts.
//!
//! While a sink was failing, a source may have come to hold the only copy of a deleted log.

use std::collections::BTreeMap;

use anyhow::Result;
use parking_lot::Mutex;
use weir_storage::channel_log::Folder;

use super::Mode;
use crate::connector::source::{Purpose, Source};
use crate::topology::{FlowPlan, PlannedSource, ledger_names};

/// A flow's sources, with the locks and the deleted logs that they hold.
pub struct Sources(pub(super) Vec<Mutex<Box<dyn Source>>>);

/// By all the sources of a flow, since their positions are in its ledger.
#[derive(Default)]
pub struct Handoff(BTreeMap<Key, Sources>);

/// Each source's name, and the log that it reads if it has one.
type Key = Vec<(String, Option<Folder>)>;

impl Handoff {
    /// Unless each of the flow's sources `is_unchanged`, they all let go of their locks and ports.
    pub fn receive(&mut self, plan: &FlowPlan, sources: Sources, is_unchanged: impl Fn(&str) -> bool) {
        if plan.sources.iter().all(|source| is_unchanged(&source.name)) {
            self.0.insert(key(plan), sources);
        }
    }

    /// Closes the sources that none of these flows can use.
    pub fn keep_for(&mut self, plans: &[FlowPlan]) {
        self.0.retain(|own, _| plans.iter().any(|plan| key(plan) == *own));
    }

    /// Those that were kept, or else new ones, which lock their state.
    pub fn sources_for(&mut self, plan: &FlowPlan, mode: Mode) -> Result<Sources> {
        let key = key(plan);
        self.0.get(&key).iter().flat_map(|kept| &kept.0).try_for_each(|source| source.lock().resume())?;
        let purpose = |source: &PlannedSource| match mode {
            Mode::Follow => Purpose::Follow,
            _ if plan.reads_only_logs && source.plan.log().is_some() => Purpose::EmptyLog,
            _ => Purpose::Drain,
        };
        let open = |source: &PlannedSource| {
            source.plan.open(purpose(source)).map(Mutex::new).inspect(|_| ledger_names::note(source))
        };
        self.0.remove(&key).map_or_else(|| plan.sources.iter().map(open).collect::<Result<_>>().map(Sources), Ok)
    }
}

fn key(plan: &FlowPlan) -> Key {
    plan.sources.iter().map(|source| (source.name.clone(), source.plan.log().map(|log| log.folder.clone()))).collect()
}
