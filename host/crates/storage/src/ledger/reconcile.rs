//! Compares a ledger with its backups in a table, before anything in the table is touched.
//!
//! - A ledger that is lost, damaged or older than a backup is restored from that backup.
//! - Of several copies of one ledger, the first to reach the table claims it. Each other copy takes a new id.
//! - A table that lacks the ledger's folder is refused, since its storage may not be mounted.

use std::collections::BTreeSet;
use std::sync::Arc;

use weir_core::ids::random_name;

use super::backup::{Backup, Backups, Series, backups_in};
use super::head::Ledger;
use super::instance::LedgerInstance;
use super::snapshot::{BackupMark, Snapshot};
use super::{LedgerError, Result, staging_area};
use crate::manifest::CommittedCounts;
use crate::store::{Kind, Location};

const ATTEMPTS: usize = 20;

/// What a ledger needs before it may write a table.
enum Remedy {
    Restore(Box<Backup>),
    /// The ledger has gone on without a file channel, whose backup has this higher number but nothing else that the
    /// ledger lacks. The ledger takes over the number.
    Overtake(BackupMark),
    /// The ledger has moved to this host or folder, and no other copy has written the table since.
    Claim,
    /// Another copy of the ledger has claimed the table that had this root.
    Fork(Option<LedgerInstance>, Location),
}

impl Ledger {
    /// Makes the ledger match the table's backups. `instance` is `None` if agents share the ledger. If the ledger has
    /// to be restored or has to take a new id, all its writers are fenced.
    pub fn reconcile(&self, root: &Location, instance: Option<&LedgerInstance>) -> Result<()> {
        for _ in 0..ATTEMPTS {
            // The backups are read before the head, so that another agent's latest backup is never newer than the head.
            let known = self.read(None)?;
            let backups = Backups::of(&self.stores, root, &known.snapshot.ledger);
            let (mut found, mut lost) = (backups.newest()?, None);
            if found.is_empty() && known.snapshot.backups.is_empty() {
                lost = self.find_lost(std::slice::from_ref(root))?;
            }
            let head = self.read(Some(&known))?;
            let ledger = &head.snapshot;
            let remedy = match lost.filter(|_| ledger.backups.is_empty()) {
                _ if ledger.ledger != known.snapshot.ledger => continue,
                Some(backup) => Some(Remedy::Restore(backup.into())),
                None if found.is_empty() => return self.require_storage(ledger, root),
                None => found.drain(..).find_map(|backup| ledger.remedy(backup, root, instance)),
            };
            let next = match remedy {
                None => return Ok(()),
                Some(Remedy::Restore(backup)) => {
                    self.report_restoring("is older than", &backup);
                    ledger.restored_from(backup.snapshot)
                }
                Some(Remedy::Overtake(mark)) => {
                    let mut next = Snapshot::clone(ledger);
                    next.backups.insert(root.clone(), mark);
                    next
                }
                Some(Remedy::Fork(other, lost)) => {
                    let other = other.map_or("another copy".to_owned(), |instance| format!("its copy {instance}"));
                    tracing::warn!("the ledger {} takes a new id, since {other} writes {root} too", self.folder);
                    ledger.forked(&lost, instance)
                }
                Some(Remedy::Claim) => {
                    let mut next = Snapshot::clone(ledger);
                    next.count_backup(root, instance);
                    // Here the backup comes before the commit: of two copies that claim one number, only one can add
                    // it.
                    match backups.add(&next, &Series::default()) {
                        Err(LedgerError::Store(error)) if error.kind == Kind::Exists => continue,
                        added => added.map(|()| next)?,
                    }
                }
            };
            self.replace(&head, next)?;
        }
        Err(LedgerError::Busy(self.folder.clone()))
    }

    /// Restores the ledger if a file channel that it no longer fills has a newer backup. `roots` are the folders that
    /// the ledger writes now. `used` are folders that it has written, which an older copy of the ledger would not list.
    pub fn reconcile_with_former(
        &self,
        used: impl Iterator<Item = Location>,
        roots: &[Location],
        instance: Option<&LedgerInstance>,
    ) -> Result<()> {
        let ledger = self.snapshot()?;
        let known = BTreeSet::from_iter(used.chain(ledger.backups.keys().cloned()));
        for root in known.iter().filter(|root| root.is_local() && !roots.contains(root)) {
            let backups = Backups::of(&self.stores, root, &ledger.ledger).newest()?;
            if backups
                .into_iter()
                .any(|backup| matches!(ledger.remedy(backup, root, instance), Some(Remedy::Restore(_))))
            {
                self.reconcile(root, instance)?;
            }
        }
        Ok(())
    }

