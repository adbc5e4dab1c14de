//! The generations that a source knows, and the subset of them that is active.
//!
//! An inactive generation has nothing to read, and its record in the ledger is current. Reads and checkpoints visit
//! only the active generations, so thousands of idle logs do not slow them down.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::Duration;

use super::clock::{self, Time};
use super::generation::Generation;

/// After a log changes, it stays active for this long, and is polled often.
const ACTIVE_FOR: Duration = Duration::from_secs(10);

/// The generations by number. A number is never used twice, so it can identify a generation in the ledger.
#[derive(Default)]
pub struct Files {
    all: BTreeMap<u64, Box<Generation>>,
    active: BTreeSet<u64>,
    /// The numbers of the generations that have been forgotten since the last checkpoint.
    pub forgotten: Vec<u64>,
    pub next_number: u64,
}

impl Files {
    pub fn new(generations: impl Iterator<Item = (u64, Generation)>, next_number: u64) -> Self {
        Self { all: generations.map(|(number, it)| (number, Box::new(it))).collect(), next_number, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn get(&self, number: u64) -> Option<&Generation> {
        self.all.get(&number).map(|generation| &**generation)
    }

    /// Also marks the generation as active, because the caller may change it.
    pub fn get_mut(&mut self, number: u64) -> Option<&mut Generation> {
        let generation = self.all.get_mut(&number)?;
        self.active.insert(number);
        Some(generation)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, &Generation)> {
        self.all.iter().map(|(&number, generation)| (number, &**generation))
    }

    /// The generations whose number is `first` or higher.
    pub fn iter_from(&self, first: u64) -> impl Iterator<Item = (u64, &Generation)> {
        self.all.range(first..).map(|(&number, generation)| (number, &**generation))
    }

    /// Marks no generation as active, so call [`Self::find_active`] afterwards.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u64, &mut Generation)> {
        self.all.iter_mut().map(|(&number, generation)| (number, &mut **generation))
    }

    pub fn active(&self) -> impl Iterator<Item = (u64, &Generation)> {
        self.active.iter().filter_map(|&number| Some((number, self.get(number)?)))
    }

    pub fn add(&mut self, generation: Generation) -> u64 {
        self.all.insert(self.next_number, Box::new(generation));
        self.active.insert(self.next_number);
        self.next_number += 1;
        self.next_number - 1
    }

    pub fn forget(&mut self, number: u64) {
        self.forgotten.extend(self.all.remove(&number).map(|_| number));
        self.active.remove(&number);
    }

    /// Works out anew which generations are active.
    pub fn find_active(&mut self) {
        let is_active = |it: &Generation| {
            // Until the file has been seen to change, `changed` holds the time when the file was found.
            let is_in_use = it.changed > it.began && clock::since(it.changed) < ACTIVE_FOR;
            it.unread() > 0 || it.record.is_held || is_in_use || !it.is_committed() || it.has_changed()
        };
        self.active = self.iter().filter(|(_, generation)| is_active(generation)).map(|(number, _)| number).collect();
    }

    /// Sets the successor of each rotated generation: the log's next generation that has any text, or else its current
    /// generation. A lost generation counts as a successor, so that no line is joined across the loss.
    pub fn link_generations(&mut self) {
        let is_there = |(_, it): &(u64, &Generation)| it.is_followed() && (!it.is_absent() || it.lost() > 0);
        let rotated = self.iter().filter(is_there).filter(|(_, it)| !it.is_current);
        let mut logs: HashMap<&Path, Vec<_>> = rotated.map(|(_, it)| (&*it.record.name, Vec::new())).collect();
        for (number, generation) in self.iter().filter(is_there) {
            logs.entry(&generation.record.name).and_modify(|log| log.push((age(number, generation), generation)));
        }
        let mut successors = HashMap::new();
        for mut log in logs.into_values() {
            log.sort_unstable_by_key(|(age, _)| *age);
            let mut next = None;
            for ((.., number), generation) in log.into_iter().rev() {
                successors.extend(next.map(|next| (number, next)));
                next = if generation.is_current || generation.record.head.offset > 0 { Some(number) } else { next };
            }
        }
        self.iter_mut().for_each(|(number, generation)| generation.successor = successors.get(&number).copied());
    }
}

/// A key that sorts the generations of a log, oldest first.
fn age(number: u64, generation: &Generation) -> (bool, Time, u64) {
    (generation.is_current, generation.record.since.max(generation.record.first_written), number)
}
