//! Adds, reads and merges the manifest files in a table's `_weir/accounts`.
//!
//! A manifest file is named `.<tier>-<random>`, with or without the dot, where the tier is a class of size. When a tier
//! has enough files, they are merged: their union is written first, and only then are they removed. So every entry is
//! in some manifest file at every moment, even while several processes merge.

use std::collections::BTreeSet;

use weir_core::failpoint::crash_point;
use weir_core::ids::random_name;

use super::{Entry, Expired, ManifestContents, ManifestError, Result, encoding, now};
use crate::store::{Access, Kind, Location, Store, Stores, folder_of, in_parallel, unhidden};

/// Each tier's upper limit in bytes. A larger manifest file is never merged, which bounds the memory that a merge
/// needs.
const TIERS: [usize; 4] = [8 << 10, 64 << 10, 512 << 10, 4 << 20];
const MERGE_TOGETHER: usize = 8;
const READ_TOGETHER: usize = 8;
const READ_ATTEMPTS: usize = 50;
/// A manifest file that is still being written has this word and the time in its name, in place of a tier.
const DRAFT: &str = "draft";
/// A draft of this age is removed as an orphan. If its writer is alive after all, the writer's rename fails, and the
/// writer tries again.
const DRAFT_MILLIS: i64 = 3_600_000;

#[derive(Clone)]
pub struct Manifest {
    stores: Stores,
    folder: Location,
}

impl Manifest {
    /// The manifest of the table at `root`. This makes no call to the store.
    pub fn of(stores: &Stores, root: &Location) -> Self {
        Self { stores: stores.clone(), folder: root.join("_weir/accounts") }
    }

    pub fn folder(&self) -> &Location {
        &self.folder
    }

    /// Adds all the entries or none. After an error the entries may have been added, and it is safe to add them again.
    pub fn add(&self, entries: impl IntoIterator<Item = Entry>) -> Result<()> {
        let (store, bytes) = (self.store(), encoding::encode(entries));
        let tier = TIERS.iter().take_while(|&&limit| bytes.len() >= limit).count();
        let id = random_name();
        let draft = self.folder.join(&format!(".{DRAFT}-{}-{id}", now().max(0)));
        let mut file = match store.create(&draft, Access::Everyone) {
            Err(error) if error.kind == Kind::NotFound => {
                store.make_folder(&self.folder, Access::Everyone)?;
                store.create(&draft, Access::Everyone)?
            }
            created => created?,
        };
        let added = file.write(bytes.into()).and_then(|()| file.close()).and_then(|()| {
            crash_point("book-before-page");
            store.rename(&draft, &self.folder.join(&format!(".{tier}-{id}")))
        });
        Ok(added.inspect_err(|_| drop(store.remove(&draft)))?)
    }

    /// Reads at least every entry that was added before the call. The result is empty if the table has no manifest.
    pub fn read(&self) -> Result<ManifestContents> {
        let mut contents = ManifestContents::default();
        self.refresh(&mut contents, |_| {})?;
        Ok(contents)
    }

    /// Reads only the manifest files that `contents` lacks. `on_change` is given the partition of each file that has
    /// been newly added or retired. After an error, `contents` keeps what has been read.
    pub fn refresh(&self, contents: &mut ManifestContents, mut on_change: impl FnMut(&str)) -> Result<()> {
        // A listing is not atomic, so a listing during a merge may show neither the merged files nor their union. The
        // reading therefore ends only after two rounds in which every listed file could be read.
        let mut whole_rounds = 0;
        for _ in 0..READ_ATTEMPTS {
            let listed: BTreeSet<_> =
                self.store().list(&self.folder)?.into_iter().filter(|name| tier(name).is_some()).collect();
            let unread: Vec<_> = listed.difference(&contents.manifest_files).cloned().collect();
            whole_rounds += 1;
            for names in unread.chunks(READ_TOGETHER) {
                for (name, entries) in in_parallel(names, |name| (name, self.read_file(name))) {
                    let Some(entries) = entries? else {
                        whole_rounds = 0;
                        continue;
                    };
                    for entry in entries {
                        let path = entry.paths().next().cloned();
                        if let (true, Some(path)) = (contents.insert(entry), path) {
                            on_change(folder_of(&path));
                        }
                    }
                    contents.manifest_files.insert(name.clone());
                }
            }
            if whole_rounds == 2 {
                contents.manifest_files.retain(|name| listed.contains(name));
                return Ok(());
            }
        }
        Err(ManifestError::Busy(self.folder.clone()))
    }

