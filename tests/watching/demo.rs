//! `weir demo --watch`, which serves the status page and prints commands to try.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::process::{Process, Signal};
use crate::support::store::Store;
use crate::support::wait::wait_for;

#[test]
fn the_watched_demo_serves_the_page_and_its_commands_work_as_pasted() {
    let job = Job::unchanged(Store::Local);
    let mut demo = Process::spawn(job.weir().args(["demo", "--watch", "it's a $folder"]));
    let printed = wait_for("the invitation", || Some(demo.stdout()).filter(|text| text.contains("Ctrl-C")));
    let url = printed.split_whitespace().find(|word| word.starts_with("http://127.0.0.1:")).unwrap();
    let web: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let get = |path: &str| web.get(format!("{url}{path}")).call().unwrap().body_mut().read_to_string().unwrap();
    let overview = || serde_json::from_str::<Value>(&get("page/overview.json")).unwrap();
    assert_mentions(&get(""), &["<title>Weir</title>"]);
    demo.wait_until("data to flow", || overview()["headline"] == "Data is flowing");

    // Run the commands from another folder, and without `weir` on the path.
    fs::create_dir(job.path("elsewhere")).unwrap();
    let paste = |line: &str| {
        Process::spawn(Command::new("/bin/sh").args(["-c", line]).env_clear().current_dir(job.path("elsewhere"))).wait()
    };
    let commands: Vec<_> = printed.lines().filter(|line| line.starts_with("  ")).collect();
    let [top, shadow, swap, rollback, unfit, edit] = commands.try_into().unwrap();
    assert_mentions(&paste(top).expect_code(0).stdout, &["source r1"]);
    paste(shadow).expect_code(0);
    assert_mentions(&paste(swap).expect_code(0).stdout, &["now runs", "event-time-2.wasm"]);
    assert_mentions(&paste(rollback).expect_code(0).stdout, &["now runs event-time ("]);
    assert_eq!(overview()["flows"][0]["guests"][0]["swaps"].as_array().unwrap().len(), 2);
    paste(unfit).expect_code(1);
    assert_eq!(overview()["problems"][0]["title"], "The interceptor r1.i1 refused a new module");
    paste(edit).expect_code(0);
    demo.wait_until("lines to be dropped", || overview()["dropped"]["total"] != "0");

    let exit = demo.end_with(Signal::INT).expect_code(0);
    assert_eq!(exit.logged_at("ERROR").iter().filter(|line| !line.contains("mask")).count(), 0, "{}", exit.log);
}
