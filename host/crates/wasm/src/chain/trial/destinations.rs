//! How a trial learns where a source's events would go, without knowing of channels or sinks.

use anyhow::Result;
use weir_core::event::Batch;

/// For each event of a batch, the partitions that it would go to, or why a sink would refuse it.
pub type Destinations<'a> = &'a dyn Fn(&Batch) -> Vec<Result<Vec<String>, String>>;
