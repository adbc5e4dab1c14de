//! The end-to-end tests, which run the real `weir` binary against real files, HDFS, Kafka and Flume.
//!
//! Each module is a topic, and `support` holds the helpers. `docs/testing.md` explains how to run and write a test.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

/// Makes two tests of each function that takes a `Store`: `NAME::locally` and `NAME::on_hdfs`.
macro_rules! on_each_store {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use crate::support::store::Store;

            #[test]
            fn locally() {
                super::$name(Store::Local);
            }

            #[test]
            #[ignore = "needs Java"]
            fn on_hdfs() {
                super::$name(Store::hdfs());
            }
        }
    )+};
}

mod agent;
mod avro;
mod commands;
mod comparison;
mod completeness;
mod delivery;
mod faults;
mod file_channel;
mod guests;
mod hdfs;
mod hive;
mod kafka;
mod languages;
mod listeners;
mod manual;
mod monitoring;
mod parquet;
mod releases;
mod rewrites;
mod routing;
mod sinks;
mod soak;
mod spooldir;
mod state;
mod support;
mod swaps;
mod tables;
mod tailing;
mod watching;
