//! All five languages in one agent.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::modules::{Language, job};
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::process::Process;

const BACKLOG_BYTES: u64 = 1 << 20;

/// Writes lines faster than the agent reads them, and computes what the table must hold in the end.
#[derive(Default)]
struct Load {
    next: u64,
    partitions: BTreeMap<String, Vec<String>>,
    too_long: usize,
}

impl Load {
    fn top_up(&mut self, job: &Job) {
        let log = job.log("a.log");
        while log.size() < job.position(&log).unwrap_or(0) + BACKLOG_BYTES {
            log.append((0..1000).map(|_| self.lines()).collect::<String>());
        }
    }

    fn lines(&mut self) -> String {
        self.next += 1;
        let line = format!("{:09} {}", self.next, ".".repeat(190));
        let mut expect =
            |partition: &str, body: &str| self.partitions.entry(partition.into()).or_default().push(body.into());
        match self.next % 100 {
            0 => {
                self.too_long += 1;
                line.repeat(3) + "\n"
            }
            1 => {
                expect("of-----", &format!("#{line}"));
                format!("#{line}\n")
            }
            // The first guest splits this line, and only the later guests measure the parts.
            2 => {
                ["a", "b"].iter().for_each(|part| expect("of--201-201-201-201", &format!("{part}{line}")));
                format!("a{line}|b{line}\n")
            }
            rest => {
                expect("of-200-200-200-200-200", &line);
                (line + "\n").repeat(if rest % 10 == 3 { 2 } else { 1 })
            }
        }
    }
}

fn flow_status(job: &Job) -> Value {
    Process::spawn(job.weir().args(["status", "--json"])).wait().expect_code(0).json()["flows"][0].clone()
}

fn inode_of_compiled(job: &Job, digest: &str) -> u64 {
    let mut entries = fs::read_dir(job.path("state/compiled")).unwrap().map(Result::unwrap);
    entries.find(|entry| entry.file_name().to_string_lossy().starts_with(digest)).unwrap().metadata().unwrap().ino()
}

#[test]
#[ignore = "needs the guests' toolchains"]
fn five_languages_run_as_one_chain_and_python_replaces_rust_under_load() {
    let (mut job, mut load) = (job(), Load::default());
    job.config.source("interceptors", "rust go c python js").source("interceptors.rust.maxLength", 500);
    for language in Language::ALL {
        let name = language.name();
        job.config.source(&format!("interceptors.{name}.type"), language.template().display());
        job.config.source(&format!("interceptors.{name}.header"), &name);
    }
    job.partition_by("of-%{rust}-%{go}-%{c}-%{python}-%{js}");
    let (log, python) = (job.log("a.log"), Language::Python.template());
    let digest = format!("{:x}", Sha256::digest(fs::read(python).unwrap()));
    let compiled = inode_of_compiled(&job, &digest);
    log.append("");
    let mut agent = job.start();
    let run_on = |agent: &mut Process, load: &mut Load| {
        let goal = log.size() + BACKLOG_BYTES;
        agent.wait_until("the chain to pass more events", || {
            load.top_up(&job);
            job.position(&log) > Some(goal)
        });
    };

    run_on(&mut agent, &mut load);
    let mut swap = Process::spawn(job.weir().args(["swap", "rust", "--json"]).arg(python));
    agent.wait_until("the swap", || {
        load.top_up(&job);
        swap.has_exited()
    });
    let trial = swap.wait().expect_code(0).json()["trial"].clone();
    assert!(trial["events"].as_u64() > Some(0) && trial["changed"] == 0, "{trial}");
    run_on(&mut agent, &mut load);
    // A new guest's counters start at 0, so the Python guest dropped these repeats.
    let flow = flow_status(&job);
    assert!(flow["guests"][0]["digest"] == digest && flow["counters"]["r1.rust.repeats"].as_u64() > Some(0), "{flow}");
    assert!(!flow["counters"].to_string().contains("restarts"), "an instance was replaced: {flow}");
    // A restart between a line and its repeat would let the repeat through.
    agent.wait_until("the chain to catch up", || job.position(&log) == Some(log.size()));
    agent.stop();
    log.append(load.lines());
    job.drain();

    assert!(job.table.partitions() == load.partitions, "the table differs from the log");
    assert_eq!(job.dead_letters().len(), load.too_long);
    assert_eq!(inode_of_compiled(&job, &digest), compiled, "the Python module was compiled again");
}

#[test]
#[ignore = "needs the guests' toolchains"]
fn a_guest_with_state_that_runs_out_of_memory_loses_no_event_and_the_operator_is_told() {
    // The template's guest keeps the previous event in memory, so a second event of this size does not fit.
    let (mut job, lines) = (job(), ["a", "b", "c"].map(|letter| letter.repeat(3 << 20)));
    job.config.source("interceptors", "i1").guest("type", Language::Go.template().display());
    job.config.guest("maxLength", 4 << 20).guest("wasm.memory", "12MiB");
    job.log("a.log").append(lines.join("\n") + "\n");
    let exit = job.run(&["run", "--drain"]).expect_code(0);
    assert!(job.table.events() == lines);
    assert_mentions(&exit.log, &["r1.i1: the guest ran out of memory", "without its state"]);
}
