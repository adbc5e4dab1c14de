//! Peak memory with 30 partitions open, for backlogs of several sizes and while HDFS accepts no writes.

use std::time::{Duration, Instant};

use crate::bench::Bench;
use crate::figures::{Run, grouped};
use crate::input::{Dates, Lines, Logs, Records};
use crate::measure::{compile_guests, weir, weir_watched};
use crate::report::{Section, Target};
use crate::support::job::Job;
use crate::support::own_hdfs::OwnHdfs;
use crate::support::store::Store;

/// The number of partitions in both the table and the topic.
const PARTITIONS: u64 = 30;
const STALL: Duration = Duration::from_secs(5);

pub fn memory(bench: &Bench, section: &mut Section) {
    compile_guests(|_| ());
    let backlogs =
        [30, 3].map(|divisor| Lines { count: bench.events / divisor, dates: Dates::Interleaved(PARTITIONS) });
    for (lines, is_stalled_too) in backlogs.into_iter().zip([false, true]) {
        let (logs, records) = (Logs::write(lines, 1), Records::produce(lines, PARTITIONS as i32));
        let mut peak = |name: &str, limit: f64, job: &dyn Fn() -> Job| {
            let (name, target) = (format!("{name}, {} events behind", grouped(lines.count)), Target::Under(limit));
            section.attempt(&name, |section| {
                let first = job();
                let (run, _) = weir(&first, lines);
                section.judge(&name, run.peak_mib(), " MiB", target);
                if is_stalled_too && matches!(first.table.store, Store::Hdfs(_)) {
                    let stalled = stalled(bench.cluster(), &job(), lines, run.time / 4);
                    section.judge(&format!("{name}, stalled"), stalled.peak_mib(), " MiB", target);
                }
            });
        };
        peak("Tail to a local folder", 64.0, &|| logs.job(Store::Local));
        peak("Tail to HDFS", 64.0, &|| logs.job(bench.hdfs()));
        peak("Kafka to HDFS", 128.0, &|| records.job(bench.hdfs()));
    }
}

/// Runs Weir, and freezes the only DataNode for [`STALL`] once the time `from` has passed.
fn stalled(cluster: &OwnHdfs, job: &Job, lines: Lines, from: Duration) -> Run {
    let (mut frozen, mut has_stalled) = (None::<Frozen>, false);
    let (run, _) = weir_watched(job, lines, |elapsed| match &frozen {
        None if !has_stalled && elapsed >= from => frozen = Some(Frozen::new(cluster)),
        Some(it) if it.since.elapsed() >= STALL => (frozen, has_stalled) = (None, true),
        _ => {}
    });
    assert!(has_stalled, "the run ended before the stall did");
    run
}

/// Thaws the DataNode when dropped, even after a panic, because later cases need the DataNode.
struct Frozen<'a> {
    cluster: &'a OwnHdfs,
    since: Instant,
}

impl<'a> Frozen<'a> {
    fn new(cluster: &'a OwnHdfs) -> Self {
        cluster.freeze_datanode(1);
        Self { cluster, since: Instant::now() }
    }
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        self.cluster.thaw_datanode(1);
    }
}
