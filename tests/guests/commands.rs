//! The `weir guest` commands that need no toolchain. `languages/` tests those that do.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::job::Job;
use crate::support::process::{Exit, Process};
use crate::support::store::Store;
use crate::support::{assert_mentions, checkout};

const LINE: &str = r#"{"app_active":{"time":1595347200000}}"#;

#[track_caller]
fn guest_in(job: &Job, folder: &str, args: &[&str]) -> Exit {
    let mut command = job.weir();
    command.current_dir(job.path(folder)).env("WEIR_CACHE", job.path("state")).env("PATH", job.path("conf"));
    Process::spawn(command.arg("guest").args(args)).wait()
}

#[track_caller]
fn guest(job: &Job, args: &[&str]) -> Exit {
    guest_in(job, "", args)
}

fn job_with(files: &[(&str, &str)]) -> Job {
    let job = Job::plain(Store::Local);
    fs::create_dir(job.path("samples")).unwrap();
    files.iter().for_each(|(name, text)| fs::write(job.path("samples").join(name), text).unwrap());
    job
}

#[test]
fn a_test_shows_a_difference_until_the_new_output_is_accepted() {
    let job = job_with(&[("a.log", LINE)]);
    guest(&job, &["test", "event-time"]).expect_code(1);
    guest(&job, &["test", "event-time", "--accept"]).expect_code(0);
    assert_eq!(guest(&job, &["test", "event-time"]).expect_code(0).stdout, "passed   samples/a.log\n");

    fs::write(job.path("samples/a.properties"), "timeZone = America/New_York\ntimeZone = Asia/Shanghai").unwrap();
    let differs = guest(&job, &["test", "event-time"]).expect_code(1);
    let lines = ["-  header   eventDate = \"2020-07-21\"\n", "+  header   eventDate = \"2020-07-22\"\n", "--accept"];
    assert_mentions(&differs.output(), &lines);
    let report = guest(&job, &["test", "event-time", "--json"]).expect_code(1).json();
    assert_eq!((&report["passed"], &report["samples"][0]["result"]), (&json!(false), &json!("differs")));
    guest(&job, &["test", "event-time", "--set", "timeZone=UTC"]).expect_code(0);
}

#[test]
fn a_tests_clock_stands_still() {
    let job = job_with(&[("a.log", "no time"), ("a.properties", "onError = now")]);
    for (flags, millis) in [(&[][..], "1735689600000"), (&["--now", "1970-01-01T01:00:01+01:00"], "1000")] {
        let accepted = guest(&job, &[&["test", "event-time", "--accept"], flags].concat()).expect_code(0);
        assert_mentions(&accepted.stdout, &[&format!("+  header   timestamp = \"{millis}\"")]);
    }
}

#[test]
fn flumes_interceptors_are_tested_by_name_and_the_machine_is_localhost() {
    let accepted = guest(&job_with(&[("a.log", "a")]), &["test", "host", "--set", "useIP=false", "--accept"]);
    assert_mentions(&accepted.expect_code(0).stdout, &["+  header   host = \"localhost\""]);
}

#[test]
fn samples_pass_as_windows_and_editors_save_them() {
    let (log, jsonl) = (format!("{LINE}\n{LINE}\n"), format!("{0}\n{0}\n", json!({ "body": LINE })));
    let job = job_with(&[("a.log", &log), ("b.jsonl", &jsonl), ("b.properties", "header = day\n")]);
    guest(&job, &["test", "event-time", "--accept"]).expect_code(0);
    for name in ["a.log", "a.expected", "b.jsonl", "b.properties", "b.expected"] {
        let (path, line_end) = (job.path("samples").join(name), if name == "a.log" { "\r\n" } else { " \r\n\r\n" });
        fs::write(&path, format!("\u{feff}{}", fs::read_to_string(&path).unwrap().replace('\n', line_end))).unwrap();
    }
    fs::rename(job.path("samples/b.jsonl"), job.path("samples/b.JSONL")).unwrap();
    assert_eq!(guest(&job, &["test", "event-time"]).expect_code(0).stdout.matches("passed").count(), 2);
}

#[test]
fn bad_samples_and_modules_are_reported_with_their_place_and_a_fix() {
    let files =
        [("a.log", LINE), ("a.properties", "\nwasm.memory = much"), ("b.jsonl", "\n{\"bdy\": 1}"), ("c.log", "")];
    let job = job_with(&files);
    for (args, message) in [
        (&["test", "event-time", "samples/a.log"][..], "samples/a.properties:2: wasm.memory: "),
        (&["test", "event-time", "samples/b.jsonl"], "samples/b.jsonl:2: unknown field `bdy`"),
        (&["bench", "event-time", "samples/c.log"], "samples/c.log is empty"),
        (&["test", "event-time", "samples/a.properties"], "samples/a.properties is not a sample"),
        (&["test", "event-time", "conf"], "conf has no samples"),
        (&["inspect", "samples/a.properties"], "samples/a.properties: the file is not WebAssembly"),
        (&["inspect", "gone.wasm"], "there is no file gone.wasm"),
        (&["test"], "this is not a guest's folder"),
        (&["build", "conf"], "conf/weir-guest.json: "),
        (&["list", "evnt-time"], "did you mean event-time?"),
        (&["new", "samples"], "samples is there already"),
        (&["new", "my guest"], "\"my guest\" cannot name a guest"),
    ] {
        assert_mentions(&guest(&job, args).expect_code(1).output(), &[message, "help: "]);
    }
    guest(&job, &["new", "a", "--lang", "java"]).expect_code(2);
}

