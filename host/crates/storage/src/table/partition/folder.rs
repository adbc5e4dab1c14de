//! A partition's folder, and the two files in it that say where it stands.

use anyhow::{Result, anyhow, bail};
use weir_core::failpoint::crash_point;
use weir_core::ids::random_name;

use super::{Counts, Marker, Partitioning};
use crate::manifest::{Manifest, ManifestContents};
use crate::store::{Kind, Location, Store, StoreError, Stores};
use crate::table::rewrites::area::Area;

const MARKER: &str = "_SUCCESS";
/// Says in plain words why there is no marker.
const HOLD: &str = "_HELD";
const DRAFT: &str = "_weir-draft-";
const MAX_BYTES: u64 = 64 * 1024;
const MARK_ATTEMPTS: usize = 20;

pub enum Marking {
    /// `None` if the folder is gone.
    Done(Option<Marker>),
    /// Why the files cannot be counted now.
    Waits(String),
}

pub struct Folder<'a> {
    store: &'a dyn Store,
    book: Manifest,
    rewrites: Area,
    partition: &'a str,
    location: Location,
    table: &'a Partitioning,
}

impl<'a> Folder<'a> {
    /// `partition` is its path below the root.
    pub fn new(stores: &'a Stores, table: &'a Partitioning, partition: &'a str) -> Self {
        let root = &table.root;
        let (book, rewrites) = (Manifest::of(stores, root), Area::of(stores, root));
        Self { store: stores.of(root), book, rewrites, partition, location: root.join(partition), table }
    }

    /// `None` also if its `_SUCCESS` is not Weir's.
    pub fn marker(&self) -> Result<Option<Marker>> {
        Marker::decode(&self.read(MARKER)?.unwrap_or_default()).map_err(|format| {
            let marker = self.location.join(MARKER);
            anyhow!("{marker} has format {format}, which this release does not know (help: run a newer Weir)")
        })
    }

    /// By Weir or by anyone else.
    pub fn is_marked(&self) -> Result<bool> {
        Ok(self.store.exists(&self.location.join(MARKER))?)
    }

    /// Why an agent holds its marker back.
    pub fn hold(&self) -> Result<Option<String>> {
        Ok(self.read(HOLD)?.map(|text| String::from_utf8_lossy(&text).trim().replace(char::is_control, " ")))
    }

    pub fn hold_back(&self, reason: &str) -> Result<()> {
        let text = format!("{reason}\n");
        if self.hold()?.as_deref() == Some(reason) { Ok(()) } else { Ok(self.put(HOLD, text.into_bytes())?) }
    }

    /// Brings a marker of Weir's up to date after files have been replaced.
    pub fn refresh(&self, accounts: &mut ManifestContents) -> Result<()> {
        // The unfinished rewrite is the caller's, and its files are in place.
        if self.marker()?.is_some() { self.mark_unless(accounts, || Ok(None)).map(drop) } else { Ok(()) }
    }

    /// Leaves a marker with the counts of the published files, unless a rewrite may hold some of them.
    /// `accounts` is what has been read of the table's book so far, which may be nothing.
    pub fn mark(&self, accounts: &mut ManifestContents) -> Result<Marking> {
        self.mark_unless(accounts, || {
            let mut plans = self.rewrites.unfinished()?.into_iter().map(|rewrite| rewrite.plan);
            let plan = plans.find(|it| it.losing().contains(self.partition) || it.gaining().contains(self.partition));
            let help = "wait for it if it is running, and otherwise run it again";
            Ok(plan.map(|plan| format!("`weir {}` has not finished with its files (help: {help})", plan.command)))
        })
    }

    fn mark_unless(
        &self,
        accounts: &mut ManifestContents,
        obstacle: impl Fn() -> Result<Option<String>>,
    ) -> Result<Marking> {
        // Others may write it too. Whoever is last finds that it is right, since each counts again after writing.
        for _ in 0..MARK_ATTEMPTS {
            let (earlier, names) = (self.marker()?, self.store.list(&self.location)?);
            // After the listing, since a file is booked before it is published.
            self.book.refresh(accounts, |_| {})?;
            let counts = self.count(&names, accounts);
            if let Some(reason) = obstacle()? {
                return Ok(Marking::Waits(reason));
            }
            // A rewrite may have ended since the listing.
            if self.count(&self.store.list(&self.location)?, accounts) != counts {
                continue;
            }
            if names.is_empty() {
                return Ok(Marking::Done(None));
            }
            if earlier.as_ref().is_some_and(|marker| marker.counts == counts) {
                let mut litter = names.iter().filter(|name| *name == HOLD || name.starts_with(DRAFT));
                litter.try_for_each(|name| self.store.remove(&self.location.join(name)))?;
                return Ok(Marking::Done(earlier));
            }
            match self.put(MARKER, Marker::after(earlier.as_ref(), counts).encode()) {
                // Another has taken the draft for litter.
                Err(error) if error.kind == Kind::NotFound => {}
                written => written?,
            }
            crash_point("marker-after-replace");
        }
        bail!("the files of {} change faster than they can be counted", self.location)
    }

    fn count(&self, names: &[String], accounts: &ManifestContents) -> Counts {
        let mut counts = Counts::default();
        for name in names {
            let path = format!("{}/{name}", self.partition);
            match accounts.file(&path) {
                _ if accounts.is_replaced(&path) => {}
                Some(file) => {
                    counts.files += 1;
                    counts.events = counts.events.saturating_add(file.events);
                    counts.bytes = counts.bytes.saturating_add(file.length);
                    counts.late = counts.late.saturating_add(file.late);
                }
                None if name.starts_with(['_', '.']) || self.is_in_use(name) => {}
                None => counts.unknown_files += 1,
            }
        }
        counts
    }

    fn is_in_use(&self, name: &str) -> bool {
        let (prefix, suffix) = &self.table.in_use;
        !(prefix.is_empty() && suffix.is_empty()) && name.starts_with(prefix) && name.ends_with(suffix)
    }

    /// A reader finds the old file or the new one, whole.
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), StoreError> {
        let draft = self.location.join(&format!("{DRAFT}{}", random_name()));
        self.store.write_draft(&draft, bytes, || {
            crash_point("marker-before-replace");
            self.store.replace(&draft, &self.location.join(name))
        })
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let path = self.location.join(name);
        let read = || self.store.read_at_most(&path, MAX_BYTES);
        // On HDFS, a file that is replaced under its reader takes its block with it.
        match read().or_else(|error| if error.kind == Kind::NotFound { Err(error) } else { read() }) {
            Err(error) if error.kind == Kind::NotFound => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}
