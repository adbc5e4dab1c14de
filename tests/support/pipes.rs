//! Builds a job of several small flows. Each flow is a source, a memory channel and a sink, which all have the same
//! name.

use std::fs;

use serde_json::Value;

use super::config::Config;
use super::files_below;
use super::job::Job;
use super::store::Store;

/// Builds a job with one flow for each tuple of a name, the source's keys and the sink's keys.
///
/// Keys are written as in `type = seq; totalEvents = 3`. In a value, `HOME` stands for the job's folder, and `NAME` for
/// the flow's name.
pub fn job_of<S: AsRef<str>>(pipes: impl IntoIterator<Item = (S, String, String)>) -> Job {
    let mut job = Job::plain(Store::Local);
    let (home, mut names) = (job.path("").display().to_string(), Vec::new());
    job.config = Config::parse("");
    for (name, source, sink) in pipes {
        let name = name.as_ref().to_owned();
        let source = format!("{source}; channels = NAME; checkpoint.interval = 100ms");
        let channel = "type = memory; capacity = 10000; transactionCapacity = 1000".to_owned();
        for (kind, keys) in [("sources", source), ("channels", channel), ("sinks", sink + "; channel = NAME")] {
            for (key, value) in keys.split("; ").map(|pair| pair.split_once(" = ").unwrap()) {
                job.config.set(&format!("{kind}.{name}.{key}"), value.replace("NAME", &name).replace("HOME/", &home));
            }
        }
        names.push(name);
    }
    for kind in ["sources", "channels", "sinks"] {
        job.config.set(kind, names.join(" "));
    }
    job
}

/// The keys of a source that follows the log named after its flow.
pub fn from_log() -> String {
    "type = taildir; filegroups = f; filegroups.f = HOME/middlelog/NAME; positionFile = HOME/conf/NAME.json".to_owned()
}

/// The keys of a sink that writes text files into this partition of the job's table.
pub fn to_table(partition: &str) -> String {
    format!(
        "type = hdfs; hdfs.path = HOME/start-log/{partition}; hdfs.fileType = DataStream; hdfs.rollCount = 0; hdfs.rollSize = 0"
    )
}

/// The dead letters of all the job's flows, including those in open files. A partly written dead letter is skipped.
pub fn dead_letters(job: &Job) -> Vec<Value> {
    let mut files = files_below(&job.path(""));
    files.retain(|file| file.parent().unwrap().ends_with("dead-letters"));
    files.sort();
    let text: String = files.iter().filter_map(|file| fs::read_to_string(file).ok()).collect();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}
