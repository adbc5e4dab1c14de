//! The folder that holds a flow's ledger and dead letters.
//!
//! A flow from Kafka to files shares it with the other agents of its group, beside its output.
//! Any other keeps it on local disk: with its file channel, with its sources' own state, or else with the agent's.

use std::path::Path;

use anyhow::{Result, bail};

use super::logs::flow_folder;
use super::{FlowPlan, PlannedSource};
use crate::ledger::Ledger;
use crate::machine;
use crate::source::Hopeless;
use crate::source::kafka::{Cluster, Commits, Kafka, Stamp};
use crate::store::{Location, Stores};

#[derive(Clone)]
pub struct Home {
    pub folder: Location,
    pub ledger: Ledger,
}

pub fn ledger_in(home: &Location) -> Location {
    home.join("ledger")
}

impl Home {
    fn at(folder: Location, stores: &Stores) -> Self {
        Self { ledger: Ledger::at(stores.clone(), ledger_in(&folder)), folder }
    }

    /// How commits to Kafka name a ledger that is here.
    pub fn stamp(&self, ledger_id: &str) -> Stamp {
        let folder = self.folder.parent();
        let scheme = if folder.is_local() { "file://" } else { "" };
        Stamp { ledger_id: ledger_id.to_owned(), folder: format!("{scheme}{folder}") }
    }
}

impl FlowPlan {
    /// The source whose group shares the ledger. With no files to account for, Kafka's offsets are enough.
    pub fn kafka(&self) -> Option<&Kafka> {
        let mut sources = self.sources.iter().filter_map(|source| source.plan.as_kafka());
        self.roots().next().and_then(|_| sources.find(|kafka| kafka.shares_ledger || !self.can_keep_its_own_ledger()))
    }

    /// A file channel has a safe place for one. Other files have none.
    fn can_keep_its_own_ledger(&self) -> bool {
        self.sinks.iter().all(|sink| sink.root.is_none() || sink.plan.state_folder().is_some())
    }

    /// A source's name in the ledger. In a shared one, every host has tailed files of its own.
    pub fn ledger_key(&self, source: &PlannedSource) -> String {
        match self.kafka() {
            Some(_) if source.plan.as_kafka().is_none() => format!("{}@{}", source.ledger_name, machine::hostname()),
            _ => source.ledger_name.clone(),
        }
    }

    /// The home, as far as it is known without asking Kafka.
    pub fn home_pattern(&self) -> Location {
        self.home_folder("<cluster id>")
    }

    /// Asks Kafka if it must, and changes nothing.
    pub fn find_home(&self, stores: &Stores) -> Result<Home> {
        let cluster_id = self.kafka().map(|kafka| Cluster::of(kafka).id()).transpose()?;
        Ok(Home::at(self.home_folder(&cluster_id.unwrap_or_default()), stores))
    }

    fn home_folder(&self, cluster_id: &str) -> Location {
        let Some((kafka, first_root)) = self.kafka().zip(self.roots().next()) else { return self.local_home() };
        // No other host can finish a local sink's files, so none may share the ledger that lists them.
        let usual = || self.local_root().unwrap_or_else(|| first_root.clone()).join("_weir");
        self.chosen_ledger_folder().cloned().unwrap_or_else(usual).join(&kafka.home_name(cluster_id))
    }

    pub(super) fn chosen_ledger_folder(&self) -> Option<&Location> {
        self.sources.iter().find_map(|source| source.plan.as_kafka()?.ledger_folder.as_ref())
    }

