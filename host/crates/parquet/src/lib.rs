//! Turns events into typed rows, and rows into Parquet files. This crate knows nothing of stores, tables or sinks.
//!
//! Each module builds on those before it:
//!
//! - [`schema`] has Hive's types, the column list that declares them, and the changes that readers can bear.
//! - [`row`] is the compact form in which a row waits for its file.
//! - [`fill`] makes a row of an event, or says why the event does not fit.
//! - [`infer`] finds a schema that fits sample events.
//! - [`file`](mod@file) writes rows as Parquet, and reads them back.
//!
//! Only filling can refuse anything. A row that has been filled can always be written, and is read back unchanged.

pub mod file;
pub mod fill;
pub mod infer;
pub mod row;
pub mod schema;
#[cfg(test)]
mod tests;
