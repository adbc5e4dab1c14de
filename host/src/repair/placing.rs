//! Runs a file's records through the guests, to find the partition in which each record belongs.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, bail};
use weir_core::event::{Batch, Column, Packed, TIMESTAMP};
use weir_core::sequencer::SequenceNumber;
use weir_parquet::fill::{Mapping, Restorer};
use weir_storage::format::read::{Kind, Records};
use weir_storage::format::{FileSchema, Format};
use weir_storage::store::folder_of;
use weir_storage::table::TableSink;
use weir_storage::table::layout::{Folders, PathValues};
use weir_wasm::chain::{Chain, ChainRun, Passed};

use super::unwrapping;

#[derive(Default)]
pub struct Placed {
    /// The records of each partition, in their order. The file's own partition may be among them.
    pub partitions: BTreeMap<String, Vec<u32>>,
    /// How many records stay only because they lack a header or a time that the path needs.
    pub unplaced: u64,
}

pub struct Placer<'a> {
    guests: ChainRun<'a>,
    next_sequence_number: AtomicU64,
    folders: &'a Folders,
    format: Format,
    /// For a Parquet table: how its rows were made, and the paths by which the guests name fields.
    rows: Option<(Mapping, Vec<String>)>,
    /// The header and the value by which `event-time` says that an event has no time.
    fallback: Option<(String, String)>,
}

impl<'a> Placer<'a> {
    pub fn new(chain: &'a Chain, folders: &'a Folders, sink: &TableSink) -> Self {
        let settings = chain.describe().into_iter().flat_map(|guest| guest.settings);
        let paths = settings.filter(|(key, _)| key.ends_with("field")).map(|(_, paths)| paths);
        let rows = sink.typed.as_ref().map(|typed| (typed.mapping(), paths.collect()));
        let fallback = chain.event_time().map(|guest| (guest.header, guest.fallback));
        Self {
            guests: chain.start(),
            next_sequence_number: AtomicU64::new(0),
            folders,
            format: sink.format,
            rows,
            fallback,
        }
    }

    /// `before` is how many records of the file came before these.
    pub fn place(
        &self,
        path: &str,
        values: &PathValues,
        kind: &Kind,
        records: &Records,
        before: u64,
    ) -> Result<Placed> {
        let own = folder_of(path);
        let mut batch = match (&kind.schema, &self.rows) {
            (Some(FileSchema::Parquet(spec)), Some((mapping, paths))) => {
                unwrapping::events_of_rows(&records.values, Restorer::new(&spec.schema, mapping, paths))?
            }
            _ => unwrapping::events(&records.values, kind, self.format),
        };
        let path_folder = self.restore_headers(&mut batch, values, &records.keys);
        let bodies = batch.bodies().clone();
        let sequence_number = SequenceNumber(self.next_sequence_number.fetch_add(1, Ordering::Relaxed));
        let passed = self.guests.pass_from(0, sequence_number, batch).inspect_err(|_| self.guests.cancel())?;
        if let Some((record, outcome)) = first_violation(&passed, &bodies) {
            bail!(
                "event {} of {path} {outcome}\n  help: name only interceptors that set headers and keep every event. \
                 A second -f file can change their keys for this command",
                before + record + 1
            );
        }
        let mut placed = Placed::default();
        for batch in &passed.batches {
            // A row may lack the field that dated its event, so a row that gives no time stays where it is.
            let fallback = self.fallback.as_ref().filter(|_| kind.format == Format::Parquet);
            let fallback = fallback.and_then(|(header, value)| Some((batch.header(header)?, value.as_bytes())));
            let is_undated =
                |event: u32| fallback.is_some_and(|(column, value)| column.get(event as usize) == Some(value));
            for (folder, events) in self.folders.sort(batch) {
                let partition = folder.map(|folder| merged(own, path_folder.as_deref(), &folder));
                let partition =
                    partition.filter(|partition| partition == own || !events.iter().copied().any(is_undated));
                placed.unplaced += if partition.is_none() { events.len() as u64 } else { 0 };
                let records = events.iter().map(|&event| batch.origins()[event as usize].offset as u32);
                placed.partitions.entry(partition.unwrap_or_else(|| own.to_owned())).or_default().extend(records);
            }
        }
        placed.partitions.values_mut().for_each(|records| records.sort_unstable());
        Ok(placed)
    }

    /// Sets the headers that the file's path gives, and returns the folder to which those values alone lead. A record's
    /// stored time is kept if it leads to that folder too.
    fn restore_headers(&self, batch: &mut Batch, values: &PathValues, keys: &[i64]) -> Option<String> {
        let mut bare = super::output::numbered([b""].into_iter().collect());
        for (name, value) in &values.headers {
            batch.set_header(Column::constant(name, value, batch.len()));
            bare.header_mut(name).set(0, value);
        }
        if !keys.is_empty() && values.headers.iter().all(|(name, _)| name != TIMESTAMP) {
            let (column, mut digits) = (batch.header_mut(TIMESTAMP), itoa::Buffer::new());
            keys.iter().enumerate().for_each(|(event, key)| column.set(event, digits.format(*key)));
        }
        let time = values.time.map(|time| time.to_string());
        time.iter().for_each(|time| bare.header_mut(TIMESTAMP).set(0, time));
        let path_folder = self.folders.sort(&bare).pop().and_then(|(folder, _)| folder);
        if let Some(time) = time {
            let misplaced =
                self.folders.sort(batch).into_iter().filter(|(folder, _)| folder.is_none() || *folder != path_folder);
            let column = batch.header_mut(TIMESTAMP);
            misplaced.flat_map(|(_, events)| events).for_each(|event| column.set(event as usize, &time));
        }
        path_folder
    }
}

/// Keeps each level of the old folder that the guests have not changed, such as a level that names another agent's
/// host.
fn merged(own: &str, path_folder: Option<&str>, new: &str) -> String {
    let levels = |folder| str::split(folder, '/');
    match path_folder {
        Some(path_folder) if path_folder == new => own.to_owned(),
        Some(path_folder) if [path_folder, new].iter().all(|other| levels(other).count() == levels(own).count()) => {
            let each = levels(own).zip(levels(path_folder)).zip(levels(new));
            Vec::from_iter(each.map(|((own, path_folder), new)| if path_folder == new { own } else { new })).join("/")
        }
        _ => new.to_owned(),
    }
}

/// The first event that did not come out exactly once and unchanged: its index in the batch, and what became of it.
fn first_violation(passed: &Passed, bodies: &Packed) -> Option<(u64, String)> {
    if let Some(letter) = passed.dead_letters.first() {
        return Some((letter.offset, format!("was rejected by {}: {}", letter.refused_by, letter.reason)));
    }
    let (mut copies, mut changed) = (vec![0_u32; bodies.len()], None);
    for (origin, body) in passed.batches.iter().flat_map(|batch| batch.origins().iter().zip(batch.bodies().iter())) {
        copies[origin.offset as usize] += 1;
        changed = changed.or((body != bodies.get(origin.offset as usize)).then_some(origin.offset));
    }
    let (record, outcome) = match copies.iter().position(|&copies| copies != 1) {
        Some(record) => (record as u64, if copies[record] == 0 { "dropped" } else { "split" }),
        None => (changed?, "changed"),
    };
    Some((record, format!("was {outcome} by a guest")))
}
