//! The backups of a ledger in the tables that it writes: `_weir/<ledger id>/backup/.<root's checksum>-<number>`.
//!
//! A commit is backed up before anything acts on it: before a file is cut, added to a manifest or published, and before
//! a source is told. So going on from the newest backup loses and repeats nothing, even if the ledger had one more
//! commit.

use weir_core::ids::random_name;

use super::snapshot::{BackupMark, Snapshot};
use super::{Attachment, Ledger, LedgerError, LedgerInstance, Result, staging_area};
use crate::store::{Access, Kind, Location, Store, Stores, in_parallel};

pub(crate) const FOLDER: &str = "backup";
const READ_ATTEMPTS: usize = 20;
/// A backup's draft is kept until this many later commits have been made, since another agent may still be writing it.
const DRAFTS_IN_FLIGHT: u64 = 1000;

/// A ledger as one commit left it.
pub struct Backup {
    /// The table's root when the backup was made. It differs from the present root if the table has been renamed.
    pub root: Location,
    pub(crate) snapshot: Snapshot,
}

impl Backup {
    pub(super) fn mark(&self) -> BackupMark {
        self.snapshot.backup_mark(&self.root)
    }

    /// The host that keeps the ledger. `None` if agents share the ledger.
    pub fn host(&self) -> Option<String> {
        Some(self.mark().instance?.host)
    }

    /// Whether this is a backup of the ledger that this host would find in this folder.
    pub fn is_kept_at(&self, ledger: &Location) -> bool {
        match self.mark().instance {
            Some(instance) => instance.has_address_of(&LedgerInstance::here(ledger)),
            None => self.snapshot.folder.as_ref().is_some_and(|folder| folder.path() == ledger.path()),
        }
    }
}

/// The name of a backup's file. Each spelling of a table's root has its own series of backups, since agents that share
/// a ledger may spell the root differently.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    series: u32,
    pub number: u64,
}

impl Name {
    /// The backups in a folder's listing, by series and then oldest first.
    fn all_in(listing: &[String]) -> Vec<Self> {
        let mut names = Vec::from_iter(listing.iter().filter_map(|name| Self::parse(name)));
        names.sort_unstable();
        names
    }

    fn parse(text: &str) -> Option<Self> {
        let (series, number) = text.strip_prefix('.')?.split_once('-')?;
        Some(Self { series: u32::from_str_radix(series, 16).ok()?, number: number.parse().ok()? })
    }
}

fn series_of(root: &Location) -> u32 {
    crc32c::crc32c(root.to_string().as_bytes())
}

/// The backups of one series, oldest first, and the files of their attachments.
#[derive(Default)]
pub(super) struct Series {
    pub names: Vec<Name>,
    attachments: Vec<String>,
}

fn attachment_name(series: u32, digest: &str) -> String {
    format!(".attachment-{series:08x}-{digest}")
}

/// The backups of one ledger in one table.
pub(super) struct Backups<'a> {
    store: &'a dyn Store,
    root: &'a Location,
    folder: Location,
}

