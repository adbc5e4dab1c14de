//! Measures Flume with tuned settings, and times it only after the JVM has warmed up.

use std::net::{Ipv4Addr, UdpSocket};
use std::time::{Duration, Instant};

use memchr::memmem;

use crate::check::check;
use crate::figures::Run;
use crate::input::Lines;
use crate::support::flume::spawn_flume;
use crate::support::job::Job;
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::wait::deadline;

/// The fractions of the events between which a run is timed. Earlier the JVM is still warming up, and later the source
/// may have finished.
pub const TIMED: (f64, f64) = (0.35, 0.85);
const BATCH: u32 = 2000;
/// The metric that counts an event once a sink has flushed it.
const DELIVERED: &[u8] = b"CHANNEL.c1.EventTakeSuccessCount";

struct Progress {
    events: f64,
    at: Instant,
    cpu: Duration,
}

/// Runs Flume once, and returns up to `windows` intervals of that run as separate measurements. Warming Flume up for
/// each measurement would take most of the benchmark's time.
pub fn flume(mut job: Job, lines: Lines, windows: u64) -> Vec<Run> {
    tune(&mut job);
    // Read the metrics through Ganglia reports, which go to loopback. Flume's HTTP server would listen on every
    // address.
    let reports = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let hosts = format!("hosts={}", reports.local_addr().unwrap());
    let options =
        ["type=ganglia", "isGanglia3=true", "pollFrequency=1", &hosts].map(|it| format!("-Dflume.monitoring.{it}"));
    rustix::fs::sync();
    let mut flume = spawn_flume(&job, &options.each_ref().map(String::as_str)).quietly();
    let progress = follow(&mut flume, &reports, lines.count as f64);
    let peak_memory = flume.peak_memory().unwrap();
    flume.wait_until("Flume to publish everything", || job.table.in_use().is_empty());
    flume.kill();
    let stored_bytes = Some(check(&job.table, lines).bytes() as f64 / lines.count as f64);

    let timed: Vec<_> =
        progress.iter().filter(|it| (TIMED.0..=TIMED.1).contains(&(it.events / lines.count as f64))).collect();
    assert!(timed.len() > 1, "too few events to time Flume: raise --events");
    let (steps, windows) = (timed.len() - 1, (windows as usize).min(timed.len() - 1));
    let window = |index: usize| {
        let (from, to) = (timed[steps * index / windows], timed[steps * (index + 1) / windows]);
        Run {
            events: to.events - from.events,
            time: to.at - from.at,
            cpu: to.cpu - from.cpu,
            peak_memory,
            stored_bytes,
        }
    };
    (0..windows).map(window).collect()
}

pub fn tune(job: &mut Job) {
    match job.table.store {
        Store::Local => job.config.sink("useRawLocalFileSystem", true),
        Store::Hdfs(hdfs) => {
            let path = hdfs.url() + job.config.get("sinks.k1.hdfs.path").unwrap();
            job.config.sink("path", path)
        }
    };
    // Keep the reference job's capacity. With a larger channel the source would run ahead, and its CPU time would be
    // charged to too few events.
    job.config.set("channels.c1.capacity", 100_000).set("channels.c1.transactionCapacity", BATCH);
    job.config.source("batchSize", BATCH).sink("batchSize", BATCH).sink("idleTimeout", 3);
    job.config.set("sinks", "k1 k2").copy("sinks.k1", "sinks.k2").set("sinks.k2.hdfs.filePrefix", "second");
}

/// Records each Ganglia report until all events are delivered.
fn follow(flume: &mut Process, reports: &UdpSocket, events: f64) -> Vec<Progress> {
    reports.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
    let (mut progress, mut packet) = (Vec::new(), [0; 1500]);
    let (mut reached, mut last_step) = (0.0, Instant::now());
    while reached < events {
        assert!(!flume.has_exited(), "Flume exited");
        assert!(last_step.elapsed() < deadline(), "Flume is stuck after {reached} events");
        let Some(delivered) = reports.recv(&mut packet).ok().and_then(|length| delivered(&packet[..length])) else {
            continue;
        };
        progress.push(Progress { events: delivered, at: Instant::now(), cpu: flume.cpu_time() });
        if delivered > reached {
            (reached, last_step) = (delivered, Instant::now());
        }
    }
    progress
}

/// Extracts the metric from a Ganglia packet. The value follows the name, and each is a length and text, padded to four
/// bytes.
fn delivered(packet: &[u8]) -> Option<f64> {
    let after_name = (memmem::find(packet, DELIVERED)? + DELIVERED.len()).next_multiple_of(4);
    let (length, value) = packet.get(after_name..)?.split_first_chunk()?;
    str::from_utf8(value.get(..u32::from_be_bytes(*length) as usize)?).ok()?.parse().ok()
}
