//! A simulated agent around the real source, with a ledger and a table in memory.

use std::time::Duration;

use weir_core::config::Section;
use weir_storage::ledger::{Partitions, Update};
use weir_storage::manifest::Coverage;

use super::host::Line;
use super::pass;
use crate::connector::source::taildir::clock::{self, Time};
use crate::connector::source::taildir::keys::{self, Taildir};
use crate::connector::source::taildir::tail::Tail;
use crate::connector::source::{Purpose, Reading, Source, Start};

pub struct Agent {
    plan: Taildir,
    source: Option<Tail>,
    ledger: Partitions,
    coverage: Coverage,
    uncommitted: (Vec<String>, Vec<String>),
    pub delivered: Vec<String>,
    /// The bodies of the dead letters.
    pub refused: Vec<String>,
    /// The times at which the agent had certainly seen and committed every line in the folder.
    looked: Vec<Time>,
}

impl Agent {
    pub fn new(keys: &str) -> Self {
        let plan = keys::read(&mut Section::of_text("a1.sources.r1", keys)).unwrap();
        let (ledger, coverage, uncommitted, delivered, refused, looked) = Default::default();
        Self { plan, source: None, ledger, coverage, uncommitted, delivered, refused, looked }
    }

    pub fn is_up(&self) -> bool {
        self.source.is_some()
    }

    pub fn start(&mut self) -> &'static str {
        if self.is_up() {
            return "";
        }
        // A process that another test forks inherits the lock for a moment.
        self.source = (0..1000).find_map(|_| {
            Tail::open(self.plan.clone(), Purpose::Follow)
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(5)))
                .ok()
        });
        self.rewind();
        "the agent starts"
    }

    pub fn stop(&mut self, is_clean: bool) -> &'static str {
        if is_clean {
            self.source.iter_mut().for_each(|source| _ = source.wind_down());
            self.checkpoint(u8::MAX);
        }
        self.source = None;
        if is_clean { "the agent stops" } else { "the agent is killed" }
    }

    fn rewind(&mut self) {
        self.uncommitted = Default::default();
        self.source.as_mut().unwrap().rewind(&Start { recorded: &self.ledger, ledger_ref: None }).unwrap();
        self.checkpoint(u8::MAX);
    }

    pub fn read(&mut self, most: usize) -> usize {
        let Some(source) = &mut self.source else { return 0 };
        for count in 0..most {
            match source.read().unwrap() {
                Reading::Events(batch, letters) => {
                    self.uncommitted.0.extend(batch.bodies().iter().map(|it| String::from_utf8_lossy(it).into_owned()));
                    self.uncommitted.1.extend(
                        letters.into_iter().map(|letter| String::from_utf8_lossy(&letter.event.body).into_owned()),
                    );
                }
                Reading::Idle(Duration::ZERO) => {}
                _ => return count,
            }
        }
        most
    }

    /// With an `outcome` of 0 the checkpoint fails. With 1 it is committed, and seems to fail. With any other it
    /// succeeds.
    pub fn checkpoint(&mut self, outcome: u8) -> &'static str {
        let Some(source) = &mut self.source else { return "" };
        let (updates, reads) = (source.progress(), source.take_reads());
        if outcome > 0 {
            for (name, update) in updates {
                match update {
                    Update::Advance(position) => {
                        let partition = serde_json::json!({"owner": null, "position": position});
                        self.ledger.insert(name, serde_json::from_value(partition).unwrap());
                    }
                    Update::Attach(attachment) => self.ledger.get_mut(&name).unwrap().attachment = Some(attachment),
                    _ => {}
                }
            }
            self.coverage = self.coverage.after(&reads, "ledger", "r1").unwrap_or_else(|| self.coverage.clone());
            self.delivered.append(&mut self.uncommitted.0);
            self.refused.append(&mut self.uncommitted.1);
        }
        match outcome {
            0 | 1 => self.rewind(),
            _ => source.committed(&self.ledger).unwrap(),
        }
        ["a checkpoint fails", "a checkpoint lands unseen", "a checkpoint"][usize::from(outcome.min(2))]
    }

    pub fn run_for(&mut self, seconds: u32, is_folder_there: bool) {
        for _ in 0..4 {
            pass(Duration::from_millis(250) * seconds);
            assert!(self.read(10_000) < 10_000, "the source never rests");
            self.checkpoint(u8::MAX);
        }
        self.looked.extend((self.is_up() && is_folder_there).then(clock::wall));
    }

    /// Whether the agent knew of this line before it was destroyed.
    pub fn has_recorded_after(&self, line: &Line) -> bool {
        self.looked.iter().any(|time| line.in_sight.contains(time))
    }

    pub fn gaps(&self) -> Vec<String> {
        let none = Coverage::default();
        self.coverage.gaps_since(&none).filter(|(gap, _)| !gap.is_filled()).map(|(gap, _)| gap.to_string()).collect()
    }

    pub fn has_gap(&self) -> bool {
        !self.gaps().is_empty()
    }
}
