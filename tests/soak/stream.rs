//! Writes numbered lines, and checks each published file. Checked files are deleted, so that the disk never fills.

use std::collections::BTreeSet;
use std::fs;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::support::job::Job;
use crate::support::lines::{line, number_of, numbered};
use crate::support::log::{Log, Rotation};
use crate::support::table::{Table, partition_of};

const PAUSE: Duration = Duration::from_millis(100);
/// The lines of one write to each of the two logs, which makes 1,000 lines a second in all.
const LINES_PER_WRITE: u64 = 50;

pub struct Stream {
    /// The lock keeps writes out of a rotation, so even copytruncate destroys no line.
    writer: Arc<Mutex<Writer>>,
    table: Table,
    /// Every line with a lower number has been published.
    complete: u64,
    /// The numbers above `complete` that have been published.
    ahead: BTreeSet<u64>,
}

struct Writer {
    logs: [(Log, Rotation); 2],
    written: u64,
    is_stopped: bool,
}

impl Stream {
    pub fn start(job: &Job) -> Self {
        let logs = [(job.log("a.log"), Rotation::Rename), (job.log("b.log"), Rotation::CopyTruncate)];
        let writer = Arc::new(Mutex::new(Writer { logs, written: 0, is_stopped: false }));
        writer.lock().unwrap().write();
        let mut stream = Self { writer: writer.clone(), table: job.table.clone(), complete: 0, ahead: BTreeSet::new() };
        thread::spawn(move || {
            while writer.lock().unwrap().write() {
                thread::sleep(PAUSE);
            }
        });
        // The agent skips a log that is rotated before the agent has seen it.
        crate::support::wait::wait_until("the first lines", || stream.consume() >= 2 * LINES_PER_WRITE);
        stream
    }

    /// Rotates both logs, and returns the number of lines written before the rotation.
    pub fn rotate(&self) -> u64 {
        let writer = self.writer.lock().unwrap();
        writer.logs.iter().for_each(|(log, rotation)| log.rotate(*rotation));
        writer.written
    }

    pub fn remove_rotated_logs(&self) {
        self.writer.lock().unwrap().logs.iter().for_each(|(log, _)| fs::remove_file(log.generation(1)).unwrap());
    }

    /// Stops writing, and returns the number of lines written.
    pub fn stop(&self) -> u64 {
        let mut writer = self.writer.lock().unwrap();
        writer.is_stopped = true;
        writer.written
    }

    /// Checks and deletes the published files, and returns the number of the first line that is still missing. Fails on
    /// a repeated, changed or misplaced line.
    pub fn consume(&mut self) -> u64 {
        for file in self.table.published() {
            for body in self.table.bodies(&file) {
                let number = number_of(&body).unwrap_or_else(|| panic!("{file} holds a stray line"));
                let expected = line(number);
                assert!(body == expected.body, "line {number} is changed in {file}");
                assert!(partition_of(&file) == expected.partition, "line {number} is misplaced in {file}");
                assert!(number >= self.complete && self.ahead.insert(number), "line {number} is repeated in {file}");
            }
            fs::remove_file(self.table.path(&file)).unwrap();
        }
        while self.ahead.remove(&self.complete) {
            self.complete += 1;
        }
        self.complete
    }
}

impl Writer {
    /// Appends to each log. Returns false once the stream has been stopped.
    fn write(&mut self) -> bool {
        for (log, _) in self.logs.iter().filter(|_| !self.is_stopped) {
            log.append(numbered(self.written..self.written + LINES_PER_WRITE));
            self.written += LINES_PER_WRITE;
        }
        !self.is_stopped
    }
}
