//! `weir verify --adopt`: takes the files that another program has written into the manifest.

use std::sync::Arc;

use anyhow::{Context, Result};
use weir_storage::manifest::{Entry, FileEntry, ManifestContents, Retired, now};
use weir_storage::store::{folder_of, in_parallel, name_of, path_in};
use weir_storage::table::partition::{Folder, Requests};
use weir_storage::table::rewrites::plan::OldFile;
use weir_storage::table::{File, QueuedCall, Selection};

use super::Rewriter;
use super::name::NamePattern;

/// The files that have been entered in the manifest, and the paths of those that they replace.
#[derive(Default)]
pub struct Adopted {
    pub files: Vec<FileEntry>,
    pub replaced: Vec<String>,
    /// The events that the replaced files had.
    pub replaced_events: u64,
}

impl Rewriter<'_> {
    /// Gives each file of another program an entry with its true counts, and retires the files that are `missing`.
    pub fn adopt(&self, selection: &Selection, missing: Vec<String>) -> Result<Adopted> {
        let (files, contents) = self.files(selection, true)?;
        let is_foreign =
            |file: &&File| contents.file(&file.path).is_none_or(|it| it.ledger.is_none() && it.rewrite.is_none());
        let foreign = Vec::from_iter(files.iter().filter(is_foreign).filter(|file| !contents.is_replaced(&file.path)));
        self.show_progress("counting", foreign.iter().map(|file| file.length).sum());
        let count = |File { path, length }: &File| {
            let help = "move it out of the partition, or write it in the sink's format";
            self.measure(path, *length)?.with_context(|| format!("cannot count {path} (help: {help})"))
        };
        let (mut adopted, mut found) = (Adopted { replaced: missing, ..Adopted::default() }, Vec::new());
        for mut file in in_parallel(foreign, count).into_iter().collect::<Result<Vec<_>>>()? {
            match contents.file(&file.path) {
                Some(known) if (known.length, known.checksum) == (file.length, file.checksum) => continue,
                // Hive gives each result the same names, and a path has one entry for good.
                Some(known) => {
                    let digits = format!("{}{:04}", now(), found.len());
                    file.path = path_in(known.partition(), &NamePattern::of(name_of(&known.path)).with(&digits));
                    self.area.store().rename(&self.area.root.join(&known.path), &self.area.root.join(&file.path))?;
                    adopted.replaced.extend((!contents.is_retired(&known.path)).then(|| known.path.clone()));
                }
                None => {}
            }
            found.push(file);
        }
        adopted.files = found.into_iter().map(|file| entry_of(file, &adopted.replaced, &contents)).collect();
        adopted.replaced_events = adopted.replaced.iter().filter_map(|it| contents.file(it)).map(|it| it.events).sum();
        let retired = adopted.replaced.iter().map(|path| Retired { path: path.clone(), at: now(), is_replaced: false });
        let entries = Vec::from_iter(adopted.files.iter().cloned().map(Entry::File).chain(retired.map(Entry::Retired)));
        if !entries.is_empty() {
            self.table.manifest().add(entries)?;
        }
        // All the chosen partitions are marked, since an earlier run may have been killed here.
        self.mark_again(self.table.partitions(selection)?.into_iter().map(|partition| partition.path).collect())?;
        Ok(adopted)
    }

    /// The other program may have deleted a marker, or have left an empty one. Only an agent can give a new one.
    fn mark_again(&self, partitions: Vec<String>) -> Result<()> {
        let (table, mut unmarked) = (self.table, Vec::new());
        table.revise_markers(partitions.iter().map(String::as_str))?;
        if let Some(partitioning) = self.sink.partitioning.as_ref().filter(|it| it.completeness.is_some()) {
            for partition in &partitions {
                let marker = Folder::new(&table.stores, partitioning, partition).marker()?;
                unmarked.extend(marker.is_none().then(|| partition.clone()));
            }
        }
        Requests::of(&table.stores, &table.root).add(unmarked)?;
        table.queue_notifications(
            partitions.into_iter().map(|partition| QueuedCall { partition, is_new: false }).collect(),
        )
    }
}

/// The file was probably made of the files that it replaces, so it counts as having passed their guests.
fn entry_of(
    OldFile { path, events, length, checksum }: OldFile,
    replaced: &[String],
    contents: &ManifestContents,
) -> FileEntry {
    let earlier = replaced.iter().filter(|old| folder_of(old) == folder_of(&path)).filter_map(|old| contents.file(old));
    let lineage_runs = earlier.flat_map(|it| it.lineage_runs.clone()).collect();
    let run = FileEntry { events, lineage_runs, ..FileEntry::default() }.untraced().run;
    let lineage_runs = vec![Arc::unwrap_or_clone(run)];
    FileEntry { path, added_at: now(), events, length, checksum, lineage_runs, ..FileEntry::default() }
}
