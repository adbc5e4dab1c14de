//! Measures one run of a process, from its start to its exit.

use std::mem::MaybeUninit;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use crate::check::{Output, check};
use crate::figures::Run;
use crate::input::{Dates, Lines, Logs};
use crate::support::job::Job;
use crate::support::process::{Exit, Process};
use crate::support::store::Store;
use crate::support::wait::deadline;

const SAMPLE_EVERY: Duration = Duration::from_millis(2);

/// Measures Weir on a job that writes files. The time includes the start, the last sync and the publication.
pub fn weir(job: &Job, lines: Lines) -> (Run, Output) {
    weir_watched(job, lines, |_| ())
}

/// Like [`weir`], and calls `watch` repeatedly while the agent runs, with the time since the start.
pub fn weir_watched(job: &Job, lines: Lines, watch: impl FnMut(Duration)) -> (Run, Output) {
    let (run, _) = watched(&mut job.command(&["run", "--drain"]), lines.count, watch);
    let output = check(&job.table, lines);
    (Run { stored_bytes: Some(output.bytes() as f64 / run.events), ..run }, output)
}

/// Fills the module cache with a job's guests, so that no measured run includes their compilation.
pub fn compile_guests(configure: impl FnOnce(&mut Job)) {
    let logs = Logs::write(Lines { count: 1, dates: Dates::Reference }, 1);
    let mut job = logs.job(Store::Local);
    configure(&mut job);
    Process::spawn(&mut job.command(&["run", "--drain"])).quietly().wait().expect_code(0);
}

pub fn process(command: &mut Command, events: u64) -> (Run, Exit) {
    watched(command, events, |_| ())
}

fn watched(command: &mut Command, events: u64, mut watch: impl FnMut(Duration)) -> (Run, Exit) {
    // Otherwise this run would pay for flushing what the previous run wrote and deleted.
    rustix::fs::sync();
    let (cpu_before, start, limit) = (cpu_of_ended_children(), Instant::now(), deadline());
    let process = Process::spawn(command).quietly();
    let mut peak_memory = 0;
    while let Some(peak) = process.peak_memory() {
        peak_memory = peak;
        assert!(start.elapsed() < limit, "a run took over {limit:?}");
        watch(start.elapsed());
        thread::sleep(SAMPLE_EVERY);
    }
    let time = start.elapsed();
    let exit = process.wait().expect_code(0);
    let cpu = cpu_of_ended_children() - cpu_before;
    (Run { events: events as f64, time, cpu, peak_memory, stored_bytes: None }, exit)
}

/// The CPU time of the children that have exited. `getrusage` has microseconds, where `/proc` has only hundredths of a
/// second.
fn cpu_of_ended_children() -> Duration {
    let mut usage = MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: the pointer is to a whole `rusage`, which the call has filled if it returns 0.
    let usage = unsafe {
        assert_eq!(libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr()), 0);
        usage.assume_init()
    };
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    duration(usage.ru_utime) + duration(usage.ru_stime)
}
