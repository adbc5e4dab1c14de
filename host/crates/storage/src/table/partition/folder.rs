//! Reads and writes the two files in a partition's folder that give its status: `_SUCCESS` and `_HELD`.

use anyhow::{Result, anyhow, bail};
use weir_core::failpoint::crash_point;
use weir_core::ids::random_name;

use super::{Marker, MarkerCounts, Partitioning};
use crate::manifest::{Manifest, ManifestContents};
use crate::store::{Kind, Location, Store, StoreError, Stores};
use crate::table::rewrites::area::RewriteArea;

pub const MARKER: &str = "_SUCCESS";
/// This file says in plain words why the marker is held back.
const HOLD: &str = "_HELD";
const DRAFT: &str = "_weir-draft-";
const MAX_BYTES: u64 = 64 * 1024;
const MARK_ATTEMPTS: usize = 20;

pub enum Marking {
    /// The marker is up to date. `None` if the folder is gone.
    Done(Option<Marker>),
    /// Why the files cannot be counted now.
    Waits(String),
}

pub struct Folder<'a> {
    store: &'a dyn Store,
    manifest: Manifest,
    rewrites: RewriteArea,
    partition: &'a str,
    location: Location,
    table: &'a Partitioning,
}

impl<'a> Folder<'a> {
    /// `partition` is the folder's path below the table's root.
    pub fn new(stores: &'a Stores, table: &'a Partitioning, partition: &'a str) -> Self {
        let root = &table.root;
        let (manifest, rewrites) = (Manifest::of(stores, root), RewriteArea::of(stores, root));
        Self { store: stores.of(root), manifest, rewrites, partition, location: root.join(partition), table }
    }

    /// `None` if there is no `_SUCCESS`, or if another program wrote it.
    pub fn marker(&self) -> Result<Option<Marker>> {
        Marker::decode(&self.read(MARKER)?.unwrap_or_default()).map_err(|format| {
            let marker = self.location.join(MARKER);
            anyhow!("{marker} has format {format}, which this release does not know (help: run a newer Weir)")
        })
    }

    /// Whether there is a `_SUCCESS`, whichever program wrote it.
    pub fn is_marked(&self) -> Result<bool> {
        Ok(self.store.exists(&self.location.join(MARKER))?)
    }

    /// Why an agent holds the partition's marker back, if one does.
    pub fn hold(&self) -> Result<Option<String>> {
        Ok(self.read(HOLD)?.map(|text| String::from_utf8_lossy(&text).trim().replace(char::is_control, " ")))
    }

    pub fn hold_back(&self, reason: &str) -> Result<()> {
        let text = format!("{reason}\n");
        if self.hold()?.as_deref() == Some(reason) { Ok(()) } else { Ok(self.put(HOLD, text.into_bytes())?) }
    }

    /// Brings Weir's marker up to date after a rewrite has replaced files. A partition without such a marker is left
    /// alone.
    pub fn refresh(&self, contents: &mut ManifestContents) -> Result<()> {
        // The unfinished rewrite is the caller's own, and its files are in place, so it is no reason to wait.
        if self.marker()?.is_some() { self.mark_unless(contents, || Ok(None)).map(drop) } else { Ok(()) }
    }

    /// Writes a marker with the counts of the published files, unless a rewrite may hold some of them. `contents` is
    /// what has been read of the table's manifest so far, and may be empty.
    pub fn mark(&self, contents: &mut ManifestContents) -> Result<Marking> {
        self.mark_unless(contents, || {
            let mut plans = self.rewrites.unfinished()?.into_iter().map(|rewrite| rewrite.plan);
            let plan = plans.find(|it| it.partitions().contains(self.partition));
            let help = "wait for it if it is running, and otherwise run it again";
            Ok(plan.map(|plan| format!("`weir {}` has not finished with its files (help: {help})", plan.command)))
        })
    }

    fn mark_unless(
        &self,
        contents: &mut ManifestContents,
        obstacle: impl Fn() -> Result<Option<String>>,
    ) -> Result<Marking> {
        // Other processes may write the marker too. Each counts again after writing, so the last one leaves the right
        // counts.
        for _ in 0..MARK_ATTEMPTS {
            let (earlier, names) = (self.marker()?, self.store.list(&self.location)?);
            // The manifest is read after the listing, since a file is in the manifest before it is published.
            self.manifest.refresh(contents, |_| {})?;
            let counts = self.count(&names, contents);
            if let Some(reason) = obstacle()? {
                return Ok(Marking::Waits(reason));
            }
            // A rewrite may have ended since the listing, and have put back the marker that it had taken away.
            if self.count(&self.store.list(&self.location)?, contents) != counts || self.marker()? != earlier {
                continue;
            }
            if names.is_empty() {
                return Ok(Marking::Done(None));
            }
            if earlier.as_ref().is_some_and(|marker| marker.counts == counts) {
                let mut orphans = names.iter().filter(|name| *name == HOLD || name.starts_with(DRAFT));
                orphans.try_for_each(|name| self.store.remove(&self.location.join(name)))?;
                return Ok(Marking::Done(earlier));
            }
            match self.put(MARKER, Marker::after(earlier.as_ref(), counts).encode()) {
                // Another process has removed the draft as an orphan.
                Err(error) if error.kind == Kind::NotFound => {}
                written => written?,
            }
            crash_point("marker-after-replace");
        }
        bail!("the files of {} change faster than they can be counted", self.location)
    }

    fn count(&self, names: &[String], contents: &ManifestContents) -> MarkerCounts {
        let mut counts = MarkerCounts::default();
        for name in names {
            let path = format!("{}/{name}", self.partition);
            match contents.file(&path) {
                _ if contents.is_replaced(&path) => {}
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

    /// Replaces a file atomically, so that a reader finds the whole of the old file or of the new file.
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
        // On HDFS a read fails if the file is replaced meanwhile, since its block is deleted. So the read is tried
        // twice.
        match read().or_else(|error| if error.kind == Kind::NotFound { Err(error) } else { read() }) {
            Err(error) if error.kind == Kind::NotFound => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}
