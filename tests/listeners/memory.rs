//! A listener's memory stays bounded while the flow is stalled, even if its input is small on the wire but large as
//! events.

use std::io::Write;
use std::thread;

use super::listener;
use crate::support::clients::{connect, request, status_of};
use crate::support::process::Process;
use crate::support::store::Store;

/// Each test sends input that would take a gigabyte if it were held as events.
#[track_caller]
fn assert_grew_little(agent: &Process, before: u64) {
    let growth = (agent.peak_memory().unwrap() - before) >> 20;
    assert!(growth < 200, "the agent grew by {growth} MiB");
}

#[test]
fn requests_of_empty_events_wait_as_the_bytes_that_they_are() {
    let (job, port) = listener("http", "");
    Store::Local.forbid(&job.table.root);
    let mut agent = job.spawn();
    agent.wait_for_log("ERROR");
    let before = agent.peak_memory().unwrap();
    let request = request("POST /", "application/json", format!("[{}{{}}]", "{},".repeat(99_999)));
    let statuses: Vec<_> = thread::scope(|scope| {
        let clients = Vec::from_iter((0..200).map(|_| scope.spawn(|| status_of(connect(port), &request))));
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });
    assert!(statuses.contains(&200) && statuses.iter().all(|status| [200, 503].contains(status)), "{statuses:?}");
    assert_grew_little(&agent, before);
}

#[test]
fn short_syslog_lines_wait_as_the_bytes_that_they_are() {
    let (job, port) = listener("syslogtcp", "");
    Store::Local.forbid(&job.table.root);
    let mut agent = job.spawn();
    agent.wait_for_log("ERROR");
    let (before, lines) = (agent.peak_memory().unwrap(), "a\n".repeat(32_000));
    let mut clients = Vec::from_iter((0..300).map(|_| connect(port)));
    clients.iter_mut().for_each(|client| client.write_all(lines.as_bytes()).unwrap());
    let log_bytes = || {
        let files = crate::support::files_below(&job.path("state/flow-r1/log"));
        files.iter().map(|file| file.metadata().unwrap().len()).sum::<u64>()
    };
    agent.wait_until("the log to fill", || log_bytes() >= 64 << 20);
    assert_grew_little(&agent, before);
}
