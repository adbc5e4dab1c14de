//! Finds a flow's home: the folder that holds its ledger and, by default, its dead letters.
//!
//! A flow from Kafka to files keeps its home beside its output, and shares it with the other agents of its consumer
//! group. Any other flow keeps its home on local disk: in its file channel's folder, or else in a source's own folder,
//! or else in the agent's state folder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use weir_core::os::machine;
use weir_storage::channel_log::escaped;
use weir_storage::ledger::Ledger;
use weir_storage::store::{Location, Stores};

use super::{FlowPlan, PlannedSource};
use crate::connector::source::kafka::{Cluster, Kafka, LedgerRef};

#[derive(Clone)]
pub struct Home {
    pub folder: Location,
    pub ledger: Ledger,
}

pub fn ledger_in(home: &Location) -> Location {
    home.join("ledger")
}

impl Home {
    pub fn at(folder: Location, stores: &Stores) -> Self {
        Self { ledger: Ledger::at(stores.clone(), ledger_in(&folder)), folder }
    }

    /// How the metadata of a Kafka commit names the ledger in this home.
    pub fn ledger_ref(&self, ledger_id: &str) -> LedgerRef {
        let folder = self.folder.parent();
        let scheme = if folder.is_local() { "file://" } else { "" };
        LedgerRef { ledger_id: ledger_id.to_owned(), folder: format!("{scheme}{folder}") }
    }
}

impl FlowPlan {
    /// The Kafka source whose consumer group shares the flow's ledger. A flow that writes no files needs no shared
    /// ledger, because Kafka's offsets are all that it must remember.
    pub fn ledger_group(&self) -> Option<&Kafka> {
        let mut sources = self.sources.iter().filter_map(|source| source.plan.as_kafka());
        self.roots().next().and_then(|_| sources.find(|kafka| kafka.shares_ledger || !self.can_keep_its_own_ledger()))
    }

    /// Whether the flow's ledger is shared with the other agents of a consumer group.
    pub fn shares_ledger(&self) -> bool {
        self.ledger_group().is_some()
    }

    /// How long another agent may be silent in a shared ledger before this agent fences it.
    pub fn peer_timeout(&self) -> Option<Duration> {
        self.ledger_group().map(|group| group.fence_after)
    }

    /// Whether the flow writes files only to file channels, whose folders can hold a ledger that is not shared.
    pub fn can_keep_its_own_ledger(&self) -> bool {
        self.sinks.iter().all(|sink| sink.root.is_none() || sink.plan.state_folder().is_some())
    }

    /// The key of a source's positions in the ledger. In a shared ledger the key of a local source includes the host's
    /// name, because each host reads files of its own.
    pub fn ledger_key(&self, source: &PlannedSource) -> String {
        match self.ledger_group() {
            Some(_) if !source.plan.is_shared() => format!("{}@{}", source.ledger_name, machine::hostname()),
            _ => source.ledger_name.clone(),
        }
    }

    /// The home, with a placeholder for the part of its name that only Kafka can tell.
    pub fn home_pattern(&self) -> Location {
        self.home_folder("<cluster id>")
    }

    /// Asks Kafka for its cluster's id if the ledger is shared. Nothing is changed.
    pub fn find_home(&self, stores: &Stores) -> Result<Home> {
        let cluster_id = self.ledger_group().map(|kafka| Cluster::of(kafka).id()).transpose()?;
        Ok(Home::at(self.home_folder(&cluster_id.unwrap_or_default()), stores))
    }

    pub fn home_folder(&self, cluster_id: &str) -> Location {
        let Some((kafka, first_root)) = self.ledger_group().zip(self.roots().next()) else { return self.local_home() };
        // No other host can publish a local sink's files, so no other host may share the ledger that lists them.
        let usual = || self.local_root().unwrap_or_else(|| first_root.clone()).join("_weir");
        self.chosen_ledger_folder().cloned().unwrap_or_else(usual).join(&kafka.home_name(cluster_id))
    }

    pub(super) fn chosen_ledger_folder(&self) -> Option<&Location> {
        self.sources.iter().find_map(|source| source.plan.as_kafka()?.ledger_folder.as_ref())
    }

    /// The root of the first sink that writes to this host's disk.
    pub fn local_root(&self) -> Option<Location> {
        self.roots().find(|root| root.is_local()).cloned()
    }

    pub fn roots(&self) -> impl Iterator<Item = &Location> {
        self.sinks.iter().flat_map(|sink| &sink.root)
    }

    fn local_home(&self) -> Location {
        let [of_sources, of_channels, of_agent] = self.local_homes();
        let homes = || of_sources.iter().chain(&of_channels);
        let has_work = |home: &&Location| Ledger::local(ledger_in(home)).snapshot().is_ok_and(|it| !it.is_at_rest());
        // The agent's state folder is the last resort. A ledger there is given up for a better home once it has no work
        // left.
        let has_no_other = homes().next().is_none();
        let in_use = homes().chain(&of_agent).find(has_work);
        let in_use =
            in_use.or_else(|| homes().chain(of_agent.iter().filter(|_| has_no_other)).find(|it| has_ledger(it)));
        in_use.or(of_channels.first()).or(of_sources.first()).unwrap_or_else(|| &of_agent[0]).clone()
    }

    /// The possible homes on local disk, in three lists: the sources' own folders, the folders of the file channels,
    /// and a folder in the agent's state folder for each source that has none of its own.
    pub fn local_homes(&self) -> [Vec<Location>; 3] {
        let of_agent = |source: &PlannedSource| Location::local(&flow_folder(&self.state_folder, &source.ledger_name));
        [
            self.sources.iter().filter_map(|source| Some(Location::local(&source.plan.state_folder()?))).collect(),
            self.sinks.iter().filter_map(|sink| Some(Location::local(&sink.plan.state_folder()?))).collect(),
            self.sources.iter().filter(|source| source.plan.state_folder().is_none()).map(of_agent).collect(),
        ]
    }
}

pub fn has_ledger(home: &Location) -> bool {
    Path::new(ledger_in(home).path()).exists()
}

/// The home of a flow that has no better one. `source` is the name of the flow's source in the ledger.
pub fn flow_folder(state: &Path, source: &str) -> PathBuf {
    state.join(format!("flow-{}", escaped(source)))
}
