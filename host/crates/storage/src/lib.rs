//! All that Weir keeps on HDFS or on local disk: stores, file formats, the ledger, tables and dead letters.
//!
//! This crate knows nothing of sources, sinks or guests.

pub mod channel_log;
pub mod dead_letters;
pub mod envelope;
pub mod format;
pub mod ledger;
pub mod manifest;
pub mod publish;
pub mod store;
pub mod table;
