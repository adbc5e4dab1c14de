//! The settings that `weir check` suggests in place of Java interceptors work when pasted exactly as printed.

use std::fs;

use serde_json::{Value, json};

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::process::{Exit, Process};
use crate::support::store::Store;

/// A job whose interceptors `i1`, `i2` and so on are these classes.
fn job_with(classes: &[&str]) -> Job {
    let mut job = Job::plain(Store::Local);
    let names: Vec<_> = (1..=classes.len()).map(|number| format!("i{number}")).collect();
    job.config.source("interceptors", names.join(" "));
    for (name, class) in names.iter().zip(classes) {
        job.config.source(&format!("interceptors.{name}.type"), format!("com.example.time.{class}"));
    }
    job
}

/// Saves the suggested lines as `weir.conf`, and returns them.
fn paste_suggestions(job: &Job) -> String {
    let said = job.run(&["check"]).expect_code(1).output();
    let lines: String = said.split_inclusive('\n').filter(|line| line.starts_with("      a1.")).collect();
    fs::write(job.path("weir.conf"), &lines).unwrap();
    lines
}

fn run_with_both_files(job: &Job, args: &[&str]) -> Exit {
    Process::spawn(job.command(args).args(["-f", "weir.conf"])).wait().expect_code(0)
}

#[test]
fn every_suggestion_passes_check() {
    let expected = [
        ("TimestampAndTableNameInterceptor$Builder", "type = event-time"),
        ("TimestampFilter$Builder", "maxAge = 7d"),
        ("TimeStampInterceptor$TsBuilder", "field = ts"),
        ("LogETLInterceptor$Builder", "matches = "),
        ("DropDuplicatedEventsInterceptor$Builder", "type = dedupe"),
        ("MD5Interceptor$Builder", "type = mask"),
        ("ETLInterceptor$ETLBuilder", "json = true"),
        ("LogTypeInterceptor$Builder", "rule.1.contains = start"),
        ("ArraySplitter$Builder", "type = split"),
        ("CharsetInterceptor$Builder", "charset = GBK"),
        ("JSONEventToCSVInterceptor$Builder", "row = *"),
        ("AppendInterceptor$Builder", "template = "),
        ("JSONStringAttrExtractorInterceptor$Builder", "header = key"),
    ];
    let mut job = job_with(&expected.map(|(class, _)| class));
    job.config.guest("wasm.timeout", "2s");

    let lines = paste_suggestions(&job);

    for ((_, line), number) in expected.iter().zip(1..) {
        assert_mentions(&lines, &[&format!(".i{number}.{line}")]);
    }
    let checked = run_with_both_files(&job, &["check"]).output();
    assert!(!checked.contains(".interceptors.") && checked.contains("r1.i1-table: set-header"), "{checked}");
}

#[test]
fn a_suggestion_takes_over_the_values_of_the_keys_of_the_class() {
    let mut job = job_with(&["TimestampInterceptor$Builder"]);
    job.config.guest("timeField", "meta.sent").guest("zoneId", "Asia/Tokyo").guest("headerName", "timestamp");
    assert_mentions(&job.run(&["check"]).output(), &["their JSON field meta.sent"]);

    let lines = paste_suggestions(&job);

    assert_mentions(&lines, &["i1.field = meta.sent", "i1.timeZone = Asia/Tokyo"]);
    run_with_both_files(&job, &["check"]);
}

#[test]
fn there_is_no_guess_from_a_name_that_says_nothing_or_against_the_keys() {
    let cases = [
        ("UpdateInterceptor", "wasm.timeout", "2s"),
        ("TimestampInterceptor", "regex", "^(.{19})"),
        ("TimestampInterceptor", "field", "3"),
        ("TimestampInterceptor", "sourceHeader", "sent"),
        ("FieldExtractor", "fieldSeparator", "tab"),
        ("JsonInterceptor", "path", "/etc/rules.json"),
    ];
    let mut job = job_with(&cases.map(|(class, ..)| class));
    for ((_, key, value), number) in cases.iter().zip(1..) {
        job.config.source(&format!("interceptors.i{number}.{key}"), value);
    }
    assert_eq!(paste_suggestions(&job), "");
}

#[test]
fn a_header_that_a_suggestion_would_leave_unset_is_named_before_and_after_it_is_pasted() {
    let mut job = job_with(&["TimestampInterceptor$Builder"]);
    job.partition_by("%{station}/%{eventDate}/%H");
    job.config
        .source("selector.type", "multiplexing")
        .source("selector.header", "kind")
        .source("selector.default", "c1");

    let before = job.run(&["check"]).expect_code(1).output();
    paste_suggestions(&job);
    let after = run_with_both_files(&job, &["check"]).output();

    assert_mentions(&before, &["path uses the header \"station\"", "selector uses the header \"kind\""]);
    assert_mentions(&after, &["no header \"station\"", "no header \"kind\""]);
    assert_eq!([before.matches("uses the header").count(), after.matches("no header").count()], [2, 2]);
}

#[test]
fn the_suggestions_for_the_most_copied_classes_do_what_those_do() {
    let job = job_with(&["LogETLInterceptor$Builder", "LogTypeInterceptor$Builder", "TimestampAndTableName$Builder"]);
    paste_suggestions(&job);
    let sample = [r#"{"ts":1595312507,"table":"start"}"#, r#"1595312507640|{"ts":1595312507640,"table":"t"}"#, "15|{}"];
    fs::write(job.path("sample"), sample.join("\n")).unwrap();

    let tried = run_with_both_files(&job, &["try", "--json", "sample"]).stdout;

    let fates: Vec<Value> = tried.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let headers =
        |table, time, topic| json!({"eventDate": "2020-07-21", "tableName": table, "timestamp": time, "topic": topic});
    assert_eq!(fates[0]["events"][0]["headers"], headers("start", "1595312507000", "topic_start"));
    assert_eq!(fates[1]["events"][0]["headers"], headers("t", "1595312507640", "topic_event"));
    assert_eq!(fates[2]["outcome"], "dropped");
}

#[test]
fn a_class_that_looks_things_up_is_sent_to_a_guest_of_its_own() {
    let lines = paste_suggestions(&job_with(&["GeocodeEnrichingInterceptor$Builder"]));
    assert_mentions(&lines, &["i1.type = modules/lookup.wasm", "i1.wasm.data.table = "]);
}
