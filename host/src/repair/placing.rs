//! The transformation of `weir repartition`: guests set headers, and each record goes to the partition that those give.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use weir_core::event::{Batch, Column, Guest, Packed, TIMESTAMP};
use weir_core::sequencer::SequenceNumber;
use weir_storage::format::Format;
use weir_storage::store::folder_of;
use weir_storage::table::layout::{Folders, PathValues};
use weir_wasm::chain::{Chain, ChainRun, Passed};

use super::Rewriter;
use super::pass::{Effects, Input, Transform, Transformed};
use super::restoring::Restoring;

pub struct Placer<'a> {
    rewriter: &'a Rewriter<'a>,
    chain: &'a Chain,
    folders: &'a Folders,
    restoring: Restoring,
    /// The header and the value by which `event-time` says that an event has no time.
    fallback: Option<(String, String)>,
}

impl Transform for Placer<'_> {
    fn command(&self) -> &'static str {
        "repartition"
    }

    fn chain(&self) -> &Chain {
        self.chain
    }

    fn placers(&self) -> Vec<Guest> {
        self.chain.guests().iter().map(|guest| guest.salted(self.rewriter.table.root.path())).collect()
    }

    fn apply(&self, guests: &ChainRun, number: SequenceNumber, input: Input) -> Result<Transformed> {
        let (Input { path, kind, piece }, table) = (input, self.rewriter.table);
        let (own, mut batch) = (folder_of(path), self.restoring.events(kind, &piece.records.values)?);
        let path_folder = self.restore_headers(&mut batch, &table.values_of(path), &piece.records.keys);
        let bodies = batch.bodies().clone();
        let passed = guests.pass_chosen(&|_, _| true, number, batch)?;
        if let Some((record, outcome)) = first_violation(&passed, &bodies) {
            bail!(
                "event {} of {path} {outcome}\n  help: name only interceptors that set headers and keep every event. \
                 A second -f file can change their keys for this command. `weir rewrite` can change or drop events",
                piece.before + record + 1
            );
        }
        let (mut placed, mut effects) =
            (BTreeMap::<_, Vec<_>>::new(), Effects { events: bodies.len() as u64, ..Effects::default() });
        for batch in &passed.batches {
            // A row may lack the field that dated its event, so a row that gives no time stays where it is.
            let fallback = self.fallback.as_ref().filter(|_| kind.format == Format::Parquet);
            let fallback = fallback.and_then(|(header, value)| Some((batch.header(header)?, value.as_bytes())));
            let is_undated =
                |event: u32| fallback.is_some_and(|(column, value)| column.get(event as usize) == Some(value));
            for (folder, events) in self.folders.sort(batch) {
                let partition = folder.map(|folder| merged(own, path_folder.as_deref(), &folder));
                let may_move = |to: &String| !events.iter().copied().any(is_undated) && !table.has_expired(to);
                let partition = partition.filter(|partition| partition == own || may_move(partition));
                effects.unplaced += if partition.is_none() { events.len() as u64 } else { 0 };
                let records = events.iter().map(|&event| batch.origins()[event as usize].offset as u32);
                placed.entry(partition.unwrap_or_else(|| own.to_owned())).or_default().extend(records);
            }
        }
        for (partition, records) in placed.iter().filter(|(partition, _)| *partition != own) {
            effects.moves.insert((own.to_owned(), partition.clone()), records.len() as u64);
            effects.moved += records.len() as u64;
        }
        placed.values_mut().for_each(|records| records.sort_unstable());
        Ok((
            placed.into_iter().map(|(partition, records)| (partition, piece.records.select(&records))).collect(),
            effects,
        ))
    }
}

impl<'a> Placer<'a> {
    pub fn new(rewriter: &'a Rewriter<'a>, chain: &'a Chain, folders: &'a Folders) -> Self {
        let fallback = chain.event_time().map(|guest| (guest.header, guest.fallback));
        Self { rewriter, chain, folders, restoring: Restoring::new(chain, rewriter.sink), fallback }
    }

    /// Sets the headers that the file's path gives, and returns the folder to which those values alone lead. A record's
    /// stored time is kept if it leads to that folder too.
    fn restore_headers(&self, batch: &mut Batch, values: &PathValues, keys: &[i64]) -> Option<String> {
        let mut bare = Batch::numbered([b""].into_iter().collect());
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
