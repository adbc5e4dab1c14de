//! Selectors, optional channels, sink groups and the metrics that show them.

mod groups;
mod metrics;
mod selectors;

use crate::support::job::Job;
use crate::support::store::Store;
use crate::support::table::Table;

/// Adds a sink like `k1` on this channel, with a table of its own.
fn add_sink(job: &mut Job, sink: &str, channel: &str, store: Store) -> Table {
    let table = Table { store, root: format!("{}-{sink}", job.table.root) };
    let scheme = if matches!(store, Store::Local) { "file://" } else { "" };
    job.config.copy("sinks.k1", &format!("sinks.{sink}")).set(&format!("sinks.{sink}.channel"), channel);
    job.config.set(&format!("sinks.{sink}.hdfs.path"), format!("{scheme}{}", table.path("dt=%{eventDate}")));
    table
}

/// The reference job with a second channel, `c2`, and its sink.
fn two_branches() -> (Job, Table) {
    let mut job = Job::reference(Store::Local);
    job.config.set("channels", "c1 c2").set("channels.c2.type", "memory").source("channels", "c1 c2");
    job.config.set("sinks", "k1 k2");
    let second = add_sink(&mut job, "k2", "c2", Store::Local);
    (job, second)
}

/// The sorted numbers of the published lines.
fn numbers(table: &Table) -> Vec<u64> {
    let bodies = table.published().into_iter().flat_map(|file| table.bodies(&file));
    let mut numbers: Vec<_> = bodies.map(|body| crate::support::lines::number_of(&body).unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

#[track_caller]
fn assert_exactly_once_between(tables: [&Table; 2], expected: std::ops::Range<u64>) {
    let mut all = tables.map(numbers).concat();
    all.sort_unstable();
    assert!(all.iter().copied().eq(expected.clone()), "{} events for {expected:?}", all.len());
    tables.iter().for_each(|table| table.assert_nothing_is_left_over());
    tables.iter().for_each(|table| drop(table.assert_matches_manifest()));
}
