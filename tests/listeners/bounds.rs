//! A listener's limits: too many clients, slow clients, large requests, and a flow that cannot keep up.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::process::CommandExt;
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};

use super::listener;
use crate::support::assert_mentions;
use crate::support::clients::{connect, json_request, read_to_end, request, send, status_of, udp_client};
use crate::support::job::Job;
use crate::support::process::{Process, Signal};

/// Starts an agent whose sink fails until the returned file is removed.
fn start_stalled(job: &Job) -> (Process, String) {
    let obstacle = job.table.root.clone();
    std::fs::write(&obstacle, "").unwrap();
    let mut agent = job.spawn();
    agent.wait_for_log("listening on");
    (agent, obstacle)
}

fn counter(job: &Job, name: &str) -> u64 {
    let status = Process::spawn(job.weir().args(["status", "--json"])).wait().expect_code(0).json();
    status["flows"][0]["counters"][name].as_u64().unwrap_or(0)
}

#[test]
fn a_silent_client_keeps_its_connection_until_another_needs_the_room() {
    let (job, port) = listener("netcat", "maxConnections = 1; idleTimeout = 1ms");
    let agent = job.start();
    let mut first = connect(port);
    for line in ["one\n", "two\n"] {
        first.write_all(line.as_bytes()).unwrap();
        first.read_exact(&mut [0; 3]).unwrap();
        thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(send(port, "three\n"), "OK\n");
    assert_eq!(read_to_end(first), b"");
    assert_mentions(&agent.stop().log, &["raise maxConnections"]);
    assert_eq!(job.table.events(), ["one", "two", "three"]);
}

#[test]
fn a_client_beyond_the_limit_waits_for_its_turn() {
    let (job, port) = listener("netcat", "maxConnections = 1; idleTimeout = 1h");
    let mut agent = job.start();
    let (mut first, mut second) = (connect(port), connect(port));
    second.write_all(b"second\n").unwrap();
    agent.wait_for_log("clients wait");
    first.write_all(b"first\n").unwrap();
    first.read_exact(&mut [0; 3]).unwrap();
    drop(first);
    second.read_exact(&mut [0; 3]).unwrap();
    agent.stop();
    assert_eq!(job.table.events(), ["first", "second"]);
}

#[test]
fn clients_and_open_files_leave_descriptors_for_commits_under_a_low_limit() {
    let (mut job, port) = listener("http", "");
    job.config.set("sinks.r1.hdfs.path", job.table.path("%{part}"));
    let mut command = job.command(&["run"]);
    let limit = || Ok(setrlimit(Resource::Nofile, Rlimit { current: Some(128), maximum: Some(128) })?);
    // SAFETY: the function only makes a system call, which is allowed between fork and exec.
    let mut agent = Process::spawn(unsafe { command.pre_exec(limit) });
    agent.wait_for_log(": running");
    let mut clients = Vec::from_iter((0..200).map(|_| connect(port)));
    agent.wait_for_log("file descriptors are scarce");

    let events = (0..200).map(|part| serde_json::json!({"headers": {"part": part.to_string()}, "body": "text"}));
    let request = request("POST /", "application/json", serde_json::Value::from_iter(events).to_string());
    assert_eq!(status_of(clients.remove(0), &request), 200);
    job.wait_for_events(&mut agent, 200);
    assert_eq!(agent.stop().logged_at("ERROR"), [""; 0]);
    assert_eq!(job.table.partitions().len(), 200);
}

#[test]
fn a_client_that_stalls_or_trickles_in_mid_request_is_cut_off() {
    let (job, port) = listener("http", "clientTimeout = 200ms");
    let mut agent = job.start();
    assert_eq!(status_of(connect(port), b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\n[{"), 408);
    assert_eq!(status_of(connect(port), b"POST / HT"), 0);
    let mut trickle = connect(port);
    trickle.write_all(b"POST /").unwrap();
    agent.wait_until("the trickle to be cut off", || {
        thread::sleep(Duration::from_millis(20));
        trickle.write_all(b"a").is_err()
    });
    assert_mentions(&agent.stop().log, &["clientTimeout"]);
}

#[test]
fn a_request_over_the_limit_is_refused_whether_or_not_it_gives_its_length() {
    let (job, port) = listener("http", "maxRequestSize = 1000");
    let agent = job.start();
    let claim = "POST / HTTP/1.1\r\nContent-Length: 99999999999999\r\n\r\n";
    assert_mentions(&send(port, claim), &["413", "maxRequestSize"]);
    let chunks = format!("64\r\n{}\r\n", " ".repeat(100)).repeat(11);
    assert_mentions(&send(port, format!("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}")), &["413"]);
    assert_mentions(&send(port, format!("POST /{}", "a/".repeat(40_000))), &["431"]);
    let overhead = r#"[{"body":""}]"#.len();
    assert_eq!(status_of(connect(port), &json_request(["a".repeat(1001 - overhead)])), 413);
    assert_eq!(status_of(connect(port), &json_request(["a".repeat(1000 - overhead)])), 200);
    agent.stop();
    assert_eq!(job.table.events().len(), 1);
}

#[test]
fn syslog_over_tcp_is_held_back_while_the_sink_fails_and_loses_nothing() {
    let (job, port) = listener("syslogtcp", "bufferSize = 64KiB");
    let (agent, obstacle) = start_stalled(&job);
    let body = |number: usize| format!("{number:01000}");
    let mut client = connect(port);
    client.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let (mut lines, mut unsent) = (0, Vec::new());
    loop {
        if unsent.is_empty() {
            unsent = format!("<13>1 - - {}\n", body(lines)).into_bytes();
            lines += 1;
        }
        assert!(lines < 200_000, "the agent takes lines without bound");
        match client.write(&unsent) {
            Ok(sent) => drop(unsent.drain(..sent)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            Err(error) => panic!("{error}"),
        }
    }
    std::fs::remove_file(obstacle).unwrap();
    client.set_write_timeout(None).unwrap();
    client.write_all(&unsent).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    read_to_end(client);
    agent.stop();
    job.drain();
    assert!(job.table.events().into_iter().eq((0..lines).map(body)));
}

#[test]
fn a_request_that_finds_no_room_gets_503_and_leaves_nothing() {
    let (job, port) = listener("http", "bufferSize = 1");
    let (mut agent, obstacle) = start_stalled(&job);
    assert_eq!(status_of(connect(port), &json_request(["taken"])), 200);
    assert_mentions(&send(port, json_request(["turned away"])), &["503", "Retry-After"]);
    std::fs::remove_file(obstacle).unwrap();
    job.wait_for_events(&mut agent, 1);
    agent.stop();
    assert_eq!(job.table.events(), ["taken"]);
}

#[test]
fn every_datagram_is_delivered_or_counted_as_dropped() {
    const SENT: u64 = 3000;
    let (job, port) = listener("netcatudp", "bufferSize = 64KiB");
    let (mut agent, obstacle) = start_stalled(&job);
    let client = udp_client(port);
    // These datagrams are more than the socket's buffer can hold.
    agent.signal(Signal::STOP);
    (0..SENT).for_each(|_| _ = client.send(&[b'a'; 8000]).unwrap());
    agent.signal(Signal::CONT);
    agent.wait_for_log("datagrams are being dropped");
    std::fs::remove_file(obstacle).unwrap();
    agent.wait_until("every datagram to be accounted for", || {
        let dropped = counter(&job, "r1.dropped") + counter(&job, "r1.droppedBySystem");
        job.table.committed().len() as u64 + dropped == SENT
    });
    assert!(counter(&job, "r1.droppedBySystem") > 0);
    agent.stop();
}
