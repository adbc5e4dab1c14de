//! A model test: drives the real ledger and publisher over a store in memory, through seeded schedules.
//!
//! Three agents claim two source partitions from one another at random. An agent can freeze or die at any call to the
//! store, and a rename can time out and take effect later. A reader takes files away as they are published. At the end
//! every record must have been published once, and the manifest must describe exactly the published files.

mod agent;
mod memory;
mod scheduler;

use std::cell::Cell;
use std::sync::Arc;
use std::thread;

use self::agent::{Agent, PARTITIONS, RECORDS};
use self::memory::{Disk, Fencing, FileSystem};
use crate::manifest::ManifestContents;

const AGENTS: usize = 3;

thread_local! {
    /// Breaks the ledger on purpose, to show that the model notices.
    pub static SKIPS_LIVENESS_TEST: Cell<bool> = const { Cell::new(false) };
}

/// Runs one schedule. The error says what went wrong.
fn simulate(seed: u64, is_broken: bool) -> Result<(), String> {
    let fencing = if seed.is_multiple_of(2) { Fencing::Lease } else { Fencing::Lock };
    let file_system = Arc::new(FileSystem::new(seed, AGENTS, fencing));
    let prepare_thread = |number: usize| {
        weir_core::ids::seed(seed * 10 + number as u64);
        crate::store::work_serially();
        SKIPS_LIVENESS_TEST.set(is_broken);
    };
    thread::scope(|scope| {
        for number in 0..AGENTS {
            let file_system = &file_system;
            scope.spawn(move || {
                prepare_thread(number);
                let _scheduled = file_system.scheduler.enter(number);
                Agent::new(Disk::new(file_system, Some(number)), number).run_randomly();
            });
        }
    });
    prepare_thread(AGENTS);
    let last = Agent::new(Disk::new(&file_system, None), AGENTS);
    last.finish().map_err(|error| format!("the last agent failed: {error}"))?;

    let (files, leftovers) = file_system.outcome();
    let mut published: Vec<_> =
        files.iter().flat_map(|(_, text)| text.split_inclusive('\n')).map(str::to_owned).collect();
    published.sort();
    let expected =
        PARTITIONS.iter().flat_map(|partition| (0..RECORDS).map(move |offset| agent::record(partition, offset)));
    if !published.iter().eq(expected.collect::<Vec<_>>().iter()) {
        return Err(format!("published {published:?}"));
    }
    check_manifest(&last.manifest().read().map_err(|error| error.to_string())?, files)?;
    if leftovers.is_empty() { Ok(()) } else { Err(format!("left {leftovers:?}")) }
}

fn check_manifest(contents: &ManifestContents, mut files: Vec<(String, String)>) -> Result<(), String> {
    files.sort();
    let found = files.iter().map(|(path, text)| {
        (path.clone(), text.lines().count() as u64, text.len() as u64, crc32c::crc32c(text.as_bytes()))
    });
    let in_manifest =
        contents.files().map(|file| (format!("/table/{}", file.path), file.events, file.length, file.checksum));
    let totals: Vec<_> =
        contents.totals().map(|totals| (totals.counts.read, totals.here.events_in_manifest())).collect();
    let all = RECORDS * PARTITIONS.len() as u64;
    if in_manifest.eq(found) && totals == [(all, all..=all)] { Ok(()) } else { Err(format!("booked {contents:?}")) }
}

#[test]
fn every_record_is_published_and_in_the_manifest_once_under_any_schedule() {
    let schedules = std::env::var("WEIR_SCHEDULES").map_or(400, |count| count.parse().unwrap());
    for seed in 0..schedules {
        assert_eq!(simulate(seed, false), Ok(()), "seed {seed}");
    }
}

#[test]
fn the_model_catches_a_ledger_with_no_liveness_test() {
    let repeats_or_loses = |seed| simulate(seed, true).is_err_and(|fault| fault.starts_with("published"));
    let seed = (0..200).find(|&seed| repeats_or_loses(seed)).expect("some schedule shows the fault");
    assert_eq!(simulate(seed, true), simulate(seed, true), "a seed gives one schedule");
}
