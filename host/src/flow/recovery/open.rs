//! Finds a flow's ledger when the flow starts, and creates or restores it if it is missing.

use anyhow::{Result, bail};
use weir_core::fault::Fatal;

use super::Recovery;
use crate::connector::source::kafka::{Cluster, Commits, Kafka};
use crate::topology::home::{Home, has_ledger, ledger_in};

impl Recovery<'_> {
    /// Restores a lost ledger of a flow that fills a file channel. Such a flow has several possible homes, and the
    /// backups in the channel's folder show which home it used last.
    fn restore_in_former_home(self) -> Result<()> {
        let homes = self.plan.local_homes().concat();
        if homes.iter().any(has_ledger) {
            return Ok(());
        }
        let roots = Vec::from_iter(self.plan.roots().filter(|root| root.is_local()).cloned());
        let ledgers = homes.into_iter().map(|home| Home::at(home, self.stores).ledger);
        let backed_up = ledgers.filter_map(|ledger| Some((ledger.last_backed_up(&roots).ok()??, ledger)));
        Ok(backed_up.max_by_key(|(time, _)| *time).map_or(Ok(false), |(_, ledger)| ledger.restore(&roots)).map(drop)?)
    }

    /// Finds the flow's home and makes its ledger ready for a writer. At the flow's first start, the ledger is created.
    pub fn open_ledger(self) -> Result<Home> {
        let mut commits = Vec::new();
        let home = match self.plan.ledger_group() {
            Some(kafka) => {
                let home = Home::at(self.plan.home_folder(&Cluster::of(kafka).id()?), self.stores);
                // Kafka's offsets are read before the ledger, because another agent changes the ledger before it
                // commits to Kafka.
                for source in self.plan.sources.iter().filter_map(|source| source.plan.as_kafka()) {
                    let cluster = Cluster::of(source);
                    commits.push((source, cluster.commits(&cluster.partitions()?.partitions)?));
                }
                self.restore_if_missing(&home)?;
                if let Some(reason) =
                    commits.iter().find_map(|(source, its)| source.other_ledger(its, &home.ledger_ref("")))
                    && !home.ledger.exists()?
                {
                    let for_hosts = ". For a file channel on each of several hosts, set ledger.shared = false on all";
                    bail!(Fatal(reason + if self.plan.can_keep_its_own_ledger() { for_hosts } else { "" }));
                }
                home
            }
            None => self.restore_in_former_home().and_then(|()| self.plan.find_home(self.stores))?,
        };
        self.retire_other_ledgers(&home)?;
        // A failure is ignored: a table that is out of reach is checked against the new ledger when a writer opens it.
        self.restore_if_missing(&home).ok();
        home.ledger.create_if_missing()?;
        self.reconcile(&home)?;
        self.refuse_older_ledger(&home, &commits)?;
        Ok(home)
    }

    /// Refuses a ledger that is older than the group's commits to Kafka, as when it was restored together with its
    /// backups. A writer would otherwise cut committed events off its files.
    fn refuse_older_ledger(self, home: &Home, commits: &[(&Kafka, Commits)]) -> Result<()> {
        let reason = || -> Result<_> {
            let ledger = home.ledger.snapshot()?;
            let ledger_ref = home.ledger_ref(ledger.ledger_id());
            Ok(commits
                .iter()
                .find_map(|(it, commits)| it.older_ledger(commits, &ledger_ref, ledger.partitions(&it.name))))
        };
        if commits.is_empty() || reason()?.is_none() {
            return Ok(());
        }
        // A table that is out of reach may hold a newer backup, so the flow waits for it.
        self.backup_roots().iter().try_for_each(|root| home.ledger.reconcile(root, None))?;
        reason()?.map_or(Ok(()), |reason| bail!(Fatal(reason)))
    }

    /// When a change of configuration joins several flows, only one ledger stays. The other flows' sources go on from
    /// their position files.
    fn retire_other_ledgers(self, home: &Home) -> Result<()> {
        let homes = self.plan.local_homes().into_iter().flatten();
        let others: Vec<_> = homes.filter(|other| *other != home.folder && has_ledger(other)).collect();
        for other in &others {
            if !Home::at(other.clone(), self.stores).ledger.snapshot()?.is_at_rest() {
                bail!(Fatal(format!(
                    "its sources were in separate flows, and the one with its ledger in {other} did not stop cleanly\n  \
                     help: start and stop the earlier configuration once, and then this one"
                )));
            }
        }
        others.iter().for_each(weir_storage::dead_letters::warn_if_left_in);
        Ok(others.iter().try_for_each(|other| self.stores.of(other).remove(&ledger_in(other)))?)
    }
}
