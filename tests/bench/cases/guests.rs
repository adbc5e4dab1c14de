//! The sandbox's cost for each event, its speed-up with a second worker, and its start-up time.

use std::path::Path;

use crate::bare;
use crate::bench::Bench;
use crate::figures::{Run, Spread, median, rounded};
use crate::input::{Dates, Lines, Logs};
use crate::measure::{self, compile_guests, weir};
use crate::report::{Section, Target};
use crate::support::job::Job;
use crate::support::lines::UNKNOWN;
use crate::support::store::Store;

/// Each pass over a body takes about half a microsecond, so with this many the guest does nearly all of the job's work.
const PASSES: u32 = 20;

/// Measures each cost as the CPU time of a run with the work, minus that of a run without the work in the same round.
pub fn boundary(bench: &Bench, section: &mut Section) {
    let (logs, idle) = (bench.logs(), bench.guest());
    let with_time = (0..logs.lines.count).filter(|&number| logs.lines.get(number).1 != UNKNOWN).count() as u64;
    let event_time = Path::new("event-time");
    compile_guests(|job| set_chain(job, &[event_time, idle], 1));

    let natively = |parse, expected| {
        let (run, count) = bare::split(logs, parse);
        assert_eq!(count, expected, "the lines that the native reader counts");
        run.cpu_micros_per_event()
    };
    let round = || {
        let (chainless, _) = discard(logs, &[]);
        let (timing, without_time) = discard(logs, &[event_time]);
        assert_eq!(without_time, logs.lines.count - with_time, "the lines in which event-time finds no time");
        let [one, five] = [1, 5].map(|count| discard(logs, &vec![idle; count]).0 - chainless);
        [timing - chainless, natively(true, with_time) - natively(false, logs.lines.count), one, five]
    };
    // Run extra rounds, because a difference is noisier than either of its terms.
    let rounds: Vec<_> = (0..bench.runs + 2).map(|_| round()).collect();
    let costs = [0, 1, 2, 3].map(|index| Spread::of(rounds.iter().map(|round| round[index] * 1e3)));

    let names = ["`event-time`", "Typed `serde_json`, natively", "One guest that does nothing", "Five such guests"];
    section.columns(&["", "CPU per event, ns", "Least to most"]);
    for (name, cost) in names.into_iter().zip(costs) {
        section.row(&[name.to_owned(), rounded(cost.median), cost.range()]);
    }
    let [timing, native, one, five] = costs.map(|cost| cost.median);
    section.judge("`event-time`, of the cost of `serde_json`", 100.0 * timing / native, "%", Target::AtMost(100.0));
    section.judge(names[2], one, " ns", Target::Under(50.0));
    section.judge(names[3], five, " ns", Target::Under(250.0));
}

/// Tails the logs into the null sink. Returns the CPU time per event in µs, and the number of events in which the first
/// guest found no time.
fn discard(logs: &Logs, chain: &[&Path]) -> (f64, u64) {
    const NO_TIME: [&str; 4] = ["no_json", "malformed_json", "time_missing", "time_unreadable"];
    let mut job = logs.job(Store::Local);
    job.config.remove("sinks.k1.hdfs").set("sinks.k1.type", "null");
    set_chain(&mut job, chain, 1);
    let (run, exit) = measure::process(&mut job.command(&["run", "--drain", "--json"]), logs.lines.count);
    let counts = exit.json();
    assert!(counts["read"] == logs.lines.count && counts["written"] == logs.lines.count, "not all delivered: {counts}");
    let without_time = NO_TIME.iter().filter_map(|name| counts["counters"][format!("r1.g0.{name}")].as_u64()).sum();
    (run.cpu_micros_per_event(), without_time)
}

/// Names the guests `g0`, `g1` and so on.
fn set_chain(job: &mut Job, chain: &[&Path], workers: u32) {
    job.config.remove("sources.r1.interceptors");
    let names: Vec<_> = (0..chain.len()).map(|index| format!("g{index}")).collect();
    for (name, module) in names.iter().zip(chain) {
        job.config
            .source("interceptors", names.join(" "))
            .source(&format!("interceptors.{name}.type"), module.display());
        job.config.source(&format!("interceptors.{name}.wasm.workers"), workers);
    }
}

pub fn workers(bench: &Bench, section: &mut Section) {
    let (logs, chain) = (Logs::write(bench.lines(0.1), 1), [Path::new("event-time"), bench.guest()]);
    compile_guests(|job| set_chain(job, &chain, 1));
    let run = |workers| {
        let mut job = logs.job(Store::Local);
        set_chain(&mut job, &chain, workers);
        job.config.source("interceptors.g0.fallback", "unknow").source("interceptors.g1.passes", PASSES);
        let (run, output) = weir(&job, logs.lines);
        output.assert_in_order();
        run
    };
    let (one, two): (Vec<_>, Vec<_>) = (0..bench.runs).map(|_| (run(1), run(2))).unzip();
    section.columns(&["Workers", "Events a second", "Slowest to fastest", "CPU per event"]);
    for (workers, runs) in [("One", &one), ("Two", &two)] {
        let (rates, cpu) = (Spread::of(runs.iter().map(Run::rate)), median(runs, Run::cpu_micros_per_event));
        section.row(&[workers.to_owned(), rounded(rates.median), rates.range(), rounded(cpu) + " µs"]);
    }
    section.judge(
        "The rate of two, to that of one",
        median(&two, Run::rate) / median(&one, Run::rate),
        " times",
        Target::AtLeast(1.7),
    );
}

/// Times a whole run that has one event, which is an upper bound on the time to the first event.
pub fn warm_start(bench: &Bench, section: &mut Section) {
    let logs = Logs::write(Lines { count: 1, dates: Dates::Reference }, 1);
    compile_guests(|_| ());
    let millis = || weir(&logs.job(Store::Local), logs.lines).0.time.as_secs_f64() * 1e3;
    let times = Spread::of((0..3 * bench.runs).map(|_| millis()));
    let what = format!("To start, publish one event and exit ({} ms)", times.range());
    section.judge(&what, times.median, " ms", Target::Under(200.0));
}
