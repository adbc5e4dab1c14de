//! The status page in a real browser, `weir top` and `weir init` in a real terminal, and `weir demo --watch`.

mod browser;
mod demo;
mod init;
mod page;
mod proxy;
mod terminal;
mod top;

use std::fs;

use crate::support::job::Job;
use crate::support::process::Process;
use crate::support::store::Store;
use crate::swaps::guests::{TestGuest, on};

/// Hostile names, which would become an HTML element or clear a terminal if they were not escaped.
const PARTITION: &str = "<b>bold\u{9b}2J";
const MODULE: &str = "<img src=x>\x1b[2J.wasm";
const GUESTS_WORDS: &str = "<marquee id=hunter2";

/// Starts an agent with `--http`, and returns the address too.
fn serve(job: &Job) -> (Process, String) {
    const LISTENING: &str = "--http: listening on ";
    let mut agent = Process::spawn(&mut job.command(&["run", "--http", "127.0.0.1:0"]));
    agent.wait_for_log(": running");
    let address = agent.log().split_once(LISTENING).unwrap().1.split_whitespace().next().unwrap().to_owned();
    (agent, address)
}

/// A job that files each line in a partition named after its text. The guest stops the flow at a line that starts with
/// `!`.
fn unruly_job() -> Job {
    let mut job = Job::plain(Store::Local);
    let each = "(call $choose (local.get $outcome) (i32.const 1)
        (call $pair <<line>> (local.get $body) (local.get $length)) (i32.const 1))";
    let trap = on('!', &format!("(call $log (i32.const 3) <<{GUESTS_WORDS}>>) unreachable"));
    let module = TestGuest::plain(each.to_owned() + &trap).component();
    fs::write(job.path("guest.wasm"), &module).unwrap();
    fs::write(job.path(MODULE), another_build(module)).unwrap();
    job.config.source("interceptors", "i1").guest("type", "guest.wasm").guest("wasm.onFailure", "stop");
    job.partition_by("%{line}");
    job
}

/// Appends an empty custom section, which gives the module another digest.
fn another_build(module: Vec<u8>) -> Vec<u8> {
    [module, vec![0, 2, 1, b'x']].concat()
}
