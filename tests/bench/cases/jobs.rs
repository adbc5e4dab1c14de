//! Four whole jobs. Each is run by Flume, by Weir, and by the bare library or disk that limits the job.

use crate::bare;
use crate::bench::{Bench, KAFKA_PARTITIONS};
use crate::chart::{Bar, Side};
use crate::figures::{Run, Spread, grouped, median, rounded};
use crate::flume::flume;
use crate::input::{Lines, Logs, Records};
use crate::measure::{compile_guests, weir};
use crate::report::{Section, Target};
use crate::support::job::Job;
use crate::support::store::Store;

const SPOOLING: &str = "Weir, spool = always";

type Contender<'a> = (&'static str, Side, &'a dyn Fn() -> Run);

pub fn tail_to_local(bench: &Bench, section: &mut Section) {
    let logs = bench.logs();
    let flume = run_flume(bench, section, || (logs.job(Store::Local), logs.lines));
    let [weir, copy] = in_turn(
        bench,
        [
            ("Weir", Side::Weir, &|| weir(&logs.job(Store::Local), logs.lines).0),
            ("Copy with fsync", Side::RawLimit, &|| bare::copy(logs)),
        ],
    );
    tabulate(section, logs.lines, [Some(&weir), flume.as_ref(), Some(&copy)]);
    against_flume(section, &weir, flume.as_ref(), Target::AtLeast(20.0), Target::AtLeast(25.0));
    against_limit(section, &weir, &copy, Target::None);
}

pub fn tail_to_hdfs(bench: &Bench, section: &mut Section) {
    let (logs, hdfs) = (bench.logs(), bench.hdfs());
    let prefix = bench.has_flume.then(|| Logs::write(bench.lines(0.6), 1));
    let flume = prefix.and_then(|prefix| run_flume(bench, section, || (prefix.job(hdfs), prefix.lines)));
    let [weir, write] = in_turn(
        bench,
        [
            ("Weir", Side::Weir, &|| weir(&logs.job(hdfs), logs.lines).0),
            ("Bare hdfs-native", Side::RawLimit, &|| {
                bare::hdfs_write(logs, logs.bytes, logs.lines.count, bench.cluster())
            }),
        ],
    );
    tabulate(section, logs.lines, [Some(&weir), flume.as_ref(), Some(&write)]);
    against_flume(section, &weir, flume.as_ref(), Target::None, Target::AtLeast(20.0));
    against_limit(section, &weir, &write, Target::AtLeast(80.0));
}

pub fn kafka_to_hdfs(bench: &Bench, section: &mut Section) {
    let (logs, records, hdfs) = (bench.logs(), bench.records(), bench.hdfs());
    let prefix = bench.has_flume.then(|| Records::produce(bench.lines(0.5), KAFKA_PARTITIONS));
    let flume = prefix.and_then(|prefix| run_flume(bench, section, || (prefix.job(hdfs), prefix.lines)));
    let (events, with_line_feeds) = (records.lines.count, records.bytes + records.lines.count);
    let [weir, consumer, write] = in_turn(
        bench,
        [
            ("Weir", Side::Weir, &|| weir(&records.job(hdfs), records.lines).0),
            ("Bare consumer", Side::RawLimit, &|| bare::consumer(records)),
            ("Bare hdfs-native", Side::RawLimit, &|| bare::hdfs_write(logs, with_line_feeds, events, bench.cluster())),
        ],
    );
    tabulate(section, records.lines, [Some(&weir), flume.as_ref(), Some(&consumer), Some(&write)]);
    against_flume(section, &weir, flume.as_ref(), Target::AtLeast(10.0), Target::AtLeast(12.0));
    against_limit(section, &weir, if consumer.rate() < write.rate() { &consumer } else { &write }, Target::None);
}