    /// Merges manifest files until each tier has only a few. A file that cannot be decoded stays, and is reported after
    /// the others are merged.
    pub fn merge(&self) -> Result<()> {
        let (mut passed_over, mut failure) = (BTreeSet::new(), None);
        loop {
            let mut names = self.store().list(&self.folder)?;
            names.retain(|name| !passed_over.contains(name));
            names.sort();
            let of_tier = |wanted| names.iter().filter(|name| tier(name) == Some(wanted)).collect::<Vec<_>>();
            let Some(full_tier) =
                (0..TIERS.len()).map(of_tier).find(|manifest_files| manifest_files.len() >= MERGE_TOGETHER)
            else {
                let mut orphans = names.iter().filter(|name| is_old_draft(name));
                orphans.try_for_each(|name| self.store().remove(&self.folder.join(name)))?;
                return failure.map_or(Ok(()), Err);
            };
            for manifest_files in full_tier.chunks_exact(MERGE_TOGETHER) {
                let (mut union, mut merged) = (ManifestContents::default(), Vec::new());
                for &name in manifest_files {
                    match self.read_file(name) {
                        Ok(Some(entries)) => {
                            entries.into_iter().for_each(|entry| _ = union.insert(entry));
                            merged.push(name);
                        }
                        Ok(None) => _ = passed_over.insert(name.clone()),
                        Err(error @ ManifestError::Store(_)) => return Err(error),
                        Err(error) => {
                            passed_over.insert(name.clone());
                            failure = Some(error);
                        }
                    }
                }
                // If a file could not be read, it is damaged or another process is merging this group.
                if merged.len() == manifest_files.len() {
                    self.add(union.into_entries())?;
                    crash_point("fold-after-union");
                    merged.iter().try_for_each(|name| self.store().remove(&self.folder.join(name)))?;
                }
            }
        }
    }

    /// Writes each manifest file again that has entries for which `expired` stands, and leaves those entries out.
    pub fn remove_expired(&self, expired: &Expired) -> Result<()> {
        for name in self.store().list(&self.folder)?.iter().filter(|name| tier(name).is_some()) {
            let (gone, kept): (Vec<_>, Vec<_>) =
                self.read_file(name)?.into_iter().flatten().partition(|entry| entry.has_expired(expired));
            if !gone.is_empty() {
                if !kept.is_empty() {
                    self.add(kept)?;
                }
                self.store().remove(&self.folder.join(name))?;
            }
        }
        self.merge()
    }

    /// `None` if a merge has removed the manifest file.
    fn read_file(&self, name: &str) -> Result<Option<Vec<Entry>>> {
        let path = self.folder.join(name);
        match self.store().read_whole(&path) {
            Ok(bytes) => encoding::decode(&bytes, &path).map(Some),
            // On HDFS, a file that is removed while it is being read fails with another error than `NotFound`.
            Err(error) if error.kind == Kind::NotFound || !self.store().exists(&path)? => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn store(&self) -> &dyn Store {
        self.stores.of(&self.folder)
    }
}

/// `None` if the name is not that of a manifest file.
fn tier(name: &str) -> Option<usize> {
    unhidden(name).split_once('-')?.0.parse().ok()
}

fn is_old_draft(name: &str) -> bool {
    let begun = unhidden(name).strip_prefix(DRAFT).and_then(|rest| rest.split('-').nth(1)?.parse::<i64>().ok());
    begun.is_some_and(|begun| now().saturating_sub(begun) > DRAFT_MILLIS)
}
