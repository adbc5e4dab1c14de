//! A ledger on a store: immutable snapshots, and a head that says which snapshot is current.
//!
//! The head is a [`Cell`] whose value is the snapshot's name, and a commit is a compare-and-swap of that cell.

use std::sync::Arc;

use weir_core::failpoint::crash_point;
use weir_core::ids::random_name;

use super::snapshot::Snapshot;
use super::{Attachment, LedgerError, Result};
use crate::store::{Access, Cell, Kind, Local, Location, Store, StoreError, Stores};

const HEAD: &str = "head";
const SNAPSHOTS: &str = "snapshots";
const ATTACHMENTS: &str = "attachments";
const PREPARED: &str = "prepared";
const READ_ATTEMPTS: usize = 20;

#[derive(Clone)]
pub struct Head {
    name: String,
    /// The head's file is gone, and the name was taken from the latest snapshot.
    is_missing: bool,
    pub snapshot: Arc<Snapshot>,
}

impl Head {
    fn of(snapshot: Snapshot) -> Self {
        Self { name: file_name(snapshot.sequence), is_missing: false, snapshot: Arc::new(snapshot) }
    }
}

/// The dot hides the file from Impala, when the ledger is kept in a table.
fn file_name(sequence: u64) -> String {
    format!(".{sequence:020}-{}", random_name())
}

fn sequence_of(name: &str) -> Option<u64> {
    name.trim_start_matches('.').split('-').next()?.parse().ok()
}

/// The name with the highest sequence number. `None` if there is no name, or if two commits were tried on one head, so
/// that either may have won.
fn latest(names: &[String]) -> Option<&String> {
    let sequence = names.iter().filter_map(|name| sequence_of(name)).max()?;
    let mut latest = names.iter().filter(|name| sequence_of(name) == Some(sequence));
    latest.next().filter(|_| latest.next().is_none())
}

/// A handle on the ledger in one folder. It holds no state, and making one makes no call to the store.
#[derive(Clone)]
pub struct Ledger {
    pub(super) stores: Stores,
    pub(super) folder: Location,
}

impl Ledger {
    pub fn at(stores: Stores, folder: Location) -> Self {
        Self { stores, folder }
    }

    /// A handle for reading a ledger that is on local disk.
    pub fn local(folder: Location) -> Self {
        Self::at(Stores { local: Arc::new(Local), hdfs: Arc::new(Local) }, folder)
    }

    fn store(&self) -> &dyn Store {
        self.stores.of(&self.folder)
    }

