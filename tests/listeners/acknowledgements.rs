//! Every acknowledged event is delivered, whatever happens to the agent while clients send.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::listener;
use crate::support::clients::{connect, json_request, status_of};
use crate::support::job::Job;
use crate::support::process::{Process, Signal};
use crate::support::wait::wait_until;

/// Clients that keep sending new events, whatever happens to their connections.
struct Crowd {
    shared: Arc<Shared>,
    clients: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    next: AtomicUsize,
    acknowledged: Mutex<Vec<String>>,
    is_done: AtomicBool,
}

impl Shared {
    fn bodies(&self) -> Vec<String> {
        (0..5).map(|_| self.next.fetch_add(1, Relaxed).to_string()).collect()
    }

    fn post(&self, stream: TcpStream) {
        let bodies = self.bodies();
        if status_of(stream, &json_request(&bodies)) == 200 {
            self.acknowledged.lock().unwrap().extend(bodies);
        }
    }

    fn write_lines(&self, mut stream: TcpStream) -> Option<()> {
        let mut answers = BufReader::new(stream.try_clone().unwrap()).lines();
        while !self.is_done.load(Relaxed) {
            let bodies = self.bodies();
            stream.write_all((bodies.join("\n") + "\n").as_bytes()).ok()?;
            for body in bodies {
                (answers.next()?.ok()? == "OK").then(|| self.acknowledged.lock().unwrap().push(body))?;
            }
            thread::sleep(Duration::from_millis(5));
        }
        Some(())
    }
}

impl Crowd {
    fn new(r#type: &'static str, port: u16) -> Self {
        let shared = Arc::new(Shared::default());
        let client = move |shared: Arc<Shared>| {
            while !shared.is_done.load(Relaxed) {
                match TcpStream::connect(("127.0.0.1", port)) {
                    Ok(stream) if r#type == "http" => shared.post(stream),
                    Ok(stream) => _ = shared.write_lines(stream),
                    Err(_) => {}
                }
                thread::sleep(Duration::from_millis(10));
            }
        };
        let clients = (0..3).map(|_| shared.clone()).map(|shared| thread::spawn(move || client(shared))).collect();
        Self { shared, clients }
    }

    fn wait_for_more(&self, agent: &mut Process) {
        let count = || self.shared.acknowledged.lock().unwrap().len();
        let before = count();
        agent.wait_until("more acknowledgements", || count() > before + 50);
    }

    fn finish(self) -> Vec<String> {
        self.shared.is_done.store(true, Relaxed);
        self.clients.into_iter().for_each(|client| client.join().unwrap());
        self.shared.acknowledged.lock().unwrap().clone()
    }
}

#[track_caller]
fn assert_delivered_once(job: &Job, acknowledged: &[String]) {
    let events = job.table.events();
    let distinct: BTreeSet<_> = events.iter().collect();
    assert_eq!(distinct.len(), events.len(), "an event is there twice");
    let lost: Vec<_> = acknowledged.iter().filter(|body| !distinct.contains(body)).collect();
    assert!(lost.is_empty(), "acknowledged and lost: {lost:?}");
}

#[test]
fn reloads_and_a_stop_lose_nothing_that_was_acknowledged() {
    for r#type in ["netcat", "http"] {
        let (mut job, port) = listener(r#type, "");
        let (mut agent, crowd) = (job.start(), Crowd::new(r#type, port));
        // The first reload keeps the source, and the second reload replaces the source.
        for (earlier, key) in ["sinks.r1.hdfs.rollInterval", "sources.r1.maxConnections"].into_iter().enumerate() {
            crowd.wait_for_more(&mut agent);
            job.config.set(key, 1000);
            job.save();
            agent.signal(Signal::HUP);
            wait_until("the reload", || agent.log().matches("restarted").count() > earlier);
        }
        crowd.wait_for_more(&mut agent);
        agent.stop();
        assert_delivered_once(&job, &crowd.finish());
    }
}

#[test]
fn a_kill_loses_nothing_that_was_acknowledged_whatever_the_channel() {
    for (r#type, channel) in [("netcat", "memory"), ("http", "memory"), ("http", "file")] {
        let (mut job, port) = listener(r#type, "");
        let data = job.path("data");
        job.config.set("channels.r1.type", channel).set("channels.r1.dataDirs", data.display());
        let crowd = Crowd::new(r#type, port);
        for _ in 0..4 {
            let mut agent = job.spawn();
            crowd.wait_for_more(&mut agent);
            agent.kill();
        }
        let acknowledged = crowd.finish();
        if channel == "file" {
            // The source's log is on the channel's disk, so this loses nothing.
            std::fs::remove_dir_all(job.path("state")).unwrap();
        }
        job.drain();
        assert_delivered_once(&job, &acknowledged);
    }
}

#[test]
fn a_stop_takes_in_what_syslog_clients_have_sent() {
    let (job, port) = listener("multiport_syslogtcp", "");
    let mut agent = job.start();
    agent.signal(Signal::STOP);
    let mut clients: Vec<_> = (0..20).map(|_| connect(port)).collect();
    clients.iter_mut().for_each(|client| client.write_all(b"<13>1 - host text\n").unwrap());
    agent.signal(Signal::TERM);
    agent.end_with(Signal::CONT).expect_code(0);
    assert_eq!(job.table.events(), ["text"; 20]);
}