#[test]
fn a_failing_guest_is_never_accepted_as_expected() {
    let job = job_with(&[("a.log", &format!("{LINE}\n{}", "x".repeat(8 << 20)))]);
    let failed = guest(&job, &["test", "event-time", "--accept", "--set", "wasm.memory=4MiB"]).expect_code(1);
    assert_mentions(&failed.stdout, &["failed   samples/a.log", "event 2: the guest ran out of memory"]);
    assert!(!job.path("samples/a.expected").exists());
}

#[test]
fn a_build_names_the_command_that_installs_a_missing_tool() {
    let job = job_with(&[]);
    for (language, install) in [
        ("rust", "rustup target add wasm32-unknown-unknown"),
        ("go", "brew install go"),
        ("c", "pipx install ziglang"),
        ("python", "pip install -r requirements-dev.txt"),
        ("js", "npm install"),
    ] {
        guest(&job, &["new", language, "--lang", language]).expect_code(0);
        let failed = guest_in(&job, &format!("{language}/samples"), &["build"]).expect_code(1);
        assert_mentions(&failed.log, &["cannot find ", install]);
    }
}

#[test]
fn in_a_guests_folder_commands_need_no_module_until_its_source_changes() {
    let job = job_with(&[]);
    guest(&job, &["new", "dated", "--lang", "go"]).expect_code(0);
    fs::write(job.path("dated/dated.wasm"), fs::read(checkout("host/guests/event-time.wasm")).unwrap()).unwrap();
    fs::write(job.path("dated/samples/more.log"), LINE).unwrap();
    assert_mentions(&guest_in(&job, "dated", &["test", "samples/more.log", "--accept"]).stdout, &["2020-07-21"]);
    assert_eq!(guest_in(&job, "dated/weir", &["inspect", "--json"]).expect_code(0).json()["module"], "../dated.wasm");
    guest_in(&job, "dated", &["publish", "../live.wasm"]).expect_code(0);
    assert!(fs::read(job.path("live.wasm")).unwrap() == fs::read(job.path("dated/dated.wasm")).unwrap());

    let later = SystemTime::now() + Duration::from_secs(60);
    fs::File::open(job.path("dated/weir/weir.go")).unwrap().set_modified(later).unwrap();
    assert_mentions(
        &guest(&job, &["test", "dated"]).expect_code(1).log,
        &["building dated/dated.wasm", "cannot find go"],
    );
}

#[test]
fn inspect_gives_a_modules_world_imports_size_and_digest() {
    let module = fs::read(checkout("host/guests/event-time.wasm")).unwrap();
    let found = guest(&job_with(&[]), &["inspect", "event-time", "--json"]).expect_code(0).json();
    assert_eq!((&found["world"], &found["size"]), (&json!("batch-interceptor"), &json!(module.len())));
    assert_eq!(found["digest"], format!("{:x}", Sha256::digest(&module)));
    assert!(found["imports"].as_array().unwrap().contains(&json!("weir:interceptor/host@1.0.0")), "{found}");
}

#[test]
fn a_bench_counts_events_by_their_outcome_and_measures_memory() {
    let job = job_with(&[("a.log", &format!("{LINE}\nno time\n")), ("a.properties", "onError = reject")]);
    let figures = guest(&job, &["bench", "event-time", "--for", "10ms", "--json"]).expect_code(0).json();
    let [events, rejected, memory] = ["events", "rejected", "memory"].map(|name| figures[name].as_u64().unwrap());
    assert!(events > 0 && rejected * 2 == events && memory > 0, "{figures}");
    assert!(figures["eventsPerSecond"].as_u64() > Some(0), "{figures}");
}

#[test]
fn the_list_has_each_built_in_guest_with_its_keys() {
    let job = job_with(&[]);
    assert_mentions(&guest(&job, &["list"]).expect_code(0).stdout, &["event-time\n", "timeZone"]);
    assert_mentions(&guest(&job, &["list", "event-time"]).expect_code(0).stdout, &["app_active.time"]);
    assert_mentions(&guest(&job, &["list", "regex_filter"]).expect_code(0).stdout, &["The limit on backtracking\n"]);
    for listed in guest(&job, &["list", "--json"]).expect_code(0).json().as_array().unwrap() {
        assert!(listed["summary"] != "" && listed["keys"].is_array(), "{listed}");
    }
}
