//! The reference job as Parquet: its CPU beside DuckDB's conversion of the same events, and its memory.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::bench::Bench;
use crate::figures::{Run, Spread, grouped, median, rounded};
use crate::input::{Dates, Lines, Logs, Records};
use crate::measure::{compile_guests, process, weir};
use crate::report::{Section, Target};
use crate::support::checkout;
use crate::support::job::Job;
use crate::support::parquet::COLUMNS;
use crate::support::store::Store;

const MEMORY: Target = Target::Under(256.0);

/// Sets the two keys that a typed table needs, and no roll key.
fn typed(mut job: Job) -> Job {
    job.config.remove("sinks.k1.hdfs.roll");
    job.declare_columns(COLUMNS);
    job
}

pub fn beside_duckdb(bench: &Bench, section: &mut Section) {
    compile_guests(|_| ());
    let lines = Lines { count: bench.events / 3, dates: Dates::InTurn(1) };
    let (logs, folder) = (Logs::write(lines, 1), tempfile::tempdir().unwrap());
    write_json(lines, &folder.path().join("events.json"));
    let pair = |_| (weir(&typed(logs.job(Store::Local)), lines).0, duckdb(folder.path(), lines.count));
    let (weir, duckdb): (Vec<_>, Vec<_>) = (0..bench.runs).map(pair).unzip();

    let events = format!("{} events", grouped(lines.count));
    section.columns(&[&events, "Events a second", "CPU per event", "Least to most", "Bytes per event", "Peak memory"]);
    for (name, runs) in [("Weir, the whole job", &weir), ("DuckDB, the conversion alone", &duckdb)] {
        let cpu = Spread::of(runs.iter().map(Run::cpu_micros_per_event));
        section.row(&[
            name.to_owned(),
            rounded(median(runs, Run::rate)),
            format!("{} µs", rounded(cpu.median)),
            cpu.range(),
            rounded(median(runs, |run| run.stored_bytes.unwrap())),
            format!("{:.0} MiB", median(runs, Run::peak_mib)),
        ]);
    }
    let ratio = median(&weir, Run::cpu_micros_per_event) / median(&duckdb, Run::cpu_micros_per_event);
    section.judge("Weir's CPU, to DuckDB's", ratio, " times", Target::AtMost(1.5));
}

pub fn memory(bench: &Bench, section: &mut Section) {
    compile_guests(|_| ());
    let lines = |divisor, days| Lines { count: bench.events / divisor, dates: Dates::Interleaved(days) };
    let records = Records::produce(lines(3, 30), 30);
    let (run, _) = weir(&typed(records.job(bench.hdfs())), records.lines);
    section.judge(
        &format!("Kafka to HDFS, {} events over 30 days", grouped(records.lines.count)),
        run.peak_mib(),
        " MiB",
        MEMORY,
    );
    for lines in [lines(6, 1000), lines(2, 1000)] {
        let logs = Logs::write(lines, 1);
        let (run, output) = weir(&typed(logs.job(Store::Local)), lines);
        let what = format!("A log of {} events that goes round 1,000 days", grouped(lines.count));
        section.judge(&what, run.peak_mib(), " MiB", MEMORY);
        section.judge(
            "Its files in the partition that has most",
            output.most_files_in_a_partition() as f64,
            "",
            Target::None,
        );
    }
}

/// DuckDB gets only the JSON of each line.
fn write_json(lines: Lines, path: &Path) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    for (body, _) in (0..lines.count).map(|number| lines.get(number)) {
        file.write_all(&body[memchr::memchr(b'{', &body).unwrap()..]).and_then(|()| file.write_all(b"\n")).unwrap();
    }
    file.flush().unwrap();
}

fn duckdb(folder: &Path, events: u64) -> Run {
    let (mut command, target) = (Command::new(checkout("scripts/readers")), folder.join("events.parquet"));
    command.arg("python").arg(checkout("tests/bench/duckdb_copy.py")).arg(folder.join("events.json")).arg(&target);
    let (run, exit) = process(&mut command, events);
    let (report, bytes) = (exit.json(), fs::metadata(target).unwrap().len());
    assert_eq!(report["rows"], events);
    let [time, cpu] = ["wall", "cpu"].map(|name| Duration::from_secs_f64(report[name].as_f64().unwrap()));
    Run { time, cpu, stored_bytes: Some(bytes as f64 / run.events), ..run }
}
