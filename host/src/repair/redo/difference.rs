//! Compares the rows that a redo would write with those that it would replace, in bounded memory.
//!
//! A row does not say which offset it was made of, so a row that changes counts as one removed and one added.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use anyhow::Result;
use foldhash::HashMap;
use foldhash::quality::FixedState;
use serde::Serialize;
use weir_core::event::Packed;
use weir_storage::format::read::{Kind, Records};
use weir_storage::format::{Format, Serializer};
use weir_wasm::chain::Chain;

use crate::repair::Rewriter;
use crate::repair::pass::{Effects, Example};
use crate::repair::restoring::Restoring;
use crate::repair::spill::Spill;

/// The rows' hashes are divided among temporary files, each of which is then sorted in memory.
const ROWS_IN_A_FILE: u64 = 1 << 20;
const MOST_FILES: u64 = 512;
/// Examples come from the rows with the lowest hashes. Equal rows are then either all in the sample, or none is.
const SAMPLED: usize = 1000;
const SAMPLED_BYTES: usize = 64 << 10;

#[derive(Default, Serialize)]
pub struct Difference {
    pub same: u64,
    /// The rows that only change their partition.
    pub moved: u64,
    pub added: u64,
    pub removed: u64,
    pub partitions: Vec<PartitionDifference>,
    pub examples: Vec<Example>,
}

/// How many of the rows a partition has before the redo, and after it.
#[derive(Serialize)]
pub struct PartitionDifference {
    pub partition: String,
    pub before: u64,
    pub after: u64,
}

pub struct Comparison {
    files: Vec<Spill>,
    partitions: Vec<PartitionDifference>,
    numbers: HashMap<String, usize>,
    sample: BTreeMap<u64, (Kind, Vec<u8>)>,
}

impl Comparison {
    pub fn new(rows: u64) -> Result<Self> {
        let files =
            (0..rows.div_ceil(ROWS_IN_A_FILE).clamp(1, MOST_FILES)).map(|_| Spill::new()).collect::<Result<_, _>>()?;
        Ok(Self { files, partitions: Vec::new(), numbers: HashMap::default(), sample: BTreeMap::new() })
    }

    pub fn add_old(&mut self, partition: &str, kind: &Kind, records: &Records) -> Result<()> {
        self.add(partition, kind, records.values.iter(), false)
    }

    /// Text is compared line by line, as it is read from a file.
    pub fn add_new(&mut self, partition: &str, kind: &Kind, records: &Records) -> Result<()> {
        let is_text = matches!(kind.format, Format::Stream { serializer: Serializer::Text(_), .. });
        let rows = records.values.iter().flat_map(|record| record.split(move |&byte| is_text && byte == b'\n'));
        self.add(partition, kind, rows, true)
    }

    fn add<'a>(
        &mut self,
        partition: &str,
        kind: &Kind,
        rows: impl Iterator<Item = &'a [u8]>,
        is_new: bool,
    ) -> Result<()> {
        let number = *self.numbers.entry(partition.to_owned()).or_insert_with(|| {
            self.partitions.push(PartitionDifference { partition: partition.to_owned(), before: 0, after: 0 });
            self.partitions.len() - 1
        });
        for row in rows {
            let (hash, PartitionDifference { before, after, .. }) =
                (FixedState::default().hash_one(row), &mut self.partitions[number]);
            *(if is_new { after } else { before }) += 1;
            let file = (hash % self.files.len() as u64) as usize;
            self.files[file].put([hash, number as u64 * 2 + u64::from(is_new)])?;
            let is_low =
                self.sample.len() < SAMPLED || self.sample.last_key_value().is_some_and(|(last, _)| hash < *last);
            if is_low
                && row.len() <= SAMPLED_BYTES
                && self.sample.insert(hash, (kind.clone(), row.to_vec())).is_none()
                && self.sample.len() > SAMPLED
            {
                self.sample.pop_last();
            }
        }
        Ok(())
    }

    pub fn finish(mut self, rewriter: &Rewriter) -> Result<Difference> {
        let (mut difference, mut examples) = (Difference::default(), Effects::default());
        let restoring = Restoring::new(&Chain::empty(), rewriter.sink);
        for file in self.files {
            let (mut file, mut rows) = (file.read()?, Vec::new());
            while file.has_more()? {
                rows.push((file.number()?, file.number()?));
            }
            rows.sort_unstable();
            for equal in rows.chunk_by(|one, next| one.0 == next.0) {
                // The partitions that lose and that gain such a row, each as often as it does.
                let (mut losing, mut gaining) = ((0, None), (0, None));
                for of_partition in equal.chunk_by(|one, next| one.1 / 2 == next.1 / 2) {
                    let new = of_partition.iter().filter(|row| row.1 % 2 == 1).count() as u64;
                    let (old, partition) =
                        (of_partition.len() as u64 - new, &self.partitions[of_partition[0].1 as usize / 2].partition);
                    difference.same += old.min(new);
                    let side = if old > new { &mut losing } else { &mut gaining };
                    *side = (side.0 + old.abs_diff(new), side.1.or((old != new).then_some(partition)));
                }
                let moved = losing.0.min(gaining.0);
                difference.moved += moved;
                difference.removed += losing.0 - moved;
                difference.added += gaining.0 - moved;
                let (kind, partition, outcome) = match (losing.1, gaining.1) {
                    (Some(from), Some(to)) => ("moved", from, Some(to.as_bytes())),
                    (Some(from), None) => ("removed", from, None),
                    (None, Some(to)) => ("added", to, None),
                    (None, None) => continue,
                };
                if let Some((of_file, row)) = self.sample.get(&equal[0].0).filter(|_| examples.wants_example(kind)) {
                    let event = restoring.events(of_file, &Packed::from_iter([row]))?;
                    examples.examples.push(Example::new(kind, partition, event.bodies().get(0), outcome));
                }
            }
        }
        self.partitions.sort_by(|one, other| one.partition.cmp(&other.partition));
        Ok(Difference { partitions: self.partitions, examples: examples.examples, ..difference })
    }
}
