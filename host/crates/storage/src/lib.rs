//! All that Weir keeps on HDFS or on local disk. This crate knows nothing of sources, sinks or guests.
//!
//! Each module builds on those before it:
//!
//! - [`store`] is one interface over the file systems, and [`format`](mod@format) encodes and reads data files.
//! - [`hive`] is a client for the Hive metastore.
//! - [`manifest`] records what each file of a table holds.
//! - [`ledger`] commits checkpoints, and fences writers.
//! - [`publish`] moves the files that the ledger has committed to their final names.
//! - [`table`], [`dead_letters`] and [`channel_log`] are the three kinds of output that those files make up.

pub mod channel_log;
pub mod dead_letters;
pub mod envelope;
pub mod format;
pub mod hive;
pub mod ledger;
pub mod manifest;
pub mod publish;
pub mod store;
pub mod table;
