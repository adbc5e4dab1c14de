//! The connectors: every source, channel and sink that a configuration can name.
//!
//! - [`source`] reads events, from positions that a flow can rewind to. Its opening comment says how to add a source.
//! - [`sink`] writes events, to files or over the network. Its opening comment says how to add a sink.
//! - [`channel`] reads the channels' keys. A durable channel is a sink joined to a source.
//! - [`protocol`] holds the network code that several connectors share: Kafka's client, Avro RPC, TCP and TLS.
//! - [`component`] finds a connector by its `type` key, in the `TYPES` table of `source`, `channel` or `sink`.
//!
//! A connector has two stages. Its `configure` function reads its keys and returns a *plan*, which has opened nothing,
//! so `weir check` can examine the plan safely. A flow then calls `SourcePlan::open` or `SinkPlan::start`, and gets
//! a running source or sink.
//!
//! Connectors know nothing of flows. `topology` joins the plans into flows, and `flow` runs them and takes their
//! checkpoints. No connector commits to the ledger: each only tells the flow what to record.

pub mod channel;
pub mod component;
pub mod java_regex;
pub mod protocol;
pub mod sink;
pub mod source;
mod unsupported;