    /// Replaces a missing or damaged ledger with its newest backup in these tables. False if they have no backup.
    pub fn restore(&self, roots: &[Location]) -> Result<bool> {
        let Some(backup) = self.find_lost(roots)? else { return Ok(false) };
        match self.exists()?.then(|| self.read(None)) {
            None => self.report_restoring("is missing, and has", &backup),
            Some(Err(LedgerError::Damaged(..))) => {
                self.report_restoring("is damaged, and has", &backup);
                self.set_aside()?;
            }
            // Another agent has restored the ledger.
            Some(read) => return read.map(|_| true),
        }
        self.create(Snapshot::default().restored_from(backup.snapshot)).map(|()| true)
    }

    /// Forgets a table that is gone, and the files that were to be published there. No writer may be running.
    pub fn give_up_table(&self, root: &Location) -> Result<()> {
        let head = self.read(None)?;
        let mut next = Snapshot::clone(&head.snapshot);
        next.fence_all();
        next.files.retain(|_, file| file.table().as_ref() != Some(root));
        next.past.tables.remove(root);
        next.pending.forget_table(root);
        next.backups.insert(root.clone(), BackupMark::default());
        self.replace(&head, next)?.map(drop).ok_or_else(|| LedgerError::Busy(self.folder.clone()))
    }

    /// Reads the ledger, or its backup under `root` if the backup is newer. This is for a reader that cannot wait for a
    /// flow to start and restore the ledger.
    pub(crate) fn read_or_backup(&self, root: &Location, id: &str) -> Result<Option<Arc<Snapshot>>> {
        // The backup is read first, so the ledger is older than the backup only if it was replaced by an old copy.
        let backup = Backups::of(&self.stores, root, id).newest()?.into_iter().find(|backup| backup.root == *root);
        let ledger = match self.exists()?.then(|| self.snapshot()) {
            Some(Err(LedgerError::Damaged(..))) if backup.is_some() => None,
            read => read.transpose()?,
        };
        let is_newer = |backup: &Backup| {
            ledger.as_ref().is_none_or(|it| it.ledger == id && it.backup_mark(root).number < backup.mark().number)
        };
        Ok(backup.filter(is_newer).map(|backup| Arc::new(backup.snapshot)).or(ledger))
    }

    /// The time of the ledger's newest backup in these tables, in milliseconds since the epoch. `None` if they have no
    /// backup of a ledger that was kept in this folder.
    pub fn last_backed_up(&self, roots: &[Location]) -> Result<Option<i64>> {
        Ok(self.find_lost(roots)?.map(|backup| backup.mark().time))
    }

    fn find_lost(&self, roots: &[Location]) -> Result<Option<Backup>> {
        let is_ours = |backup: &Backup| backup.is_kept_at(&self.folder);
        let backups = roots.iter().map(|root| backups_in(&self.stores, root)).collect::<Result<Vec<_>>>()?;
        Ok(backups
            .into_iter()
            .flatten()
            .filter(is_ours)
            .max_by_key(|backup| (backup.mark().time, backup.snapshot.sequence)))
    }

    /// Fails if the table lacks what the ledger has written there. An unmounted disk looks like an empty folder, and
    /// whatever is written into that folder is hidden once the disk is back.
    pub fn require_storage(&self, ledger: &Snapshot, root: &Location) -> Result<()> {
        let (store, own) = (self.stores.of(root), staging_area(root, &ledger.ledger));
        let files = Vec::from_iter(ledger.files.values().filter(|file| file.table().as_ref() == Some(root)));
        let has_written = ledger.backup_mark(root).number > 0;
        if (files.is_empty() && !has_written) || store.exists(&own)? {
            return Ok(());
        }
        if files.is_empty() && !store.list(root)?.is_empty() {
            return Ok(());
        }
        Err(LedgerError::MissingTable { root: root.clone(), events: files.iter().map(|file| file.events()).sum() })
    }

