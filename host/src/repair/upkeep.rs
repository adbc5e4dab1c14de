//! What an agent does for a table by itself: it finishes the exchanges of dead commands, compacts complete partitions,
//! and deletes those that are past `hdfs.retention`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use weir_core::text::numbers::count;
use weir_storage::manifest::{ManifestContents, now};
use weir_storage::table::Table;
use weir_storage::table::partition::Folder;

use super::redo::Letters;
use super::{Compacted, Compaction, Expiry, Rewriter};

const EXPIRE_EVERY: Duration = Duration::from_secs(600);

/// What an agent remembers of one table between its looks.
#[derive(Default)]
pub struct Upkeep {
    /// The rewrite that was unfinished at the last look.
    unfinished: Option<String>,
    last_expiry: Option<(Instant, Duration)>,
    contents: ManifestContents,
    /// The partitions whose files have changed since they were last compacted.
    changed: BTreeSet<String>,
}

impl Upkeep {
    /// Finishes an exchange that has lasted since the last call. That does no harm if its command is still running.
    pub fn finish_exchange(&mut self, rewriter: &Rewriter, unfinished: Option<String>) -> Result<()> {
        if std::mem::replace(&mut self.unfinished, unfinished).is_some_and(|last| self.unfinished == Some(last)) {
            rewriter.recover()?;
            rewriter.table.run_notifications()?;
        }
        Ok(())
    }

    pub fn expire(&mut self, rewriter: &Rewriter, letters: &dyn Fn() -> Result<Vec<Letters>>) -> Result<()> {
        let partitioning = rewriter.sink.partitioning.as_ref();
        let Some((retention, horizon)) = partitioning.and_then(|it| it.retention.zip(it.horizon())) else {
            return Ok(());
        };
        // A short retention is followed more closely, and a changed one at once.
        let pause = EXPIRE_EVERY.min(retention / 10);
        if self.last_expiry.is_some_and(|(last, of)| of == retention && last.elapsed() < pause) {
            return Ok(());
        }
        let expired = Expiry { rewriter, letters, horizon, applies: true }.run()?.partitions;
        self.last_expiry = Some((Instant::now(), retention));
        if let Some(last) = expired.last() {
            let (sink, partitions) = (&rewriter.sink.name, count(expired.len() as u64, "partition"));
            tracing::info!("{sink}: hdfs.retention has deleted {partitions}, up to {:?}", last.partition);
        }
        Ok(())
    }

    pub fn compact(&mut self, rewriter: &Rewriter) -> Result<()> {
        let (table, partitioning) = (rewriter.table, rewriter.sink.partitioning.as_ref());
        let Some(partitioning) = partitioning.filter(|it| it.completeness.is_some_and(|it| it.compacts)) else {
            return Ok(());
        };
        let Self { contents, changed, .. } = self;
        table.manifest().refresh(contents, |partition| _ = changed.insert(partition.to_owned()))?;
        let mut small_files = BTreeMap::<_, u64>::new();
        for file in
            contents.live_files().filter(|file| file.length < rewriter.size / 2 && changed.contains(file.partition()))
        {
            *small_files.entry(file.partition().to_owned()).or_default() += 1;
        }
        changed
            .retain(|it| small_files.get(it) > Some(&1) && partitioning.period(it).is_some() && !table.has_expired(it));
        let is_due = |it: &&String| partitioning.deadline(it).is_some_and(|it| it <= now());
        for partition in Vec::from_iter(changed.iter().filter(is_due).cloned()) {
            let Some(marker) = Folder::new(&table.stores, partitioning, &partition).marker()? else { continue };
            let files = table.partition(&partition)?.published;
            // Late files are merged once the marker counts them, and another agent may be merging them already.
            if marker.counts.files + marker.counts.unknown_files != files.len() as u64
                || rewriter.is_another_at_work()?
            {
                continue;
            }
            table.manifest().refresh(contents, |other| _ = changed.insert(other.to_owned()))?;
            let mut report = Compacted::default();
            Compaction { mixes_prefixes: false, applies: true }.run(rewriter, &files, contents, &mut report)?;
            changed.remove(&partition);
            for merged in report.partitions {
                let (sink, files) = (&rewriter.sink.name, count(merged.old_files, "file"));
                tracing::info!("{sink}: merged {files} of {partition:?} into {}", merged.new_files);
            }
            table.run_notifications()?;
        }
        Ok(())
    }
}

impl<'a> Rewriter<'a> {
    /// An agent keeps no originals, since nobody would think of deleting them.
    pub fn of_agent(table: &'a Table, exchanging: &Arc<Mutex<()>>) -> Self {
        Self { deletes_originals: true, exchanging: exchanging.clone(), ..Self::new(table, &table.sinks[0]) }
    }
}
