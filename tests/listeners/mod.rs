//! The netcat, syslog, HTTP and exec sources: their limits, their TLS, and what an acknowledgement guarantees.

mod acknowledgements;
mod bounds;
mod compression;
mod exec;
mod framing;
mod memory;
mod messages;
mod outages;
mod tls;

use crate::support::job::Job;
use crate::support::network::free_port;
use crate::support::pipes::{job_of, to_table};

/// A job with default timers, whose source `r1` has this type and these keys and listens on loopback. Returns the port
/// too.
fn listener(r#type: &str, keys: &str) -> (Job, u16) {
    let port = free_port();
    let host = if r#type.contains("syslog") { "host" } else { "bind" };
    let port_key = if r#type.contains("multiport") { "ports" } else { "port" };
    let source = format!("type = {type}; {host} = 127.0.0.1; {port_key} = {port}; {keys}");
    let mut job = job_of([("r1", source.trim_end_matches("; ").to_owned(), to_table("all"))]);
    job.config.remove("sources.r1.checkpoint.");
    (job, port)
}
