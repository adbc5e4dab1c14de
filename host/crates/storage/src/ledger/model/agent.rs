//! An agent that uses the ledger as a flow does, in a random order and with no consumer group to restrain it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use weir_core::event::Batch;

use super::memory::Disk;
use crate::ledger::{Checkpoint, FileNames, Ledger, Registration, Result, StagedFile, Update, Writer};
use crate::manifest::{CommittedCounts, Manifest};
use crate::publish::FilePublisher;
use crate::store::{Access, Location, Stores};

pub const PARTITIONS: [&str; 2] = ["p0", "p1"];
pub const RECORDS: u64 = 30;
const SOURCE: &str = "r1";
const STEPS: usize = 14;

pub fn record(partition: &str, offset: u64) -> String {
    format!("{partition} {offset:03}\n")
}

fn table() -> Location {
    Location::new("", "/table")
}

pub struct Agent {
    disk: Disk,
    ledger: Ledger,
    name: String,
}

/// A writer with its state in memory, all of which is lost at an error or a crash.
struct WriterRun {
    writer: Arc<Writer>,
    publisher: FilePublisher,
    positions: BTreeMap<&'static str, u64>,
    files: BTreeMap<u64, StagedFile>,
    counts: CommittedCounts,
}

impl Agent {
    pub fn new(disk: Disk, number: usize) -> Self {
        let stores = Stores { local: Arc::new(disk.clone()), hdfs: Arc::new(disk.clone()) };
        Self { disk, ledger: Ledger::at(stores, Location::new("", "/home/ledger")), name: number.to_string() }
    }

    pub fn run_randomly(&self) {
        let mut run = None;
        for _ in 0..STEPS {
            if self.disk.is_dead.swap(false, Ordering::Relaxed) {
                run = None;
            }
            run = match run {
                Some(run) => WriterRun::step(run),
                None => self.start(if fastrand::u8(..8) == 0 { Duration::ZERO } else { Duration::MAX }),
            }
            .ok();
        }
    }

    /// Delivers whatever is left, alone and with no faults.
    pub fn finish(&self) -> Result<()> {
        let mut run = self.start(Duration::ZERO)?;
        for partition in PARTITIONS {
            run.claim(partition)?;
            run.read(partition, RECORDS)?;
        }
        run.checkpoint(Vec::new(), true)?;
        run.publisher.recover_abandoned_files()?;
        run.publisher.move_files()?;
        run.publisher.add_totals_to_manifests(&[table()])?;
        run.publisher.retire()
    }

    pub fn manifest(&self) -> Manifest {
        Manifest::of(&self.ledger.stores, &table())
    }

    fn start(&self, peer_timeout: Duration) -> Result<WriterRun> {
        self.ledger.create_if_missing()?;
        let registration = Registration { agent: &self.name, peer_timeout: Some(peer_timeout), roots: &[table()] };
        let writer = Arc::new(Writer::register(&self.ledger, &registration)?);
        writer.open_table(&table())?;
        let publisher = FilePublisher::new(writer.clone(), Arc::default());
        let mut run = WriterRun {
            writer,
            publisher,
            positions: BTreeMap::new(),
            files: BTreeMap::new(),
            counts: CommittedCounts::default(),
        };
        run.claim(PARTITIONS[fastrand::usize(..2)])?;
        Ok(run)
    }
}

impl WriterRun {
    fn step(mut self) -> Result<Self> {
        let partition = PARTITIONS[fastrand::usize(..2)];
        for owned in PARTITIONS {
            self.read(owned, fastrand::u64(..3))?;
        }
        // The publisher's errors are retried later, and do not end a writer.
        match fastrand::u8(..13) {
            0 if !self.positions.contains_key(partition) => self.claim(partition)?,
            1 => {
                self.checkpoint(vec![(partition.to_owned(), Update::Release)], false)?;
                self.positions.remove(partition);
            }
            2..=4 => drop(self.publisher.move_files()),
            5 | 6 => drop(self.publisher.recover_abandoned_files()),
            7 => drop(self.publisher.clean_up()),
            8 => self.publisher.take_grown_manifests().iter().for_each(|manifest| drop(manifest.merge())),
            _ => self.checkpoint(Vec::new(), false)?,
        }
        Ok(self)
    }

    fn claim(&mut self, partition: &'static str) -> Result<()> {
        self.checkpoint(vec![(partition.to_owned(), Update::Claim(Arc::new(0.into())))], false)?;
        let position = self.writer.snapshot().partitions(SOURCE)[partition].position.as_u64();
        self.positions.insert(partition, position.unwrap());
        Ok(())
    }

    fn read(&mut self, partition: &str, most: u64) -> Result<()> {
        let Some(position) = self.positions.get_mut(partition) else { return Ok(()) };
        for offset in *position..RECORDS.min(*position + most) {
            let file = self.files.entry(offset % 2).or_insert_with_key(|bucket| {
                let number = self.writer.next_file_number();
                let published = table().join(&format!("{bucket}/{}-{number}.done", self.writer.id()));
                let names = FileNames { number, published };
                StagedFile::new(&self.writer, &table(), names, Access::Everyone).with_manifest_entry()
            });
            let batch = Batch::from_stream(partition.to_owned(), [""].into_iter().collect(), &[offset]);
            file.count_events(&batch, &[0], false);
            file.write(record(partition, offset).into())?;
            self.counts.counts.read += 1;
            *self.counts.tables.entry(table()).or_default() += 1;
            *position = offset + 1;
        }
        Ok(())
    }

    fn checkpoint(&mut self, changes: Vec<(String, Update)>, close_all: bool) -> Result<()> {
        let mut checkpoint = Checkpoint::default();
        checkpoint.counts = Some(self.counts.clone());
        for (_, file) in self.files.extract_if(.., |_, _| close_all || fastrand::u8(..4) == 0) {
            checkpoint.files.push(file.close()?);
        }
        for file in self.files.values_mut() {
            checkpoint.files.extend(file.sync()?);
        }
        let advances =
            self.positions.iter().map(|(&name, &next)| (name.to_owned(), Update::Advance(Arc::new(next.into()))));
        checkpoint.add_progress(SOURCE, advances.chain(changes).collect());
        self.writer.commit(&checkpoint).map(drop)
    }
}
