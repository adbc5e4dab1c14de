//! A model test that drives the source through random schedules of writes, rotations, compression, copies, checkpoints
//! and restarts. It runs on default settings and a simulated clock, and compares the delivered lines with the lines
//! that the application wrote.
//!
//! `WEIR_TEST_SCHEDULES` sets the number of schedules, and `WEIR_TEST_SEED` runs a single schedule.

mod agent;
mod host;
mod scenarios;

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use self::agent::Agent;
use self::host::{Host, Line};
use super::clock;

/// Moves the simulated clock forward.
fn pass(time: Duration) {
    clock::SET.set(clock::SET.get().map(|(now, wall)| (now + time, wall + time)));
}

/// Runs one schedule. Returns its steps, and what went wrong.
fn run(seed: u64) -> (Vec<String>, Result<(), String>) {
    clock::SET.set(Some((Instant::now(), SystemTime::now())));
    let random = &mut fastrand::Rng::with_seed(seed);
    let mut host = Host::new(random);
    let (mut agent, mut steps) = (Agent::new(&host.keys()), vec![host.describe()]);
    agent.start();
    for _ in 0..random.usize(5..40) {
        pass(Duration::from_millis(random.u64(5..60)));
        steps.push(match random.u8(..20) {
            ..10 => host.act(random),
            10..14 => {
                pass(Duration::from_millis(200));
                format!("the agent reads {} times", agent.read(random.choice([1, 3, 100]).unwrap()))
            }
            14..16 => agent.checkpoint(random.u8(..6)).to_owned(),
            16 if agent.is_up() => agent.stop(random.bool()).to_owned(),
            16..19 => agent.start().to_owned(),
            _ => {
                let seconds = random.choice([2, 11, if host.may_pause() { 200 } else { 6 }]).unwrap();
                agent.run_for(seconds, !host.is_away);
                format!("{seconds} s pass")
            }
        });
    }
    host.finish(random);
    agent.start();
    agent.run_for(20, true);
    (steps, check_delivery(&host, &agent))
}

fn check_delivery(host: &Host, agent: &Agent) -> Result<(), String> {
    let mut counts = HashMap::<_, usize>::new();
    agent.delivered.iter().for_each(|line| *counts.entry(line.as_str()).or_default() += 1);
    let has_lost_any = host.has_deleted_any();
    for line in &host.lines {
        match counts.remove(line.text.as_str()).unwrap_or(0) {
            1 => {}
            0 if line.was_destroyed && (agent.has_gap() || !agent.has_recorded_after(line)) => {}
            // After a loss, a whole line cannot be told from the rest of a line.
            0 if has_lost_any && agent.refused.contains(&line.text) => {}
            0 if line.may_be_split && is_in_parts(line, agent) => {}
            count => return Err(format!("{:.12} is delivered {count} times", line.text)),
        }
    }
    // When a generation is deleted, a part of a line may be all that is left of the line.
    counts.retain(|text, _| {
        !host.lines.iter().any(|line| (line.was_destroyed || line.may_be_split) && line.text.contains(text))
    });
    if let Some(text) = counts.keys().next() {
        return Err(format!("{text:.40} was never written"));
    }
    match agent.refused.first() {
        Some(body) if !has_lost_any && !host.lines.iter().any(|line| line.may_be_split) => {
            Err(format!("{body:.40} is a dead letter"))
        }
        _ if agent.has_gap() && !has_lost_any => Err(format!("a gap where nothing was lost: {:?}", agent.gaps())),
        _ => Ok(()),
    }
}

fn is_in_parts(line: &Line, agent: &Agent) -> bool {
    let parts = || agent.delivered.iter().chain(&agent.refused);
    parts().any(|start| parts().any(|rest| line.text.strip_prefix(start) == Some(rest)))
}

#[test]
fn each_line_is_delivered_once_or_lost_where_nothing_could_save_it() {
    let variable = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = variable("WEIR_TEST_SEED").map_or(0..variable("WEIR_TEST_SCHEDULES").unwrap_or(2000), |it| it..it + 1);
    let outcomes = weir_storage::store::in_parallel(seeds, |seed| (seed, run(seed)));
    let mut failures =
        Vec::from_iter(outcomes.into_iter().filter_map(|(seed, (steps, outcome))| Some((steps, seed, outcome.err()?))));
    failures.sort_by_key(|(steps, ..)| steps.len());
    let shown =
        failures.iter().take(5).map(|(steps, seed, fault)| format!("seed {seed}: {fault}\n  {}\n", steps.join("; ")));
    assert!(failures.is_empty(), "{} schedules failed. The shortest:\n{}", failures.len(), String::from_iter(shown));
}
