//! Says for each row of a file which epoch read it, and which guests it has passed.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_core::event::{Epoch, Lineage};

use super::{FileEntry, LineageRun};

/// In format 2, an agent began a lineage run at each swap until a file had this many.
const ORDERED_RUNS: usize = 32;

/// Consecutive events of a file: the index of their lineage run, their epoch, and their number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rows(usize, pub Option<Epoch>, u64);

/// Consecutive events of a file, with their lineage run.
pub struct TracedRows {
    pub run: Arc<LineageRun>,
    pub epoch: Option<Epoch>,
    pub events: u64,
}

/// Appends events to a file's lineage, and returns their run. The caller must add their ranges to that run.
pub fn add_rows<'a>(
    (runs, rows): (&'a mut Vec<LineageRun>, &mut Vec<Rows>),
    lineage: &Arc<Lineage>,
    epoch: Option<Epoch>,
    events: u64,
) -> &'a mut LineageRun {
    let place = runs.iter().rposition(|run| run.lineage == *lineage).unwrap_or_else(|| {
        runs.push(LineageRun { lineage: lineage.clone(), ..LineageRun::default() });
        runs.len() - 1
    });
    match rows.last_mut() {
        Some(Rows(run, last, count)) if (*run, *last) == (place, epoch) => *count += events,
        _ => rows.push(Rows(place, epoch, events)),
    }
    runs[place].events += events;
    &mut runs[place]
}

impl FileEntry {
    pub fn epochs(&self) -> impl Iterator<Item = Epoch> {
        self.rows.iter().filter_map(|rows| rows.1)
    }

    /// The file's events, in their order. The counts add up to the file's, whichever format its entry has.
    pub fn traced_rows(&self) -> Vec<TracedRows> {
        let runs = Vec::from_iter(self.lineage_runs.iter().cloned().map(Arc::new));
        let traced = |&Rows(run, epoch, events): &Rows| Some(TracedRows { run: runs.get(run)?.clone(), epoch, events });
        let is_whole =
            |all: &Vec<TracedRows>| all.iter().map(|it| u128::from(it.events)).sum::<u128>() == self.events.into();
        let in_order = || {
            let of_one_reader = runs.windows(2).all(|pair| pair[0].lineage.source == pair[1].lineage.source)
                && runs.iter().all(|run| !run.lineage.is_replay);
            let is_ordered = runs.len() == 1 || (self.rewrite.is_none() && of_one_reader && runs.len() < ORDERED_RUNS);
            is_ordered.then(|| {
                runs.iter().map(|run| TracedRows { run: run.clone(), epoch: None, events: run.events }).collect()
            })
        };
        let known = self.rows.iter().map(traced).collect::<Option<_>>().filter(is_whole).or_else(in_order);
        known.filter(is_whole).unwrap_or_else(|| vec![self.untraced()])
    }

    /// All the file's events as one run, for a file that does not say which of its events have which lineage.
    pub fn untraced(&self) -> TracedRows {
        let lineages = || self.lineage_runs.iter().map(|run| &*run.lineage);
        let counted = self.lineage_runs.iter().map(|run| run.events).fold(0, u64::saturating_add);
        let all = BTreeSet::from_iter(lineages().flat_map(|it| it.passed().chain(&it.unsure)).cloned());
        let is_common = |guest: &_| counted >= self.events && lineages().all(|it| it.passed().any(|it| it == guest));
        let (guests, unsure) = all.into_iter().partition(is_common);
        let lineage = Arc::new(Lineage { guests, unsure, ..Lineage::default() });
        let mut run = LineageRun { lineage, events: self.events, ranges: Vec::new() };
        self.lineage_runs.iter().for_each(|other| run.cover_all(&other.ranges));
        TracedRows { run: run.into(), epoch: None, events: self.events }
    }
}
