//! Sums up what each partition holds, from a listing and the manifest. No data file is read.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde::Serialize;
use weir_core::event::Guest;

use super::Partition;
use crate::manifest::{FileEntry, ManifestContents};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// `events` and `late` count only the published files that have manifest entries.
    pub events: u64,
    pub late: u64,
    /// `files` and `bytes` count all the published files.
    pub files: u64,
    pub bytes: u64,
    pub unknown_files: u64,
    pub files_in_use: u64,
}

/// The part of a partition that has passed through one module.
#[derive(Default, Serialize)]
pub struct Touched {
    /// For a file that has been repartitioned, this count is an upper bound.
    pub events: u64,
    pub files: Vec<String>,
}

impl Summary {
    pub fn of(partition: &Partition, contents: &ManifestContents) -> Self {
        let mut summary = Self { files_in_use: partition.in_use.len() as u64, ..Self::default() };
        for file in &partition.published {
            let entry = contents.file(&file.path);
            let (events, late) = entry.map_or((0, 0), |entry| (entry.events, entry.late));
            let unknown_files = entry.is_none().into();
            summary.add(&Self { events, late, files: 1, bytes: file.length, unknown_files, files_in_use: 0 });
        }
        summary
    }

    pub fn add(&mut self, other: &Self) {
        self.events = self.events.saturating_add(other.events);
        self.late = self.late.saturating_add(other.late);
        self.files += other.files;
        self.bytes += other.bytes;
        self.unknown_files += other.unknown_files;
        self.files_in_use += other.files_in_use;
    }
}

impl Touched {
    /// `None` if no file of the partition has passed through the module.
    pub fn of(partition: &Partition, contents: &ManifestContents, digest: &str) -> Option<Self> {
        let mut touched = Self::default();
        for entry in partition.published.iter().filter_map(|file| contents.file(&file.path)) {
            if entry.guests().any(|guest| guest.digest == digest) {
                touched.events = touched.events.saturating_add(events_through(entry, digest));
                touched.files.push(entry.path.clone());
            }
        }
        (!touched.files.is_empty()).then_some(touched)
    }
}

fn events_through(entry: &FileEntry, digest: &str) -> u64 {
    let has_it = |guests: &[Guest]| guests.iter().any(|guest| guest.digest == digest);
    if entry.rewrite.as_ref().is_some_and(|rewrite| has_it(&rewrite.through)) {
        return entry.events;
    }
    let lineage_runs = entry.lineage_runs.iter().filter(|run| {
        [&run.lineage.guests, &run.lineage.also_passed, &run.lineage.unsure].into_iter().any(|it| has_it(it))
    });
    lineage_runs.map(|run| run.events).fold(0, u64::saturating_add).min(entry.events)
}

/// The one digest in the manifest that starts with the typed text.
pub fn whole_digest(contents: &ManifestContents, typed: &str) -> Result<String> {
    let dropping_guests = contents.dropped().flat_map(|dropped| &dropped.lineage.guests);
    let versions = contents.versions();
    let dropping_guests = dropping_guests.chain(versions.iter().flat_map(|summary| &summary.version.guests));
    let guests = contents.files().flat_map(FileEntry::guests).chain(dropping_guests).filter(|it| !it.digest.is_empty());
    let known: BTreeSet<_> = guests.map(|guest| (guest.digest.as_str(), guest.name.as_str())).collect();
    let lower_case = typed.trim().to_ascii_lowercase();
    let start = lower_case.trim_start_matches("sha256:");
    let fitting: BTreeSet<_> = known.iter().map(|(digest, _)| *digest).filter(|it| it.starts_with(start)).collect();
    let list: String = known.iter().map(|(digest, name)| format!("\n    {digest:.12}  {name}")).collect();
    match Vec::from_iter(fitting)[..] {
        [digest] if !start.is_empty() => Ok(digest.to_owned()),
        _ if known.is_empty() => bail!("the table's accounts name no module\n  help: leave out --guest"),
        [] => bail!("no module in the table's accounts has the digest {typed:?}\n  help: they name these{list}"),
        _ => bail!("{typed:?} is too short to tell the modules apart\n  help: the accounts name these{list}"),
    }
}
