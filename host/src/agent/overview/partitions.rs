//! A bar chart of a sink's events by table partition.

use serde::Serialize;
use weir_core::metrics::FileMetrics;

use super::{Pace, Rates};

const MOST_BARS: usize = 12;

#[derive(Serialize)]
pub struct Chart {
    pub sink: String,
    /// The bars, in order of partition name.
    pub bars: Vec<Bar>,
    /// The total events of the partitions that have no bar.
    pub others: Option<String>,
}

#[derive(Serialize)]
pub struct Bar {
    pub name: String,
    pub events: Pace,
    /// The length relative to the longest bar, from 0 to 1.
    pub length: f64,
}

impl Chart {
    /// Returns `None` for a sink that has no partitions, or has not written yet.
    pub(super) fn of(sink: &str, files: &FileMetrics, rates: &mut Rates) -> Option<Self> {
        let mut shown: Vec<_> =
            files.partitions.iter().map(|it| (it, rates.pace(&["partition", sink, &it.name], it.events))).collect();
        // Growing partitions come first, so that last week's largest do not hide what is being written now.
        shown.sort_by_key(|(partition, pace)| std::cmp::Reverse((pace.is_moving(), partition.events)));
        let hidden: u64 = shown.drain(MOST_BARS.min(shown.len())..).map(|(partition, _)| partition.events).sum();
        shown.sort_by_key(|(partition, _)| &partition.name);
        let longest = shown.iter().filter(|(it, _)| !it.name.is_empty()).map(|(it, _)| it.events).max()?.max(1);
        let bars = shown.into_iter().map(|(partition, events)| Bar {
            name: if partition.name.is_empty() { "/".to_owned() } else { partition.name.clone() },
            events,
            length: (partition.events as f64 / longest as f64).min(1.0),
        });
        // Partitions move in and out of this sum, so it has no rate.
        let others = Some(files.other_events + hidden).filter(|&events| events > 0);
        let others = others.map(|events| indicatif::HumanCount(events).to_string());
        Some(Self { sink: sink.to_owned(), bars: bars.collect(), others })
    }
}
