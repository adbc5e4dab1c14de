//! What a swap costs a flow that is working through a backlog.

use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::bench::Bench;
use crate::check::check;
use crate::figures::{Spread, rounded};
use crate::input::Logs;
use crate::report::Section;
use crate::support::checkout;
use crate::support::job::Job;
use crate::support::process::Process;
use crate::support::store::Store;

const SWAPS: usize = 5;

/// The timings of one swap, in milliseconds.
struct Swap {
    until_live: f64,
    pause: f64,
    first_batch: f64,
}

pub fn swaps(bench: &Bench, section: &mut Section) {
    let mut swaps = Vec::new();
    // A fast agent may finish the log after few swaps or none, so repeat the run until there are enough swaps.
    for _ in 0..SWAPS {
        swaps.extend(swap_during_one_run(bench.logs()));
        if swaps.len() >= SWAPS {
            break;
        }
    }
    assert!(!swaps.is_empty(), "the log was read before a swap had gone live: raise --events");
    section.columns(&[&format!("Of {} swaps", swaps.len()), "Median", "Longest"]);
    let mut row = |name: &str, figure: fn(&Swap) -> f64| {
        let figures = Spread::of(swaps.iter().map(figure));
        section.row(&[name.to_owned(), rounded(figures.median) + " ms", rounded(figures.most) + " ms"]);
    };
    row("Pause in the flow", |swap| swap.pause);
    row("With the first batch", |swap| swap.first_batch);
    row("Until it is live", |swap| swap.until_live);
}

fn swap_during_one_run(logs: &Logs) -> Vec<Swap> {
    let mut job = logs.job(Store::Local);
    job.config.guest("type", "guest.wasm").guest("fallback", "unknow");
    fs::remove_file(job.path("state/compiled")).unwrap();
    replace_module(&job, 0);
    let (mut agent, mut swaps) = (job.start().quietly(), Vec::new());
    loop {
        replace_module(&job, swaps.len() as u32 + 1);
        let changed = Instant::now();
        while agent.log().matches("swapped to").count() <= swaps.len() {
            assert!(!agent.has_exited() && !agent.log().contains("refused"));
            thread::sleep(Duration::from_millis(2));
        }
        let until_live = changed.elapsed().as_secs_f64() * 1e3;
        let mut flow = Value::Null;
        agent.wait_until("a batch, or the end of the log", || {
            flow = Process::spawn(job.weir().args(["status", "--json"])).wait().json()["flows"][0].take();
            flow["guests"][0]["handover"].is_object() || flow["read"] == logs.lines.count
        });
        let millis = |name: &str| Some(flow["guests"][0]["handover"][name].as_f64()? / 1e3);
        let Some((pause, first_batch)) = millis("pauseMicros").zip(millis("firstBatchMicros")) else { break };
        swaps.push(Swap { until_live, pause, first_batch });
    }
    agent.stop();
    check(&job.table, logs.lines);
    swaps
}

/// Replaces the module. A numbered custom section gives the module a digest that the agent has never seen.
fn replace_module(job: &Job, number: u32) {
    let module = fs::read(checkout("host/guests/event-time.wasm")).unwrap();
    fs::write(job.path("draft"), [&module[..], b"\0\x06\x01n", &number.to_le_bytes()].concat()).unwrap();
    fs::rename(job.path("draft"), job.path("guest.wasm")).unwrap();
}