    fn head_cell(&self) -> Cell<'_> {
        Cell::at(self.store(), self.folder.join(HEAD))
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(self.store().exists(&self.folder)?)
    }

    pub fn create_if_missing(&self) -> Result<()> {
        if self.exists()? { Ok(()) } else { self.create(Snapshot { ledger: random_name(), ..Snapshot::default() }) }
    }

    /// Renames a prepared folder into place, so that of several agents exactly one creates the ledger.
    pub(super) fn create(&self, snapshot: Snapshot) -> Result<()> {
        let (store, id) = (self.store(), random_name());
        let prepared = Self::at(
            self.stores.clone(),
            self.folder.parent().join(&format!("{}.{PREPARED}-{id}", self.folder.name())),
        );
        let create = || -> Result<()> {
            store.make_folder(&prepared.folder.join(SNAPSHOTS), Access::Everyone)?;
            let head = prepared.attach(snapshot, None)?;
            prepared.write_snapshot(&head)?;
            prepared.head_cell().create(&head.name)?;
            Ok(store.rename(&prepared.folder, &self.folder)?)
        };
        create().or_else(|error| {
            store.remove(&prepared.folder).ok();
            if self.exists().unwrap_or(false) { Ok(()) } else { Err(error) }
        })
    }

    /// Renames a damaged ledger, so that it is kept and a new ledger can take its place.
    pub fn set_aside(&self) -> Result<()> {
        let kept = self.folder.parent().join(&format!(".{}.damaged-{}", self.folder.name(), random_name()));
        Ok(self.store().rename(&self.folder, &kept)?)
    }

    /// Makes the head's file again if something has removed it.
    fn recreate_missing_head(&self, head: &Head) -> Result<()> {
        if head.is_missing {
            tracing::warn!("the head of the ledger {} is missing, and is made again from its snapshot", self.folder);
            self.head_cell().create(&head.name)?;
        }
        Ok(())
    }

    pub fn snapshot(&self) -> Result<Arc<Snapshot>> {
        Ok(self.read(None)?.snapshot)
    }

    /// Reads the current head. Its snapshot is fetched only if the head is not the `known` one.
    pub(super) fn read(&self, known: Option<&Head>) -> Result<Head> {
        let damaged = |cause: &str| LedgerError::Damaged(self.folder.clone(), cause.to_owned());
        let head = |name: &String, is_missing| {
            Ok(Head { name: name.clone(), is_missing, snapshot: self.read_snapshot(name, known)?.into() })
        };
        let mut unreadable = None;
        for _ in 0..READ_ATTEMPTS {
            let Some(name) = &self.head_cell().read(latest)? else { break };
            if let Some(known) = known.filter(|known| known.name == *name && !known.is_missing) {
                return Ok(known.clone());
            }
            let error = match head(name, false) {
                Err(LedgerError::Store(error)) => error,
                outcome => return outcome,
            };
            // Another writer may have moved the head on, and removed the snapshot before it could be read.
            if unreadable.as_ref().is_none_or(|(before, _)| before != name) {
                unreadable = Some((name.clone(), error));
            } else if error.kind != Kind::NotFound {
                return Err(error.into());
            // If the first failure was of another kind, the head may have moved only after the second listing. So the
            // head is read once more before the ledger is called damaged.
            } else if self.head_cell().read(latest)?.as_ref() == Some(name) {
                return Err(damaged("the snapshot that its head names is missing"));
            }
        }
        // A head that keeps moving is in use and not damaged, however slowly this agent reads.
        Err(match unreadable {
            Some((_, error)) if error.kind == Kind::NotFound => LedgerError::Busy(self.folder.clone()),
            Some((_, error)) => error.into(),
            // The head is missing. The latest snapshot is either the head's, or that of a commit which could have
            // succeeded.
            None => match latest(&self.store().list(&self.folder.join(SNAPSHOTS))?) {
                Some(name) => return head(name, true),
                None => damaged("it has no head, and no snapshot to make one from"),
            },
        })
    }

    /// Makes `next` current if `head` is still current, and otherwise returns `None`. After an error `next` may be
    /// current, or may yet become current.
    pub(super) fn replace(&self, head: &Head, mut next: Snapshot) -> Result<Option<Head>> {
        self.recreate_missing_head(head)?;
        next.sequence = next.sequence.max(head.snapshot.sequence) + 1;
        let next = self.attach(next, Some(&head.snapshot))?;
        crash_point("commit-before-snapshot");
        let written = self.write_snapshot(&next);
        // Clean-up needs a commit, so without this each retry would leave another snapshot on the full disk.
        if written.as_ref().is_err_and(|error| error.kind == Kind::Full) {
            self.remove_snapshot(&next, head);
        }
        let swapped = written.and_then(|()| {
            crash_point("commit-before-head");
            self.head_cell().compare_and_swap(&head.name, &next.name)
        });
        match swapped {
            Ok(true) => {
                crash_point("commit-after-head");
                self.remove_snapshot(head, &next);
                // A rename keeps a file's time, so a job that deletes old files would otherwise delete the head.
                self.store().touch(&self.path(HEAD, &next.name)).ok();
                Ok(Some(next))
            }
            Ok(false) => Ok(None),
            // The writer that won may have removed this commit's snapshot while it was being written.
            Err(_) if self.read(Some(head)).is_ok_and(|current| current.name != head.name) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Removes what is left of commits, and of attempts to create the ledger, that lost a race or were cut short.
    pub(crate) fn remove_orphans(&self, head: &Head) -> Result<()> {
        let (home, prepared) = (self.folder.parent(), format!("{}.{PREPARED}-", self.folder.name()));
        for name in self.store().list(&home)?.iter().filter(|name| name.starts_with(&prepared)) {
            self.store().remove(&home.join(name))?;
        }
        // `head/` is included, because two agents may both have recreated a missing head.
        for folder in [SNAPSHOTS, HEAD, ATTACHMENTS] {
            for name in self.store().list(&self.folder.join(folder))? {
                let is_in_use = name == head.name || head.snapshot.attachments().any(|it| it.file == name);
                if !is_in_use && sequence_of(&name).is_some_and(|sequence| sequence <= head.snapshot.sequence) {
                    self.store().remove(&self.path(folder, &name))?;
                }
            }
        }
        Ok(())
    }

    fn path(&self, folder: &str, name: &str) -> Location {
        self.folder.join(folder).join(name)
    }

    fn write_snapshot(&self, head: &Head) -> std::result::Result<(), StoreError> {
        let mut file = self.store().create(&self.path(SNAPSHOTS, &head.name), Access::Everyone)?;
        file.write(head.snapshot.encode().into())?;
        file.close()
    }

    fn read_snapshot(&self, name: &str, known: Option<&Head>) -> Result<Snapshot> {
        let mut snapshot = Snapshot::decode(&self.store().read_whole(&self.path(SNAPSHOTS, name))?, &self.folder)?;
        let read = |attachment: &Attachment| Ok(self.store().read_whole(&self.path(ATTACHMENTS, &attachment.file))?);
        snapshot.load_attachments(known.map(|known| &*known.snapshot), &self.folder, read)?;
        Ok(snapshot)
    }

    /// Writes the attachments that the `current` snapshot lacks. The others are touched, so that no job that deletes
    /// old files takes them.
    fn attach(&self, mut next: Snapshot, current: Option<&Snapshot>) -> Result<Head> {
        let sequence = next.sequence;
        for attachment in next.attachments_mut() {
            let stored = current.and_then(|current| current.attachments().find(|it| *it == attachment));
            let is_there = |stored: &&Attachment| {
                !self.store().touch(&self.path(ATTACHMENTS, &stored.file)).is_err_and(|it| it.kind == Kind::NotFound)
            };
            if let Some(stored) = stored.filter(is_there) {
                attachment.file.clone_from(&stored.file);
                continue;
            }
            attachment.file = file_name(sequence);
            self.store().make_folder(&self.folder.join(ATTACHMENTS), Access::Everyone)?;
            self.store()
                .write_draft(&self.path(ATTACHMENTS, &attachment.file), attachment.bytes().to_vec(), || Ok(()))?;
        }
        Ok(Head::of(next))
    }

    /// Removes a snapshot and the attachments that the `kept` head does not use. Clean-up removes whatever a failure
    /// leaves.
    fn remove_snapshot(&self, head: &Head, kept: &Head) {
        self.store().remove(&self.path(SNAPSHOTS, &head.name)).ok();
        for attachment in head.snapshot.attachments() {
            if kept.snapshot.attachments().all(|it| it.file != attachment.file) {
                self.store().remove(&self.path(ATTACHMENTS, &attachment.file)).ok();
            }
        }
    }
}
