//! The list of benchmark cases. Each case defines its own targets.

mod commits;
mod growth;
mod guests;
mod http;
mod jobs;
mod memory;
mod parquet;
mod redo;
mod swaps;

use crate::bench::Bench;
use crate::report::Section;

pub struct Case {
    pub name: &'static str,
    pub title: &'static str,
    pub is_default: bool,
    pub run: fn(&Bench, &mut Section),
}

const fn case(name: &'static str, title: &'static str, run: fn(&Bench, &mut Section)) -> Case {
    Case { name, title, is_default: true, run }
}

/// The cases in running order. Those that need no server come first, so that they have the machine to themselves.
pub const CASES: &[Case] = &[
    case("tail-local", "Tail to a local folder", jobs::tail_to_local),
    case("parquet", "Tail to Parquet, beside DuckDB", parquet::beside_duckdb),
    case("http", "Batching HTTP clients", http::http),
    case("guests", "What a guest adds to each event", guests::boundary),
    case("workers", "Two workers against one", guests::workers),
    case("start", "A warm start", guests::warm_start),
    case("swaps", "A swap under full load", swaps::swaps),
    case("tail-hdfs", "Tail to HDFS", jobs::tail_to_hdfs),
    case("kafka-hdfs", "Kafka to HDFS", jobs::kafka_to_hdfs),
    case("kafka-gzip", "Kafka, file channel, HDFS with gzip", jobs::kafka_to_gzip),
    case("redo", "A redo, beside the job that it repeats", redo::redo),
    case("memory", "Peak memory, with a backlog and a stalled sink", memory::memory),
    case("parquet-memory", "Peak memory with Parquet", parquet::memory),
    case("growth", "Ten times the events, logs, days or Kafka partitions", growth::growth),
    case("backfill", "A backfill of more days than there are open files", growth::backfill),
    Case { is_default: false, ..case("commits", "What a commit costs, in three minutes", commits::commits) },
];
