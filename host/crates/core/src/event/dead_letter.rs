use super::Event;

/// An event that a part of the flow could not take, as it entered that part.
#[derive(Clone, Debug)]
pub struct DeadLetter {
    /// A source (`r1`), an interceptor (`r1.i1`) or a sink (`k1`).
    pub refused_by: String,
    /// The interceptors that it had been through when it was refused.
    pub passed: Vec<String>,
    pub reason: String,
    pub event: Event,
    /// The file or Kafka partition that the event came from.
    pub stream: String,
    pub offset: u64,
}
