//! `weir verify --adopt`: takes the files that another program has written into the manifest.

use anyhow::{Context, Result};
use weir_storage::manifest::{Entry, FileEntry, Retired, now};
use weir_storage::store::in_parallel;
use weir_storage::table::{File, QueuedCall, Selection};

use super::Rewriter;

impl Rewriter<'_> {
    /// Gives each file that has no entry one with its true counts, and retires the files that are `missing`. Returns the
    /// new entries.
    pub fn adopt(&self, selection: &Selection, missing: &[&str]) -> Result<Vec<FileEntry>> {
        let (files, contents) = self.files(selection, true)?;
        let unknown = Vec::from_iter(files.iter().filter(|file| contents.file(&file.path).is_none()));
        self.show_progress("counting", unknown.iter().map(|file| file.length).sum());
        let entry = |File { path, length }: &File| {
            let help = "move it out of the partition, or write it in the sink's format";
            let found = self.measure(path, *length)?.with_context(|| format!("cannot count {path} (help: {help})"))?;
            // The other program has probably made the file out of the missing ones, so it has passed their guests.
            let replaced = missing
                .iter()
                .filter_map(|it| contents.file(it))
                .filter(|it| it.partition() == weir_storage::store::folder_of(path));
            let mut lineage_runs = Vec::from_iter(replaced.flat_map(|it| it.lineage_runs.clone()));
            let events = lineage_runs.iter().map(|run| run.events).fold(0, u64::saturating_add);
            let mut run = FileEntry { events, lineage_runs: std::mem::take(&mut lineage_runs), ..FileEntry::default() }
                .untraced()
                .run;
            std::sync::Arc::make_mut(&mut run).events = found.events;
            Ok(FileEntry {
                path: found.path,
                added_at: now(),
                events: found.events,
                length: found.length,
                checksum: found.checksum,
                lineage_runs: vec![std::sync::Arc::unwrap_or_clone(run)],
                ..FileEntry::default()
            })
        };
        let adopted = in_parallel(unknown, entry).into_iter().collect::<Result<Vec<_>>>()?;
        let retired = missing.iter().map(|path| Retired { path: (*path).to_owned(), at: now(), is_replaced: false });
        let entries = Vec::from_iter(adopted.iter().cloned().map(Entry::File).chain(retired.map(Entry::Retired)));
        if !entries.is_empty() {
            self.table.manifest().add(entries)?;
        }
        // All the chosen partitions are revised, since an earlier run may have been killed here.
        let partitions = self.table.partitions(selection)?;
        self.table.revise_markers(partitions.iter().map(|partition| partition.path.as_str()))?;
        let call = |partition: weir_storage::table::Partition| QueuedCall { partition: partition.path, is_new: false };
        self.table.queue_notifications(partitions.into_iter().map(call).collect())?;
        Ok(adopted)
    }
}
