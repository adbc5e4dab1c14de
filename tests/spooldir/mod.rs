//! The `spooldir` source.

mod compressed;
mod crashes;
mod files;

use std::fs;

use serde_json::Value;

use crate::support::job::Job;
use crate::support::spool::Spool;
use crate::support::store::Store;

/// Makes the job read a spool folder in place of its logs.
pub fn spooling(mut job: Job, keys: &[(&str, &str)]) -> (Job, Spool) {
    let spool = Spool::at(job.path("spool"));
    job.config.remove("sources.r1.filegroups").remove("sources.r1.positionFile").source("type", "spooldir");
    job.config.source("spoolDir", spool.folder.display()).source("pollDelay", 10).source("settleTime", "1ms");
    keys.iter().for_each(|(key, value)| _ = job.config.source(key, value));
    (job, spool)
}

/// A job whose source has only `spoolDir` and these keys.
fn on_defaults(keys: &[(&str, &str)]) -> (Job, Spool) {
    let (mut job, spool) = spooling(Job::plain(Store::Local), keys);
    job.config.remove("sources.r1.pollDelay").remove("sources.r1.settleTime").remove("sources.r1.checkpoint.");
    (job, spool)
}

fn dead_letters(spool: &Spool) -> Vec<Value> {
    let files = fs::read_dir(spool.folder.join(".flumespool/.weir/dead-letters")).into_iter().flatten();
    let text: String = files.filter_map(|file| fs::read_to_string(file.unwrap().path()).ok()).collect();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
