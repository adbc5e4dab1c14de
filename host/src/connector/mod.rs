//! Sources, channels and sinks. Each kind lists its types in one table, `TYPES`.

pub mod channel;
pub mod component;
pub mod java_regex;
pub mod protocol;
pub mod sink;
pub mod source;
mod unsupported;