    /// Of the first sink that writes to this host's disk.
    pub fn local_root(&self) -> Option<Location> {
        self.roots().find(|root| root.is_local()).cloned()
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = &Location> {
        self.sinks.iter().flat_map(|sink| &sink.root)
    }

    fn local_home(&self) -> Location {
        let [of_sources, of_channels, of_agent] = self.local_homes();
        let homes = || of_sources.iter().chain(&of_channels);
        let has_work = |home: &&Location| Ledger::local(ledger_in(home)).snapshot().is_ok_and(|it| !it.is_at_rest());
        // The agent's folder is the last resort. A ledger there gives way to another once it has nothing left to do.
        let has_no_other = homes().next().is_none();
        let in_use = homes().chain(&of_agent).find(has_work);
        let in_use =
            in_use.or_else(|| homes().chain(of_agent.iter().filter(|_| has_no_other)).find(|it| has_ledger(it)));
        in_use.or(of_channels.first()).or(of_sources.first()).unwrap_or_else(|| &of_agent[0]).clone()
    }

    /// A flow that fills a file channel has several places for its ledger. The channel's backups show where it was.
    fn restore_in_former_home(&self, stores: &Stores) -> Result<()> {
        let homes = self.local_homes().concat();
        if homes.iter().any(has_ledger) {
            return Ok(());
        }
        let roots = Vec::from_iter(self.roots().filter(|root| root.is_local()).cloned());
        let ledgers = homes.into_iter().map(|home| Home::at(home, stores).ledger);
        let backed_up = ledgers.filter_map(|ledger| Some((ledger.last_backed_up(&roots).ok()??, ledger)));
        Ok(backed_up.max_by_key(|(time, _)| *time).map_or(Ok(false), |(_, ledger)| ledger.restore(&roots)).map(drop)?)
    }

    /// Those of its sources, of its file channels, and of the agent. The last are for the sources that have none.
    fn local_homes(&self) -> [Vec<Location>; 3] {
        let of_agent = |source: &PlannedSource| Location::local(&flow_folder(&self.state_folder, &source.ledger_name));
        [
            self.sources.iter().filter_map(|source| Some(Location::local(&source.plan.state_folder()?))).collect(),
            self.sinks.iter().filter_map(|sink| Some(Location::local(&sink.plan.state_folder()?))).collect(),
            self.sources.iter().filter(|source| source.plan.state_folder().is_none()).map(of_agent).collect(),
        ]
    }

    /// Finds the home, and makes its ledger if this is the flow's first start.
    pub(super) fn settle(&self, stores: &Stores) -> Result<Home> {
        let mut commits = Vec::new();
        let home = match self.kafka() {
            Some(kafka) => {
                let home = Home::at(self.home_folder(&Cluster::of(kafka).id()?), stores);
                // Read first: another agent changes the ledger before it commits.
                for source in self.sources.iter().filter_map(|source| source.plan.as_kafka()) {
                    let cluster = Cluster::of(source);
                    commits.push((source, cluster.commits(&cluster.partitions()?.partitions)?));
                }
                self.restore_if_missing(&home)?;
                if let Some(reason) = commits.iter().find_map(|(source, its)| source.other_ledger(its, &home.stamp("")))
                    && !home.ledger.exists()?
                {
                    let for_hosts = ". For a file channel on each of several hosts, set ledger.shared = false on all";
                    bail!(Hopeless(reason + if self.can_keep_its_own_ledger() { for_hosts } else { "" }));
                }
                home
            }
            None => self.restore_in_former_home(stores).and_then(|()| self.find_home(stores))?,
        };
        self.retire_other_ledgers(&home, stores)?;
        // A table that is out of reach is held against the new ledger when a writer opens it.
        self.restore_if_missing(&home).ok();
        home.ledger.create_if_missing()?;
        self.reconcile(&home, stores)?;
        self.refuse_older_ledger(&home, &commits)?;
        Ok(home)
    }

    /// Kafka's offsets show a ledger that was put back together with its backups. No writer may cut a file on its word.
    fn refuse_older_ledger(&self, home: &Home, commits: &[(&Kafka, Commits)]) -> Result<()> {
        let reason = || -> Result<_> {
            let ledger = home.ledger.snapshot()?;
            let stamp = home.stamp(ledger.ledger_id());
            Ok(commits.iter().find_map(|(it, commits)| it.older_ledger(commits, &stamp, ledger.partitions(&it.name))))
        };
        if commits.is_empty() || reason()?.is_none() {
            return Ok(());
        }
        // A table that is out of reach may have a newer backup, so it is waited for.
        self.backup_roots().iter().try_for_each(|root| home.ledger.reconcile(root, None))?;
        reason()?.map_or(Ok(()), |reason| bail!(Hopeless(reason)))
    }

    /// When flows have been joined, one ledger stays. The other sources go on from their position files.
    fn retire_other_ledgers(&self, home: &Home, stores: &Stores) -> Result<()> {
        let homes = self.local_homes().into_iter().flatten();
        let others: Vec<_> = homes.filter(|other| *other != home.folder && has_ledger(other)).collect();
        for other in &others {
            if !Home::at(other.clone(), stores).ledger.snapshot()?.is_at_rest() {
                bail!(Hopeless(format!(
                    "its sources were in separate flows, and the one with its ledger in {other} did not stop cleanly\n  \
                     help: start and stop the earlier configuration once, and then this one"
                )));
            }
        }
        others.iter().for_each(crate::dead_letters::warn_if_left_in);
        Ok(others.iter().try_for_each(|other| stores.of(other).remove(&ledger_in(other)))?)
    }
}

fn has_ledger(home: &Location) -> bool {
    Path::new(ledger_in(home).path()).exists()
}
