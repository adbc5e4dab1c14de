//! Looks for leaks in one agent under a steady load, through rounds of everything that an operator does to an agent.
//! `scripts/soak` runs this test.
//!
//! Each round waits for its own outcome, so a slow machine only runs fewer rounds.

mod churn;
mod stream;
mod usage;

use std::time::{Duration, Instant};
use std::{env, thread};

use crate::support::wait::wait_until;
use churn::Churn;
use stream::Stream;
use usage::Usage;

/// Fewer rounds show no trend, so a short run is extended until it has this many.
const LEAST_ROUNDS: usize = 24;

#[test]
#[ignore = "scripts/soak runs it"]
fn round_after_round_of_changes_leaks_nothing_and_loses_nothing() {
    let number = |name| env::var(name).map_or(0, |text| text.parse::<u64>().unwrap());
    let [length, pace] = [number("WEIR_SOAK_MINUTES") * 60, number("WEIR_SOAK_ROUND")].map(Duration::from_secs);
    let mut churn = Churn::new(env::var_os("WEIR_BINARY").map(Into::into));
    let mut agent = churn.start();
    let (mut stream, started, mut samples) = (Stream::start(&churn.job), Instant::now(), Vec::new());
    println!("{:>5} {:>7} {:>10} {}", "round", "seconds", "events", Usage::heading());
    while started.elapsed() < length || samples.len() < LEAST_ROUNDS {
        let (round, round_started) = (samples.len(), Instant::now());
        let rotated = stream.rotate();
        churn.round(round, &mut agent);
        agent.wait_until("the rotated logs to be published", || stream.consume() >= rotated);
        stream.remove_rotated_logs();
        let is_removed_log = |file: &String| file.contains("/middlelog/") && file.ends_with(" (deleted)");
        wait_until("the removed logs to be closed", || !agent.open_files().iter().any(is_removed_log));
        let usage = Usage::at_rest(agent.id());
        println!("{:>5} {:>7} {:>10} {usage}", round + 1, started.elapsed().as_secs(), stream.consume());
        samples.push(usage);
        thread::sleep(pace.saturating_sub(round_started.elapsed()));
    }

    let written = stream.stop();
    agent.wait_until("the last lines to be published", || stream.consume() == written);
    let cpu = agent.cpu_time();
    assert_eq!(agent.stop().logged_at("ERROR"), [""; 0]);
    stream.consume();
    churn.job.table.assert_nothing_is_left_over();
    println!("\nEach of {written} events was published once, whole and in its partition.");
    println!("The agent took {:.0} s of CPU.\n", cpu.as_secs_f64());
    assert!(usage::is_level(&samples), "the agent leaks");
}
