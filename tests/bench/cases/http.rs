//! HTTP clients that post batches of events, and wait for each answer before they send the next.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::bench::Bench;
use crate::check::check;
use crate::figures::{Run, Spread, grouped, median, rounded};
use crate::flume::{TIMED, tune};
use crate::input::{Dates, Lines};
use crate::measure::compile_guests;
use crate::report::{Section, Target};
use crate::support::flume::start_flume;
use crate::support::job::Job;
use crate::support::network::free_port;
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::wait::deadline;

const CLIENTS: usize = 8;
const BATCHES: [u64; 2] = [100, 1000];

pub fn http(bench: &Bench, section: &mut Section) {
    compile_guests(|_| ());
    // JSON cannot carry the malformed lines that the other cases use.
    let lines = Lines { count: bench.events / 3, dates: Dates::InTurn(4) };
    let title = format!("{} events, {CLIENTS} clients", grouped(lines.count));
    section.columns(&[&title, "Events a second", "Slowest to fastest", "CPU per event", "Peak memory"]);
    for batch in BATCHES {
        let load = Load::new(lines, batch);
        let flume = bench.has_flume.then(|| section.attempt("Flume", |_| flume(&load))).flatten();
        let weir = Vec::from_iter((0..bench.runs).map(|_| weir(&load)));
        for (name, runs) in [("Weir", &weir[..]), ("Flume", flume.as_slice())].iter().filter(|it| !it.1.is_empty()) {
            section.row(&[
                format!("{name}, batches of {}", grouped(batch)),
                rounded(median(runs, Run::rate)),
                Spread::of(runs.iter().map(Run::rate)).range(),
                rounded(median(runs, Run::cpu_micros_per_event)) + " µs",
                format!("{:.0} MiB", median(runs, Run::peak_mib)),
            ]);
        }
        if let Some(flume) = flume {
            let what = format!("Weir's rate, to Flume's, in batches of {}", grouped(batch));
            section.judge(&what, median(&weir, Run::rate) / flume.rate(), " times", Target::AtLeast(2.0));
        }
    }
}

fn weir(load: &Load) -> Run {
    let (job, port) = listening_job();
    let agent = job.start().quietly();
    let run = load.post(port, &agent);
    agent.stop();
    job.drain();
    check(&job.table, load.lines);
    run
}

fn flume(load: &Load) -> Run {
    let (mut job, port) = listening_job();
    tune(&mut job);
    let mut agent = start_flume(&job).quietly();
    let run = load.post(port, &agent);
    // Flume's sinks close a file only after it has been idle for some seconds.
    agent.wait_until("Flume to publish everything", || job.table.in_use().is_empty());
    agent.kill();
    check(&job.table, load.lines);
    run
}

/// The reference job with an HTTP source in place of its TAILDIR source.
fn listening_job() -> (Job, u16) {
    let (mut job, port) = (Job::unchanged(Store::Local), free_port());
    job.config.remove("sources.r1.filegroups").remove("sources.r1.positionFile").sink("fileType", "DataStream");
    job.config.source("type", "http").source("bind", Ipv4Addr::LOCALHOST).source("port", port);
    (job, port)
}

/// The requests are built in advance, so that the clients use little CPU during the run.
struct Load {
    lines: Lines,
    batch: u64,
    requests: Vec<Vec<u8>>,
}

impl Load {
    fn new(lines: Lines, batch: u64) -> Self {
        let event =
            |number| json!({"headers": {"app": "shop"}, "body": String::from_utf8(lines.get(number).0).unwrap()});
        let request = |first: u64| {
            let body = Value::from_iter((first..lines.count.min(first + batch)).map(event)).to_string();
            let head = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json; charset=utf-8";
            format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).into_bytes()
        };
        Self { lines, batch, requests: (0..lines.count).step_by(batch as usize).map(request).collect() }
    }

    /// Posts every request and waits for its acknowledgement. Only the middle part of the run is timed.
    fn post(&self, port: u16, agent: &Process) -> Run {
        rustix::fs::sync();
        let [first, last] = [TIMED.0, TIMED.1].map(|share| (self.requests.len() as f64 * share) as usize);
        let (sent, acknowledged) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let client = || {
            let (mut client, mut marks) = (Client::connect(port), Vec::new());
            while let Some(request) = self.requests.get(sent.fetch_add(1, Relaxed)) {
                client.post_until_taken(port, request);
                if [first, last].contains(&acknowledged.fetch_add(1, Relaxed)) {
                    marks.push((Instant::now(), agent.cpu_time()));
                }
            }
            marks
        };
        let mut marks: Vec<(Instant, Duration)> = thread::scope(|scope| {
            let clients = Vec::from_iter((0..CLIENTS).map(|_| scope.spawn(client)));
            clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
        });
        marks.sort();
        Run {
            events: ((last - first) as u64 * self.batch) as f64,
            time: marks[1].0 - marks[0].0,
            cpu: marks[1].1 - marks[0].1,
            peak_memory: agent.peak_memory().unwrap(),
            stored_bytes: None,
        }
    }
}

struct Client(BufReader<TcpStream>);

impl Client {
    fn connect(port: u16) -> Self {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(deadline())).unwrap();
        Self(BufReader::new(stream))
    }

    fn post_until_taken(&mut self, port: u16, request: &[u8]) {
        let start = Instant::now();
        loop {
            self.0.get_mut().write_all(request).unwrap();
            let lines = self.0.by_ref().lines().map(|line| line.unwrap().to_lowercase());
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            if head[0].contains(" 200") {
                // Flume sends its empty body as a final chunk.
                if head.iter().any(|line| line == "transfer-encoding: chunked") {
                    let end = Vec::from_iter(self.0.by_ref().lines().take(2).map(Result::unwrap));
                    return assert_eq!(end, ["0", ""]);
                }
                return assert!(head.iter().any(|line| line == "content-length: 0"), "an answer has a body: {head:?}");
            }
            assert!(head[0].contains(" 503") && start.elapsed() < deadline(), "a request got {head:?}");
            *self = Self::connect(port);
        }
    }
}
