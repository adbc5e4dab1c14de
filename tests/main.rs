//! The real binary against real files, HDFS, Kafka and Flume. `docs/testing.md` is the guide.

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

mod accounts;
mod avro;
mod avro_files;
mod bad_events;
mod codecs;
mod commands;
mod comparison;
mod completeness;
mod configuration;
mod crashes;
mod dead_letters;
mod event_time;
mod examples;
mod exec;
mod faults;
mod file_channel;
mod file_roll;
mod flume;
mod flume_interceptors;
mod formats;
mod guest_commands;
mod hdfs_faults;
mod hdfs_users;
mod http_sink;
mod kafka;
mod languages;
mod lifecycle;
mod listeners;
mod logs;
mod manual;
mod monitoring;
mod multiline;
mod outages;
mod permissions;
mod porting;
mod positions;
mod reference_job;
mod rewrites;
mod rolling;
mod rotation;
mod routing;
mod sdk;
mod service;
mod shells;
mod sinks;
mod soak;
mod spooldir;
mod standard_guests;
mod start_scripts;
mod state;
mod support;
mod swaps;
mod tables;
mod tailing;
mod tarball;
mod upgrade;
mod watching;