impl<'a> Backups<'a> {
    pub fn of(stores: &'a Stores, root: &'a Location, ledger_id: &str) -> Self {
        Self { store: stores.of(root), root, folder: staging_area(root, ledger_id).join(FOLDER) }
    }

    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.names()?.is_empty())
    }

    /// The backups that have been made under the table's present root.
    pub fn own_series(&self) -> Result<Series> {
        let mut files = self.store.list(&self.folder)?;
        let mut names = Name::all_in(&files);
        names.retain(|name| name.series == series_of(self.root));
        files.retain(|name| name.starts_with(&attachment_name(series_of(self.root), "")));
        Ok(Series { names, attachments: files })
    }

    /// The newest backup of each series. A damaged backup is passed over, and the next commit replaces it.
    pub fn newest(&self) -> Result<Vec<Backup>> {
        let mut names = self.names()?;
        for _ in 0..READ_ATTEMPTS {
            let newest = names.chunk_by(|one, next| one.series == next.series).filter_map(<[_]>::last);
            let failure = match newest.filter_map(|&name| self.read(name).transpose()).collect() {
                Ok(backups) => return Ok(backups),
                Err(failure) => failure,
            };
            // Another agent may have replaced the backup while it was being read.
            let before = std::mem::replace(&mut names, self.names()?);
            if names == before {
                return Err(failure);
            }
        }
        Err(LedgerError::Busy(self.folder.clone()))
    }

    /// Backs up the snapshot, and removes the backups that were `listed` before its commit. Fails with [`Kind::Exists`]
    /// if another copy of the ledger has taken the snapshot's number.
    pub fn add(&self, snapshot: &Snapshot, listed: &Series) -> Result<()> {
        let name = Name { series: series_of(self.root), number: snapshot.backup_mark(self.root).number };
        let backup = Snapshot { backup_in: Some(self.root.clone()), ..snapshot.clone() };
        let draft = || self.folder.join(&format!(".draft-{}-{}", name.number, random_name()));
        let mut unused = listed.attachments.clone();
        for attachment in snapshot.attachments() {
            let file = attachment_name(name.series, &attachment.digest);
            unused.retain(|other| *other != file);
            if !listed.attachments.contains(&file) {
                let (draft, path) = (draft(), self.folder.join(&file));
                self.store.write_draft(&draft, attachment.bytes().to_vec(), || self.store.replace(&draft, &path))?;
            }
        }
        let draft = draft();
        self.store.write_draft(&draft, backup.encode(), || self.store.rename(&draft, &self.path(name)))?;
        self.remove(&Series { names: listed.names.clone(), attachments: unused });
        Ok(())
    }

    pub fn make_folder(&self) -> Result<()> {
        Ok(self.store.make_folder(&self.folder, Access::Everyone)?)
    }

    /// Errors are ignored, since a later backup removes whatever is left.
    fn remove(&self, Series { names, attachments }: &Series) {
        let paths = names.iter().map(|&name| self.path(name)).chain(attachments.iter().map(|it| self.folder.join(it)));
        paths.for_each(|path| drop(self.store.remove(&path)));
    }

    /// Removes the drafts that crashes left long before the backup with this number.
    pub fn remove_drafts_before(&self, number: u64) -> Result<()> {
        let number_of = |name: &str| name.strip_prefix(".draft-")?.split_once('-')?.0.parse::<u64>().ok();
        let names = self.store.list(&self.folder)?;
        let oldest_kept = number.saturating_sub(DRAFTS_IN_FLIGHT);
        let mut drafts = names.iter().filter(|name| number_of(name).is_some_and(|draft| draft < oldest_kept));
        Ok(drafts.try_for_each(|name| self.store.remove(&self.folder.join(name)))?)
    }

    pub fn remove_series_of(&self, former_root: &Location) -> Result<()> {
        self.remove(&Backups { store: self.store, root: former_root, folder: self.folder.clone() }.own_series()?);
        Ok(())
    }

    fn names(&self) -> Result<Vec<Name>> {
        Ok(Name::all_in(&self.store.list(&self.folder)?))
    }

    fn path(&self, Name { series, number }: Name) -> Location {
        self.folder.join(&format!(".{series:08x}-{number:020}"))
    }

    fn read(&self, name: Name) -> Result<Option<Backup>> {
        let path = self.path(name);
        let read_attachment = |attachment: &Attachment| {
            match self.store.read_whole(&self.folder.join(&attachment_name(name.series, &attachment.digest))) {
                // Attachments are removed after their backups, so this backup was not just replaced.
                Err(error) if error.kind == Kind::NotFound && self.store.exists(&path)? => Ok(Vec::new()),
                bytes => Ok(bytes?),
            }
        };
        let load = |mut snapshot: Snapshot| snapshot.load_attachments(None, &path, read_attachment).map(|()| snapshot);
        match Snapshot::decode(&self.store.read_whole(&path)?, &path).and_then(load) {
            Ok(mut snapshot) => Ok(snapshot.backup_in.take().map(|root| Backup { root, snapshot })),
            Err(LedgerError::Damaged(..)) => {
                tracing::warn!("{path} is damaged, so it cannot stand in for its ledger");
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

impl Ledger {
    /// Whether the staging folders in a table's staging area are this ledger's to clean up. If they are, this also
    /// removes old drafts of backups. They are not if another copy of the ledger has claimed the table, because that
    /// copy's live writers are unknown to this ledger.
    pub(crate) fn may_clean(&self, area: &Location, ledger: &Snapshot) -> Result<bool> {
        let root = area.parent().parent();
        let (backups, known) = (Backups::of(&self.stores, &root, area.name()), ledger.backup_mark(&root).number);
        let is_ours =
            area.name() == ledger.ledger && backups.own_series()?.names.iter().all(|name| name.number <= known);
        if is_ours {
            backups.remove_drafts_before(known)?;
        }
        Ok(is_ours)
    }
}

/// The ids of the ledgers that have written the table.
pub(super) fn ledgers_in(stores: &Stores, root: &Location) -> Result<Vec<String>> {
    let is_id = |name: &String| name.len() == 16 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    Ok(stores.of(root).list(&root.join("_weir"))?.into_iter().filter(is_id).collect())
}

/// The newest backups of every ledger that has written the table, except those that this user may not read.
pub fn backups_in(stores: &Stores, root: &Location) -> Result<Vec<Backup>> {
    let ids = ledgers_in(stores, root)?;
    let found = in_parallel(ids, |id| match Backups::of(stores, root, &id).newest() {
        Err(LedgerError::Store(error)) if error.kind == Kind::Forbidden => Ok(Vec::new()),
        found => found,
    });
    Ok(found.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}
