//! The logger and null sinks.

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::store::Store;

fn job_with_sink(r#type: &str) -> Job {
    let mut job = Job::plain(Store::Local);
    job.config.remove("sinks.k1.hdfs").set("sinks.k1.type", r#type);
    job
}

#[test]
fn the_logger_shows_as_much_of_each_body_as_it_is_told_to() {
    let mut job = job_with_sink("logger");
    job.config.set("sinks.k1.maxBytesToLog", 20);
    job.log("a.log").append("short\nthis line is longer than twenty bytes\n");
    let ran = job.run(&["run", "--drain"]).expect_code(0);
    assert_mentions(
        &ran.log,
        &["k1: Event: { headers:{", " body: 73 68 6F 72 74 ", " short }", " this line is longer  }"],
    );
}

#[test]
fn the_null_sink_moves_its_source_on() {
    let mut job = job_with_sink("org.apache.flume.sink.NullSink");
    job.config.set("sinks.k1.logEveryNEvents", 3);
    let log = job.log("a.log");
    log.append("a\nb\nc\n");
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["k1: discarded 3 events"]);
    assert_eq!(job.position(&log), Some(6));
}
