//! The versions of the chains that have written a table, by their numbers.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde::Serialize;
use weir_core::event::{Epoch, Guest, Lineage};
use weir_storage::manifest::{EpochRecord, ManifestContents, Stretch, VersionSummary};
use weir_storage::store::Location;

use super::Epochs;
use crate::connector::source::{Missing, Rereader};
use crate::topology::FlowPlan;

const NO_RECORDS: &str = "Weir 0.1.0 and Flume did not record what each version read and wrote, so their data cannot be \
                          redone. `weir repartition` and `weir rewrite` can still mend it";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    pub number: usize,
    pub source: String,
    pub guests: Vec<Guest>,
    /// Whether the source's chain is this version now.
    pub is_current: bool,
    /// When the version first and last read an event, in milliseconds since the epoch.
    pub first: i64,
    pub last: i64,
    pub read: u64,
    pub written: u64,
    pub dropped: u64,
    pub rejected: u64,
    /// Of the events that it has read: those that have been redone, and those that the source can no longer give.
    pub redone: u64,
    pub gone: u64,
    /// When the source will delete the first of the others, if it has a limit.
    pub held_until: Option<i64>,
    /// Why the source has not been asked.
    pub not_asked: Option<String>,
    pub stretches: Vec<ReadStretch>,
}

/// Consecutive offsets of one stream that a version has read.
#[derive(Serialize)]
pub struct ReadStretch {
    pub stream: String,
    pub start: u64,
    /// The offset after the last.
    pub end: u64,
    pub events: u64,
}

/// Asks the sources of `flows` how long they will hold what each version has read.
pub fn versions(contents: &ManifestContents, flows: &[FlowPlan], root: &Location) -> Vec<Version> {
    let sources = flows.iter().flat_map(|flow| flow.sources.iter().map(move |source| (flow, source)));
    let sources = sources.filter(|(flow, source)| flow.tables_of(source).contains_key(root));
    let mut sources = Vec::from_iter(sources.map(|(flow, source)| {
        let rereader = source.plan.rereader().ok_or_else(|| "this kind of source cannot be read again".to_owned());
        (flow.version_of(source), rereader)
    }));
    let version = |(number, VersionSummary { version, first, last, counts }): (usize, VersionSummary)| {
        let records =
            Vec::from_iter(records_of(contents, &version).filter(|it| !contents.is_repeated(it.0)).map(|it| it.1));
        let redone = records.iter().filter(|record| record.redone.is_some()).map(|record| record.counts().read).sum();
        let mut shown = Version {
            number,
            source: version.source.clone(),
            guests: version.guests.clone(),
            is_current: sources.iter().any(|(current, _)| *current == *version),
            first,
            last,
            read: counts.read,
            written: counts.written,
            dropped: counts.dropped,
            rejected: counts.rejected,
            redone,
            gone: counts.read - records.iter().map(|record| record.counts().read).sum::<u64>().min(counts.read),
            held_until: None,
            not_asked: None,
            stretches: joined(&records),
        };
        shown.not_asked = match sources.iter_mut().find(|(current, _)| current.source == version.source) {
            None => Some("the configuration has no such source".to_owned()),
            Some((_, rereader)) => {
                // A source that has failed once is not waited for again.
                if let Some(error) = rereader.as_mut().ok().and_then(|it| ask(&mut **it, &records, &mut shown).err()) {
                    *rereader = Err(format!("{error:#}"));
                }
                rereader.as_ref().err().cloned()
            }
        };
        shown
    };
    (1..).zip(contents.versions()).map(version).collect()
}

fn ask(rereader: &mut dyn Rereader, records: &[&EpochRecord], version: &mut Version) -> Result<()> {
    for record in records.iter().filter(|record| record.redone.is_none()) {
        match record.stretches().map(|stretch| rereader.held_until(stretch)).collect::<Result<Vec<_>>>() {
            Ok(times) => version.held_until = times.into_iter().chain([version.held_until]).flatten().min(),
            Err(error) if error.is::<Missing>() => version.gone += record.counts().read,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn joined(records: &[&EpochRecord]) -> Vec<ReadStretch> {
    let mut stretches = Vec::from_iter(records.iter().flat_map(|record| record.stretches()));
    stretches.sort_by_key(|stretch| &stretch.stream);
    let join = |parts: &[&Stretch]| ReadStretch {
        stream: parts[0].stream.clone(),
        start: parts[0].start,
        end: parts[parts.len() - 1].end,
        events: parts.iter().map(|part| part.events).sum(),
    };
    stretches.chunk_by(|one, next| one.stream == next.stream && one.end == next.start).map(join).collect()
}

fn records_of<'a>(
    contents: &'a ManifestContents,
    version: &Arc<Lineage>,
) -> impl Iterator<Item = (Epoch, &'a EpochRecord)> {
    let epochs = contents.epochs().iter().map(|(epoch, record)| (*epoch, record));
    epochs.filter(|(_, record)| record.reader().is_some_and(|reader| reader.version == *version))
}

/// The epochs of the versions with these numbers, except those that have been redone.
pub fn epochs_of<'a>(contents: &'a ManifestContents, numbers: &[usize]) -> Result<Epochs<'a>> {
    let (versions, mut epochs) = (contents.versions(), Epochs::new());
    let has_old_files = contents.live_files().any(|file| file.epochs().next().is_none());
    for &number in numbers {
        match number.checked_sub(1).and_then(|index| versions.get(index)) {
            Some(summary) => {
                epochs.extend(records_of(contents, &summary.version).filter(|(_, it)| it.redone.is_none()))
            }
            None if has_old_files => bail!("the table has no records of a version {number}\n  help: {NO_RECORDS}"),
            None => bail!("the table has no version {number}\n  help: `weir versions` lists them"),
        }
    }
    Ok(epochs)
}
