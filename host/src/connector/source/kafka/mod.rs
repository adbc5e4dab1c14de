//! The Kafka source, which is also the reading half of a Kafka channel.
//!
//! Kafka's consumer group only shares out the work. The ledger decides who may deliver a partition, and from which
//! offset. Offsets are also committed to Kafka after each checkpoint, for lag monitors and for a return to Flume. A
//! flow that writes no files shares no ledger. Kafka's offsets are then the only positions, and events may repeat.
//! `docs/internals/kafka-protocol.md` explains the protocol.
//!
//! Each file uses only the files of its own step and of later steps:
//!
//! 1. `keys` reads the configuration, and `plan` implements `SourcePlan`.
//! 2. `consumer` implements `Source`. It runs a `monitor` of the cluster, and one `session` at a time.
//! 3. `session` claims and releases partitions. It checks their positions with `reconcile`, reads with `fetcher`,
//!    answers the group through `member`, and commits to Kafka with `committer`.
//! 4. `cluster` queries the brokers, and `positions` and `commit_metadata` define what is stored.
//!
//! `config` and `partition` hold the types that every step uses. `reread` and `backfill` read given offsets through
//! `ranges`, outside the group.

mod backfill;
mod background;
mod cluster;
mod commit_metadata;
mod committer;
mod config;
mod consumer;
mod deleted;
mod drain_target;
mod end_offsets;
mod epochs;
mod fetcher;
mod history;
mod initial_offsets;
mod keys;
mod member;
mod monitor;
mod partition;
mod plan;
mod positions;
mod ranges;
mod reconcile;
mod records;
mod reread;
mod session;
mod stretch;
mod timers;
mod topic_ids;

pub use self::backfill::{Backfill, Bound};
pub use self::cluster::Cluster;
pub use self::commit_metadata::{Commit, Commits, LedgerRef};
pub use self::config::Kafka;
pub use self::end_offsets::EndOffsets;
pub use self::keys::{configure, configure_channel_source};
pub use self::partition::{Offsets, Partition};
pub use self::positions::Position;
