//! Checks a table against the lines that were its input.

use std::collections::HashMap;
use std::thread;

use crate::input::Lines;
use crate::support::lines::number_of;
use crate::support::records;
use crate::support::store::Store;
use crate::support::table::{Table, partition_of};

/// A table's files, in the order of their names.
pub struct Output(Vec<File>);

struct File {
    name: String,
    bytes: usize,
    numbers: Vec<u64>,
}

/// Checks that the table holds exactly these lines, each once, unchanged and in the right partition. Then deletes a
/// table on HDFS, to free the disk.
pub fn check(table: &Table, lines: Lines) -> Output {
    let output = Output::read(table, lines);
    let mut counts = vec![0_u32; lines.count as usize];
    output.0.iter().flat_map(|file| &file.numbers).for_each(|&number| counts[number as usize] += 1);
    let lost = counts.iter().filter(|&&count| count == 0).count();
    let repeated = counts.iter().filter(|&&count| count > 1).count();
    assert!(lost + repeated == 0, "of {} lines, {lost} are lost and {repeated} repeated", lines.count);
    table.assert_nothing_is_left_over();
    // A local table is deleted with its job.
    if let Store::Hdfs(hdfs) = table.store {
        hdfs.call("DELETE", &table.root, "DELETE&recursive=true");
    }
    output
}

impl Output {
    fn read(table: &Table, lines: Lines) -> Self {
        let (names, threads) = (table.published(), thread::available_parallelism().unwrap().get());
        let read_share = |first| {
            Vec::from_iter(names.iter().skip(first).step_by(threads).map(|name| File::read(table, name, lines)))
        };
        let mut files: Vec<_> = thread::scope(|scope| {
            let readers: Vec<_> = (0..threads).map(|first| scope.spawn(move || read_share(first))).collect();
            let shares = readers
                .into_iter()
                .map(|reader| reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            shares.flatten().collect()
        });
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Self(files)
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|file| file.bytes).sum()
    }

    pub fn most_files_in_a_partition(&self) -> usize {
        let mut counts = HashMap::<_, usize>::new();
        self.0.iter().for_each(|file| *counts.entry(partition_of(&file.name)).or_default() += 1);
        counts.into_values().max().unwrap_or(0)
    }

    /// Fails unless each partition has its lines in the order of the log.
    pub fn assert_in_order(&self) {
        for files in self.0.chunk_by(|a, b| partition_of(&a.name) == partition_of(&b.name)) {
            let numbers = files.iter().flat_map(|file| &file.numbers);
            assert!(numbers.is_sorted(), "{} is out of order", partition_of(&files[0].name));
        }
    }
}

impl File {
    fn read(table: &Table, name: &str, lines: Lines) -> Self {
        let bytes = table.bytes(name);
        let bodies = records::bodies(&bytes).unwrap_or_else(|| panic!("{name} is torn or malformed"));
        let number = |body: &Vec<u8>| {
            let number = number_of(body).filter(|&number| number < lines.count);
            let number = number.unwrap_or_else(|| panic!("{name} holds a stray line: {}", body.escape_ascii()));
            let (expected, partition) = lines.get(number);
            assert!(*body == expected, "{name} holds a changed line: {}", body.escape_ascii());
            assert!(partition == partition_of(name), "line {number} is in {name}, not in {partition}");
            number
        };
        Self { name: name.to_owned(), bytes: bytes.len(), numbers: bodies.iter().map(number).collect() }
    }
}
