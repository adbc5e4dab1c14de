//! How CPU time and memory grow with the number of logs, days and partitions.

use crate::bench::Bench;
use crate::figures::{MIB, Run, Spread, grouped, rounded};
use crate::input::{Dates, Lines, Logs, Records};
use crate::measure::{compile_guests, weir};
use crate::report::{Section, Target};
use crate::support::store::Store;

/// Ten times the input may cost ten times the CPU, and a tenth more for noise.
const ABOUT_TENFOLD: Target = Target::AtMost(11.0);
/// The number is small, so that the cost of the events does not hide the cost of a log, a day or a partition.
const EVENTS_OF_EACH: u64 = 50;
/// About twice `hdfs.maxOpenFiles`.
const BACKFILL_DAYS: u64 = 1000;
const BACKFILL_BUFFER_MIB: f64 = 64.0;

/// Runs Weir once on a prepared input.
type Runner = Box<dyn Fn() -> Run>;

pub fn growth(bench: &Bench, section: &mut Section) {
    compile_guests(|_| ());
    let few_for_each = |count, dates| Lines { count: count * EVENTS_OF_EACH, dates };
    section.columns(&["", "CPU, ms", "Least to most", "Ten times as many", "Least to most"]);
    let mut compare = |what: &str, count: u64, runner: &dyn Fn(u64) -> Runner| {
        section.attempt(what, |section| {
            let runners = [1, count, 10 * count].map(runner);
            let rounds: Vec<_> =
                (0..bench.runs).map(|_| runners.each_ref().map(|run| run().cpu.as_secs_f64() * 1e3)).collect();
            let [few, many] = [1, 2].map(|index| Spread::of(rounds.iter().map(|round| round[index] - round[0])));
            let name = format!("{} {what}", grouped(count));
            section.row(&[name, rounded(few.median), few.range(), rounded(many.median), many.range()]);
            section.judge(&format!("CPU for ten times the {what}"), many.median / few.median, " times", ABOUT_TENFOLD);
        });
    };
    compare("events", bench.events / 10, &|count| tailing(Lines { count, dates: Dates::Reference }, 1));
    compare("tailed files", 1000, &|files| tailing(few_for_each(files, Dates::Reference), files));
    compare("days", 365, &|days| tailing(few_for_each(days, Dates::InTurn(days)), 1));
    compare("Kafka partitions", 100, &|partitions| {
        let records = Records::produce(few_for_each(partitions, Dates::Reference), partitions as i32);
        Box::new(move || weir(&records.job(Store::Local), records.lines).0)
    });
}

fn tailing(lines: Lines, files: u64) -> Runner {
    let logs = Logs::write(lines, files);
    Box::new(move || weir(&logs.job(Store::Local), lines).0)
}

pub fn backfill(bench: &Bench, section: &mut Section) {
    compile_guests(|_| ());
    let logs = Logs::write(Lines { count: bench.events / 6, dates: Dates::Interleaved(BACKFILL_DAYS) }, 1);
    let (run, output) = weir(&logs.job(Store::Local), logs.lines);
    output.assert_in_order();
    let (days, mib, seconds) = (grouped(BACKFILL_DAYS), logs.bytes as f64 / MIB, rounded(run.time.as_secs_f64()));
    section.say(&format!("A log of {mib:.0} MiB that goes round {days} days, line by line, took {seconds} s."));
    let (files, allowed) = (output.most_files_in_a_partition() as f64, (mib / BACKFILL_BUFFER_MIB).ceil());
    section.judge(
        "Files in the partition that has most, against one for each 64 MiB",
        files,
        "",
        Target::AtMost(allowed),
    );
    section.judge("Peak memory", run.peak_mib(), " MiB", Target::Under(64.0 + BACKFILL_BUFFER_MIB));
}
