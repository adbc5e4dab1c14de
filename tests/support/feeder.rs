//! Appends numbered lines to logs and rotates the logs at random, while a test waits.
//!
//! A write often ends in the middle of a line. A log is never written during its rotation, so even copytruncate
//! destroys no line, and any lost line is the agent's fault.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use super::lines::numbered;
use super::log::{Log, Rotation};
use super::seeded;
use super::wait::deadline;

const PAUSE: Duration = Duration::from_millis(20);

pub struct Feeder {
    pub random: fastrand::Rng,
    /// Each log, how it is rotated, and the bytes that its last write left unwritten.
    logs: Vec<(Log, Rotation, Vec<u8>)>,
    next: u64,
    rotations: usize,
}

impl Feeder {
    pub fn new(logs: impl IntoIterator<Item = (Log, Rotation)>) -> Self {
        let logs = logs.into_iter().map(|(log, rotation)| (log, rotation, Vec::new())).collect();
        let mut feeder = Self { random: seeded(), logs, next: 0, rotations: 0 };
        feeder.step();
        feeder
    }

    /// Keeps writing until the condition holds. `what` names the condition in the failure message.
    #[track_caller]
    pub fn feed_until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        let start = Instant::now();
        while !holds() {
            assert!(start.elapsed() < deadline(), "waited {:?} for {what}", deadline());
            self.step();
            thread::sleep(PAUSE);
        }
    }

    /// Keeps writing for a random time of up to `longest`.
    pub fn feed_a_while(&mut self, longest: Duration) {
        let time = longest.mul_f64(self.random.f64());
        for _ in 0..time.as_millis() / PAUSE.as_millis() {
            self.step();
            thread::sleep(PAUSE);
        }
        thread::sleep(PAUSE.mul_f64(self.random.f64()));
    }

    /// Finishes each log's last line, and returns the numbers of all the lines written so far.
    pub fn pause(&mut self) -> Range<u64> {
        for (log, _, unfinished) in &mut self.logs {
            log.append(std::mem::take(unfinished));
        }
        0..self.next
    }

    pub fn rotations(&self) -> usize {
        self.rotations
    }

    fn step(&mut self) {
        for (log, rotation, unfinished) in &mut self.logs {
            log.append(std::mem::take(unfinished));
            if log.size() > 0 && self.random.u8(..30) == 0 {
                log.rotate(*rotation);
                self.rotations += 1;
            }
            let end = self.next + self.random.u64(1..30);
            let mut text = numbered(self.next..end);
            self.next = end;
            *unfinished = text.split_off(self.random.usize(..=text.len()));
            log.append(text);
        }
    }
}
