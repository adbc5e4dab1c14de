//! Deals records out to a rewrite's new files. Each open file holds a frame in memory, so the records of further files
//! wait in temporary files.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use weir_core::event::Guest;
use weir_core::os::machine::cores;
use weir_storage::format::read::{Kind, Records};
use weir_storage::manifest::FileEntry;
use weir_storage::store::{Permissions, folder_of, in_parallel_on};

use super::draft::Draft;
use super::name::NamePattern;
use super::original::Original;
use super::output::{Output, Trace, Written};
use super::spill::Spill;

const OPEN_FILES: usize = 128;

/// What the records of one new file have in common. `kind` is an index.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Target<'a> {
    partition: String,
    pattern: NamePattern,
    kind: usize,
    restriction: Option<&'a Permissions>,
}

pub struct Outputs<'a> {
    draft: &'a Draft<'a>,
    kinds: Vec<Kind>,
    targets: Vec<Target<'a>>,
    numbers: HashMap<Target<'a>, usize>,
    /// By the numbers of their targets.
    open: BTreeMap<usize, Output<'a>>,
    written: Vec<Written<'a>>,
    /// The records of each further [`OPEN_FILES`] targets, with indices into `spilled_traces`.
    spills: Vec<Spill>,
    spilled_traces: Vec<Trace<'a>>,
    /// The original that is being read, and what remains of its count of late events.
    late: (&'a str, u64),
}

impl<'a> Outputs<'a> {
    pub fn new(draft: &'a Draft<'a>) -> Self {
        let (kinds, targets, numbers, open, written, spills, spilled_traces, late) = Default::default();
        Self { draft, kinds, targets, numbers, open, written, spills, spilled_traces, late }
    }

    /// Adds records of an original, each of which is one event, to a file like that original.
    pub fn add_like(
        &mut self,
        original: &'a Original<'a>,
        partition: &str,
        records: Records,
        trace: &Trace<'a>,
    ) -> Result<()> {
        if self.late.0 != original.file.path {
            self.late = (&original.file.path, original.entry.map_or(0, |entry| entry.late));
        }
        // Nothing says which of the original's events were late, so the count goes with the events that stay.
        let late = if partition == folder_of(self.late.0) { self.late.1.min(records.values.len() as u64) } else { 0 };
        self.late.1 -= late;
        self.add((partition, &original.pattern, &original.kind), records, trace, late)
    }

    pub fn add(
        &mut self,
        (partition, pattern, kind): (&str, &NamePattern, &Kind),
        records: Records,
        trace: &Trace<'a>,
        late: u64,
    ) -> Result<()> {
        if records.values.is_empty() {
            return Ok(());
        }
        let kind = self.kinds.iter().position(|known| known == kind).unwrap_or_else(|| {
            self.kinds.push(kind.clone());
            self.kinds.len() - 1
        });
        let restriction = trace.original.and_then(|original| original.restriction.as_ref());
        let target = Target { partition: partition.to_owned(), pattern: pattern.clone(), kind, restriction };
        let number = *self.numbers.entry(target).or_insert_with_key(|target| {
            self.targets.push(target.clone());
            self.targets.len() - 1
        });
        let Some(spill) = (number / OPEN_FILES).checked_sub(1) else { return self.write(number, records, trace, late) };
        if spill == self.spills.len() {
            self.spills.push(Spill::new()?);
        }
        if self
            .spilled_traces
            .last()
            .is_none_or(|last| !Arc::ptr_eq(&last.run, &trace.run) || last.epoch != trace.epoch)
        {
            self.spilled_traces.push(trace.clone());
        }
        self.spills[spill].put([number as u64, self.spilled_traces.len() as u64 - 1, late])?;
        Ok(self.spills[spill].put_records(&records)?)
    }

    /// `through` are the guests that have chosen the records' partitions.
    pub fn finish(mut self, through: &[Guest]) -> Result<Vec<FileEntry>> {
        self.close_all()?;
        for spill in std::mem::take(&mut self.spills) {
            let mut spill = spill.read()?;
            while spill.has_more()? {
                let (number, trace) = (spill.number()? as usize, self.spilled_traces[spill.number()? as usize].clone());
                let late = spill.number()?;
                self.write(number, spill.records()?, &trace, late)?;
            }
            self.close_all()?;
        }
        let draft = self.draft;
        draft.rewriter.show_progress("finishing the new files", self.written.len() as u64);
        let finish = |file: Written| file.finish(draft, through).inspect(|_| draft.rewriter.progress.inc(1));
        in_parallel_on(cores(), self.written, finish).into_iter().collect()
    }

    fn write(&mut self, number: usize, records: Records, trace: &Trace<'a>, late: u64) -> Result<()> {
        let Target { partition, pattern, kind, .. } = &self.targets[number];
        let mut output = match self.open.remove(&number) {
            Some(output) => output,
            None => Output::create(self.draft, partition, pattern, &self.kinds[*kind])?,
        };
        output.count(trace, records.values.len() as u64, late);
        output.append(self.draft, records)?;
        if output.exceeds(self.draft.rewriter.size, 1)? {
            self.written.push(output.close()?);
        } else {
            self.open.insert(number, output);
        }
        Ok(())
    }

    fn close_all(&mut self) -> Result<()> {
        let closed = in_parallel_on(cores() * 2, std::mem::take(&mut self.open).into_values(), Output::close);
        closed.into_iter().try_for_each(|file| file.map(|file| self.written.push(file)))
    }
}
