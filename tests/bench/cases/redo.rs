//! A redo of a whole job, beside that job.

use crate::bench::Bench;
use crate::check::check;
use crate::figures::{Run, grouped, median, rounded};
use crate::input::{Lines, Logs};
use crate::measure::{compile_guests, process};
use crate::report::{Section, Target};
use crate::support::job::Job;
use crate::support::store::Store;

pub fn redo(bench: &Bench, section: &mut Section) {
    compile_guests(|_| ());
    let (logs, records, few) = (bench.logs(), bench.records(), Logs::write(bench.lines(0.1), 1));
    section.columns(&["", "Events", "Job, events/s", "Redo, events/s", "Redo's peak memory, MiB"]);
    let mut compare = |name: &str, lines: Lines, job: &dyn Fn() -> Job| {
        let (jobs, redos): (Vec<_>, Vec<_>) = (0..bench.runs).map(|_| both(&job(), lines)).unzip();
        let ([of_job, of_redo], memory) =
            ([&jobs, &redos].map(|it| median(it, Run::rate)), median(&redos, Run::peak_mib));
        section.row(&[name.to_owned(), grouped(lines.count), rounded(of_job), rounded(of_redo), rounded(memory)]);
        (of_redo / of_job, memory)
    };
    let (_, small) = compare("Tail to a local folder", few.lines, &|| few.job(Store::Local));
    let (of_logs, large) = compare("Tail to a local folder", logs.lines, &|| logs.job(Store::Local));
    let (of_parquet, _) = compare("Tail to Parquet", logs.lines, &|| {
        let mut job = logs.job(Store::Local);
        job.write_parquet();
        job
    });
    let (of_kafka, _) = compare("Kafka to HDFS", records.lines, &|| records.job(bench.hdfs()));
    for (name, share) in [("from logs", of_logs), ("to Parquet", of_parquet), ("from Kafka", of_kafka)] {
        section.judge(
            &format!("A redo's rate {name}, as a share of the job's"),
            share * 100.0,
            "%",
            Target::AtLeast(50.0),
        );
    }
    section.judge("Peak memory for ten times the events", large / small, " times", Target::AtMost(1.5));
}

fn both(job: &Job, lines: Lines) -> (Run, Run) {
    let (of_job, mut redo) = (
        process(&mut job.command(&["run", "--drain"]), lines.count).0,
        job.command(&["redo", "1", "--apply", "--json"]),
    );
    let (of_redo, exit) = process(redo.arg("--state-dir").arg(job.path("state")), lines.count);
    assert_eq!(exit.json()["oldRows"], lines.count);
    check(&job.table, lines);
    (of_job, of_redo)
}