    fn report_restoring(&self, state: &str, backup: &Backup) {
        tracing::warn!("the ledger {} {state} its backup in {}, which takes its place", self.folder, backup.root);
    }
}

impl Snapshot {
    fn remedy(&self, backup: Backup, root: &Location, here: Option<&LedgerInstance>) -> Option<Remedy> {
        let (ours, theirs) = (self.backup_mark(&backup.root), backup.mark());
        let is_newer = theirs.number > ours.number;
        let Some((here, there)) = here.zip(theirs.instance.as_ref()) else {
            return is_newer.then(|| Remedy::Restore(backup.into()));
        };
        if there.is_same(here) {
            // Two containers can have one host name and one path. If the backup is newer than what this very process
            // wrote, and is from another process, it is such a twin's.
            if is_newer && backup.root == *root && self.has_gone_on_since(&backup) {
                return Some(Remedy::Overtake(theirs));
            }
            let is_twin = ours.instance.is_some_and(|it| it.is_of_this_run()) && !there.is_of_this_run();
            return is_newer
                .then(|| if is_twin { Remedy::Fork(None, backup.root) } else { Remedy::Restore(backup.into()) });
        }
        let is_ancestor = !is_newer && ours.instance.is_some_and(|it| it.is_same(there));
        // A backup under another root matters too. The table may have been renamed after the other copy wrote it, or
        // after the other copy took a number that this copy had already counted.
        let matters = backup.root == *root || (theirs.number >= ours.number && !is_ancestor);
        matters.then_some(if is_ancestor { Remedy::Claim } else { Remedy::Fork(theirs.instance, backup.root) })
    }

    /// Whether this ledger has gone on since a backup that lists no files or events under its root. That happens when a
    /// ledger is restored from a table's backup, and so forgets its later commits to a file channel.
    fn has_gone_on_since(&self, backup: &Backup) -> bool {
        let Snapshot { past, writers, files, .. } = &backup.snapshot;
        let mut turnovers = writers.values().map(|member| &member.counts).chain([past]);
        let has_nothing_there = files.values().all(|file| file.root() != backup.root)
            && turnovers.all(|counts| !counts.tables.contains_key(&backup.root));
        has_nothing_there && self.backups.values().any(|mark| mark.time > backup.mark().time)
    }

    fn restored_from(&self, mut backup: Self) -> Self {
        // While the backup's table was out of reach, this ledger may have written another.
        let is_ahead_in = |root: &Location| self.backup_mark(root).number > backup.backup_mark(root).number;
        let ahead = Vec::from_iter(self.backups.iter().filter(|(root, _)| is_ahead_in(root)));
        for (root, mark) in ahead {
            let files = self.files.iter().filter(|(_, file)| file.table().as_ref() == Some(root));
            backup.files.extend(files.map(|(id, file)| (id.clone(), file.clone())));
            backup.backups.insert(root.clone(), mark.clone());
            backup.writers.extend(self.writers.iter().map(|(id, member)| (id.clone(), member.clone())));
        }
        backup.fence_all();
        backup.sources.values_mut().flat_map(|it| it.values_mut()).for_each(|partition| partition.is_restored = true);
        backup
    }

    /// The ledger under a new id. The positions stay. The files in a table that another copy has claimed are dropped,
    /// since that copy publishes them.
    fn forked(&self, lost: &Location, here: Option<&LedgerInstance>) -> Self {
        let is_ours = |root: Location| match self.backup_mark(&root).instance {
            Some(instance) => root != *lost && here.is_some_and(|here| here.is_same(&instance)),
            None => true,
        };
        let mut next = self.clone();
        next.fence_all();
        next.files.retain(|_, file| file.table().is_none_or(is_ours));
        (next.ledger, next.past) = (random_name(), CommittedCounts::default());
        next.dropped.clear();
        next.unwritten.clear();
        next.backups.values_mut().for_each(|mark| *mark = BackupMark::default());
        next.backups.insert(lost.clone(), BackupMark::default());
        // The remaining files will enter the manifests under the new id, so that id's totals start with their events.
        for (root, events) in next.files.values().filter_map(|file| Some((file.table()?, file.events()))) {
            next.past.counts.read += events;
            next.past.counts.written += events;
            *next.past.tables.entry(root).or_default() += events;
        }
        next
    }
}
