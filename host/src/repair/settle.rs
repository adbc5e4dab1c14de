//! Waits for agents to publish the events that a repair is about.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use weir_storage::store::Location;
use weir_storage::table::{History, Table, UnpublishedFile};

use super::Rewriter;
use crate::topology::FlowPlan;

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// What a command is waiting for.
pub struct Awaited {
    pub what: String,
    /// No agent is there to do it.
    pub is_hopeless: bool,
}

/// Waits only for the files that were unpublished at the first look, since a busy agent always has further ones.
#[derive(Default)]
pub struct Waiting(Option<BTreeSet<String>>);

impl Waiting {
    pub fn for_files<'a>(
        &mut self,
        files: impl Iterator<Item = &'a UnpublishedFile>,
        letters: impl Iterator<Item = &'a Location>,
    ) -> Option<Awaited> {
        let files = files.map(|file| (file.path.clone(), file.is_unattended));
        let all = Vec::from_iter(files.chain(letters.map(|file| (file.to_string(), false))));
        let first = self.0.get_or_insert_with(|| all.iter().map(|(path, _)| path.clone()).collect());
        let (path, is_hopeless) = all.into_iter().filter(|(path, _)| first.contains(path)).max_by_key(|it| it.1)?;
        Some(Awaited { what: format!("an agent has not published {path}"), is_hopeless })
    }
}

/// How often an agent reads a table's notices.
pub fn notice_interval(table: &Table) -> Duration {
    Duration::from_secs(if table.root.is_local() { 1 } else { 5 })
}

/// The table's manifest, with all that its agents have committed since.
pub fn history(table: &Table, flows: &[FlowPlan]) -> Result<History> {
    let mut upstream = Vec::new();
    for flow in flows.iter().filter(|flow| flow.feeds(&table.root) && !flow.tables().contains(&table.root)) {
        let ledger = flow.find_home(&table.stores)?.ledger;
        upstream.extend(ledger.exists()?.then(|| ledger.snapshot()).transpose()?);
    }
    table.history(upstream)
}

impl Rewriter<'_> {
    /// Returns the history once nothing is `awaited`. Until then, agents are asked to close their files.
    pub(super) fn settle(
        &self,
        flows: &[FlowPlan],
        mut awaited: impl FnMut(&History) -> Option<Awaited>,
    ) -> Result<History> {
        let (started, mut request) = (Instant::now(), None::<(String, Instant)>);
        let mut wait = || loop {
            let history = history(self.table, flows)?;
            let Some(Awaited { what, is_hopeless }) = awaited(&history) else { return Ok(history) };
            if is_hopeless || started.elapsed() >= self.wait {
                bail!(
                    "{what}\n  help: if that agent is down, start it, or see `weir recover --host` if its host is gone. If it is \
                     behind, run this again with a longer --wait"
                );
            }
            // Events that were still in a file channel at the last request have begun another file.
            if request.as_ref().is_none_or(|(_, at)| at.elapsed() >= notice_interval(self.table) * 3) {
                let earlier = request.replace((self.table.ask_to_close()?, Instant::now()));
                earlier.map(|(name, _)| self.table.withdraw(&name)).transpose()?;
                self.show_progress("waiting for agents to close their files", 1);
            }
            std::thread::sleep(LOOK_EVERY);
        };
        let settled = wait();
        request.map(|(name, _)| self.table.withdraw(&name)).transpose()?;
        settled
    }
}