pub fn kafka_to_gzip(bench: &Bench, section: &mut Section) {
    let records = bench.records();
    let job = |records: &Records| {
        let mut job = records.job(bench.hdfs());
        let (data, checkpoints) = (job.path("data"), job.path("checkpoints"));
        job.config
            .set("channels.c1.type", "file")
            .remove("channels.c1.capacity")
            .remove("channels.c1.transactionCapacity");
        job.config.set("channels.c1.dataDirs", data.display()).set("channels.c1.checkpointDir", checkpoints.display());
        job.config.sink("fileType", "CompressedStream").sink("codeC", "gzip");
        job
    };
    let spooling_job = || {
        let mut job = job(records);
        job.config.set("channels.c1.spool", "always");
        job
    };
    let prefix = bench.has_flume.then(|| Records::produce(bench.lines(0.25), KAFKA_PARTITIONS));
    let flume = prefix.and_then(|prefix| run_flume(bench, section, || (job(&prefix), prefix.lines)));
    let [weir, spooling, consumer] = in_turn(
        bench,
        [
            ("Weir", Side::Weir, &|| weir(&job(records), records.lines).0),
            (SPOOLING, Side::Weir, &|| weir(&spooling_job(), records.lines).0),
            ("Bare consumer", Side::RawLimit, &|| bare::consumer(records)),
        ],
    );
    tabulate(section, records.lines, [Some(&weir), Some(&spooling), flume.as_ref(), Some(&consumer)]);
    against_flume(section, &weir, flume.as_ref(), Target::AtLeast(12.0), Target::None);
    if let Some(flume) = &flume {
        let size = |contender: &Measured| median(&contender.runs, |run| run.stored_bytes.unwrap());
        section.judge(
            "Weir's files, of the size of Flume's",
            100.0 * size(&weir) / size(flume),
            "%",
            Target::AtMost(110.0),
        );
        section.judge(
            "Weir's rate with `spool = always`, to Flume's",
            spooling.rate() / flume.rate(),
            " times",
            Target::None,
        );
    }
    against_limit(section, &weir, &consumer, Target::None);
}

struct Measured {
    name: &'static str,
    side: Side,
    runs: Vec<Run>,
}

impl Measured {
    fn rate(&self) -> f64 {
        median(&self.runs, Run::rate)
    }

    fn cpu_micros(&self) -> f64 {
        median(&self.runs, Run::cpu_micros_per_event)
    }
}

/// Measures Flume. If Flume fails, the failure is recorded and the other contenders are still measured.
fn run_flume(bench: &Bench, section: &mut Section, job: impl FnOnce() -> (Job, Lines)) -> Option<Measured> {
    let (job, lines) = bench.has_flume.then(job)?;
    let runs = section.attempt("Flume", |_| flume(job, lines, bench.runs))?;
    Some(Measured { name: "Flume", side: Side::Flume, runs })
}

/// Runs the contenders in turn, so that a change in the machine's load affects them all equally.
fn in_turn<const N: usize>(bench: &Bench, contenders: [Contender; N]) -> [Measured; N] {
    compile_guests(|_| ());
    let mut measured = contenders.map(|(name, side, _)| Measured { name, side, runs: Vec::new() });
    for _ in 0..bench.runs {
        for (measured, (name, _, run)) in measured.iter_mut().zip(contenders) {
            let run = run();
            eprintln!(
                "  {name}: {} events a second, {} µs each",
                rounded(run.rate()),
                rounded(run.cpu_micros_per_event())
            );
            measured.runs.push(run);
        }
    }
    measured
}

fn tabulate<const N: usize>(section: &mut Section, lines: Lines, contenders: [Option<&Measured>; N]) {
    let events = format!("{} events", grouped(lines.count));
    section.columns(&[&events, "Events a second", "Slowest to fastest", "CPU per event", "Peak memory"]);
    for contender @ Measured { name, side, runs } in contenders.into_iter().flatten() {
        let (rate, cpu_micros) = (contender.rate(), contender.cpu_micros());
        let (range, memory) = (Spread::of(runs.iter().map(Run::rate)).range(), median(runs, Run::peak_mib));
        section.row(&[
            (*name).to_owned(),
            rounded(rate),
            range,
            rounded(cpu_micros) + " µs",
            format!("{memory:.0} MiB"),
        ]);
        section.bars.push(Bar { name, side: *side, rate, cpu_micros });
    }
}

fn against_flume(section: &mut Section, weir: &Measured, flume: Option<&Measured>, rate: Target, cpu: Target) {
    let Some(flume) = flume else { return };
    section.judge("Weir's rate, to Flume's", weir.rate() / flume.rate(), " times", rate);
    section.judge("Flume's CPU per event, to Weir's", flume.cpu_micros() / weir.cpu_micros(), " times", cpu);
}

fn against_limit(section: &mut Section, weir: &Measured, limit: &Measured, target: Target) {
    let what = format!("Weir's rate, of the raw limit ({})", limit.name.to_lowercase());
    section.judge(&what, 100.0 * weir.rate() / limit.rate(), "%", target);
}
