//! What a source needs so that `weir redo` can read again what an epoch has read.

use anyhow::Result;
use serde::Serialize;
use weir_core::event::{Batch, DeadLetter};
use weir_storage::manifest::{Stretch, Unit};

/// Takes one batch, and the input that the source itself refuses.
pub type Take<'a> = &'a mut dyn FnMut(Batch, Vec<DeadLetter>) -> Result<()>;

/// Reads a source's input at recorded offsets. It takes no lock, joins no group, and moves no position.
pub trait Rereader {
    /// Until when the source will hold the stretch, in milliseconds since the epoch, if the source has a limit. Fails
    /// with [`Missing`] if it can tell, without reading the stretch, that any of it is gone.
    fn held_until(&mut self, stretch: &Stretch) -> Result<Option<i64>>;

    /// Reads the stretches as they were first read. Fails with [`Missing`] if any of them is gone or has changed, which
    /// may show only after some of its events.
    fn read(&mut self, stretches: &[&Stretch], take: Take) -> Result<()>;
}

/// Offsets that a source no longer holds.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{} {start} to {} of {stream}: {cause}", if *unit == Unit::Byte { "bytes" } else { "offsets" }, end.saturating_sub(1))]
pub struct Missing {
    pub stream: String,
    pub unit: Unit,
    pub start: u64,
    /// The offset after the last.
    pub end: u64,
    pub cause: String,
}

impl Missing {
    pub fn all_of(Stretch { stream, unit, start, end, .. }: &Stretch, cause: impl Into<String>) -> Self {
        Self { stream: stream.clone(), unit: *unit, start: *start, end: *end, cause: cause.into() }
    }
}
