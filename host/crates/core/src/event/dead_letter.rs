//! Dead letters: events that a component refused.

use super::{Epoch, Event};

/// An event that a component refused, as the event was when it entered that component.
#[derive(Clone, Debug)]
pub struct DeadLetter {
    /// A source (`r1`), an interceptor (`r1.i1`) or a sink (`k1`).
    pub refused_by: String,
    /// The interceptors that the event had passed before it was refused.
    pub passed: Vec<String>,
    /// The protective interceptors that a purge has applied to the event, and that a replay must skip.
    pub rewritten: Vec<String>,
    pub reason: String,
    pub event: Event,
    /// The file or Kafka partition that the event came from.
    pub stream: String,
    pub offset: u64,
    pub epoch: Option<Epoch>,
}
