//! How commands talk to a running agent: over a Unix socket that only the agent's user can open.
//!
//! A connection carries one request and its replies, each a line of JSON.

mod client;
mod protocol;
mod registry;
mod server;
mod socket;
mod status;

pub use client::Client;
pub use protocol::{Identity, Reloaded, Request, Shadow, TapRequest, Tapped};
pub use registry::{Registration, registered};
pub use server::{Caller, Server};
pub use status::{FaultStatus, FlowStatus, Status};
