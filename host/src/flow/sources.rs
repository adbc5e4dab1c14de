//! A flow's open sources, and their handoff from the flows that a reload ends to the flows that it starts.
//!
//! A reload keeps unchanged sources open, because a source may hold the only copy of a log that was deleted while a
//! sink was failing.

use std::collections::BTreeMap;
use std::ops::Deref;

use anyhow::Result;
use parking_lot::Mutex;
use weir_storage::channel_log::Folder;

use super::context::Mode;
use crate::connector::source::{Purpose, Source};
use crate::topology::{FlowPlan, PlannedSource, ledger_names};

pub type OpenSource = Mutex<Box<dyn Source>>;

/// A flow's sources in the order of its plan, with the locks and the deleted logs that they hold.
pub struct Sources(Vec<OpenSource>);

impl Deref for Sources {
    type Target = [OpenSource];

    fn deref(&self) -> &[OpenSource] {
        &self.0
    }
}

/// The sources of ended flows. A flow's sources are kept all together, because their positions are in one ledger.
#[derive(Default)]
pub struct Handoff(BTreeMap<Key, Sources>);

/// Each source's name, and the folder of the log that the source reads, if it reads one.
type Key = Vec<(String, Option<Folder>)>;

impl Handoff {
    /// Keeps an ended flow's sources if each `is_unchanged`. Otherwise they all release their locks and ports.
    pub fn receive(&mut self, plan: &FlowPlan, sources: Sources, is_unchanged: impl Fn(&str) -> bool) {
        if plan.sources.iter().all(|source| is_unchanged(&source.name)) {
            self.0.insert(key(plan), sources);
        }
    }

    /// Closes the sources that none of these flows can use.
    pub fn keep_for(&mut self, plans: &[FlowPlan]) {
        self.0.retain(|own, _| plans.iter().any(|plan| key(plan) == *own));
    }

    /// Returns the sources that were kept for this flow, or else opens new sources, which lock their state.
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
