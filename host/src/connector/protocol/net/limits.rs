//! How many clients a listener serves, and how long it waits for each.

use std::time::Duration;

use weir_core::config::{Positive, Section};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub connections: usize,
    /// A connection that has been idle this long is closed if a new client finds the listener full.
    pub idle: Duration,
    /// How long a client may stall in a handshake, in a request, or in taking an answer.
    pub stall: Duration,
}

impl Limits {
    pub fn read(keys: &mut Section) -> Self {
        let Positive(connections) =
            keys.or("maxConnections", "4096", "How many clients are served at once. Others wait for their turn.");
        Self {
            connections: connections.min(1 << 20) as usize,
            idle: keys.or("idleTimeout", "30s", "A connection that is silent this long gives way to a waiting client."),
            stall: keys.or("clientTimeout", "60s", "A client that stalls this long in mid-request is cut off."),
        }
    }
}
