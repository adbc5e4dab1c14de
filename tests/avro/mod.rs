//! The Avro source and sink. `comparison/agents.rs` connects them to Flume's Avro source and sink.

mod between_agents;
mod clients;

use crate::support::job::Job;
use crate::support::pipes::{from_log, job_of, to_table};

pub fn avro_source(port: u16, keys: &str) -> String {
    format!("type = avro; bind = 127.0.0.1; port = {port}; {keys}").trim_end_matches("; ").to_owned()
}

/// The keys of an Avro sink. The timeouts are long, because a request that times out on a busy machine is sent twice.
pub fn avro_sink(port: u16, keys: &str) -> String {
    let patience = "connect-timeout = 180000; request-timeout = 180000";
    format!("type = avro; hostname = 127.0.0.1; port = {port}; {patience}; {keys}").trim_end_matches("; ").to_owned()
}

fn receiver(port: u16, keys: &str) -> Job {
    job_of([("r1", avro_source(port, keys), to_table("all"))])
}

/// A job that sends the log `k1` to an Avro sink.
fn sender(port: u16, keys: &str) -> Job {
    job_of([("k1", from_log(), avro_sink(port, keys))])
}
