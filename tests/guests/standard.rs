//! `filter`, `set-header`, `reshape`, `mask`, `dedupe`, `split` and `parse` in the real sandbox. Each guest also has
//! unit tests.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use crate::support::job::Job;
use crate::support::lines::{joined, numbered};
use crate::support::store::Store;
use crate::support::{assert_mentions, checkout};

const GUESTS: [&str; 6] = ["dedupe", "split", "filter", "set-header", "mask", "reshape"];

/// Each interceptor is named after its type. `keys` has a line such as `mask.field = phone` for each setting.
fn job_with(guests: &[&str], keys: &str) -> Job {
    let mut job = Job::plain(Store::Local);
    job.config.source("interceptors", guests.join(" "));
    for guest in guests {
        job.config.source(&format!("interceptors.{guest}.type"), guest);
    }
    for (key, value) in keys.lines().filter_map(|line| line.trim().split_once(" = ")) {
        job.config.source(&format!("interceptors.{key}"), value);
    }
    job
}

#[test]
fn each_csv_file_is_read_in_the_order_of_its_own_header_also_after_a_restart() {
    let parsing = || job_with(&["parse"], "parse.format = csv\nparse.columns = id, city");
    let rows = |job: &Job| BTreeSet::from_iter(job.table.events());
    let expected =
        |ids: std::ops::Range<u8>| BTreeSet::from_iter(ids.map(|id| format!(r#"{{"id":{id},"city":"Ely"}}"#)));
    let files = ["id,city\n1,Ely\n", "\u{feff}\r\nCity,ID\r\nEly,2\r\n", "3,Ely\n"];

    let job = parsing();
    files.iter().enumerate().for_each(|(index, text)| job.log(&format!("{index}.log")).append(text));
    job.drain();
    job.log("1.log").append("Ely,4\r\n");
    assert_eq!(job.drain()["rejected"], 0);
    assert_eq!(rows(&job), expected(1..5));

    let (job, spool) = crate::spooldir::spooling(parsing(), &[("deserializer.trimCarriageReturn", "true")]);
    files.iter().enumerate().for_each(|(index, text)| fs::write(spool.folder.join(index.to_string()), text).unwrap());
    job.drain();
    assert_eq!(rows(&job), expected(1..4));
}

#[test]
fn the_six_work_as_one_chain_and_every_event_is_accounted_for() {
    let mut job = job_with(
        &GUESTS,
        "dedupe.field = id
         split.field = data
         split.keepParent = true
         filter.field = type
         filter.equals = insert, update
         set-header.header = table
         set-header.field = table
         mask.field = data.phone
         mask.method = hash
         mask.hashLength = 16
         mask.wasm.data.key = mask.key
         reshape.row = id, data.name, data.phone",
    );
    job.partition_by("%{table}");
    fs::write(job.path("mask.key"), "0123456789abcdef\n").unwrap();
    let change = |id, kind, table, data| json!({"id": id, "type": kind, "table": table, "data": data}).to_string();
    let two_users =
        change(1, "insert", "users", json!([{"name": "石, Li", "phone": 138}, {"name": "Bo", "phone": null}]));
    job.log("a.log").append(joined([
        &two_users,
        &two_users,
        &change(2, "delete", "users", json!([{"name": "Al", "phone": 139}])),
        &change(3, "update", "staff", json!([{"name": "Cy", "phone": "138"}, {"name": "Di", "tel": 140}])),
        &two_users[..30].to_owned(),
    ]));

    let counts = job.drain();

    // From `printf 138 | openssl dgst -sha256 -hmac 0123456789abcdef`.
    let expected = json!({"staff": ["3,Cy,9fce3b164cdb753b"], "users": ["1,\"石, Li\",9fce3b164cdb753b", "1,Bo,"]});
    assert_eq!(json!(job.table.partitions()), expected);
    assert_eq!([&counts["read"], &counts["dropped"]], [5, 2]);
    let refusers: BTreeSet<_> = job.dead_letters().iter().map(|letter| letter["refusedBy"].to_string()).collect();
    assert_eq!(Vec::from_iter(refusers), ["\"r1.dedupe\"", "\"r1.mask\""]);
}

#[test]
fn event_time_dates_the_lines_that_parse_has_read() {
    let keys = "parse.format = key-value
         parse.delimiter = &
         event-time.field = at
         event-time.timeZone = UTC";
    let mut job = job_with(&["parse", "event-time"], keys);
    job.partition_by("%{eventDate}");
    job.log("a.log").append(b"at=1595312507&city=caf\xe9\r\nno pairs\n\nat=2020-07-22&zip=01067\n");

    let counts = job.drain();

    let expected = json!({
        "2020-07-21": [r#"{"at":1595312507,"city":"caf\\xE9"}"#],
        "2020-07-22": [r#"{"at":"2020-07-22","zip":"01067"}"#],
    });
    assert_eq!(json!(job.table.partitions()), expected);
    assert_eq!([&counts["dropped"], &counts["rejected"]], [1, 1]);
}

#[test]
fn a_misspelt_setting_is_an_error_at_its_line_that_lists_the_keys_of_the_reference_page() {
    let guests = [&GUESTS[..], &["parse"]].concat();
    let job = job_with(&guests, &String::from_iter(guests.iter().map(|guest| format!("{guest}.zzzzzzzz = 1\n"))));

    let output = job.run(&["check"]).expect_code(1).output();

    for guest in guests {
        let key = format!("sources.r1.interceptors.{guest}.zzzzzzzz");
        let problem = format!("agent.conf:{}: a1.{key}: no such setting", job.config.line_of(&key));
        assert_mentions(&output, &[&problem]);
        let help = output.lines().skip_while(|line| !line.contains(&problem)).nth(1).unwrap();
        let known: BTreeSet<_> = help.split_once("out of ").unwrap().1.split(", ").map(family_of).collect();

        let page = fs::read_to_string(checkout(&format!("docs/reference/guests/{guest}.md"))).unwrap();
        let rows = page.lines().skip_while(|line| !line.starts_with("| Key |")).skip(2);
        assert_eq!(known, rows.map_while(|row| row.split('`').nth(1)).map(family_of).collect(), "{guest}");
    }
}

fn family_of(key: &str) -> &str {
    key.split('<').next().unwrap()
}

#[test]
fn mask_cannot_be_set_to_pass_what_it_fails_on() {
    let job = job_with(&["mask"], "mask.field = phone\n mask.wasm.onFailure = pass");
    let line = job.config.line_of("sources.r1.interceptors.mask.wasm.onFailure");
    assert_mentions(
        &job.run(&["run", "--drain"]).expect_code(1).output(),
        &[&format!("agent.conf:{line}:"), "unmasked"],
    );
}

#[test]
fn an_event_that_is_too_much_for_mask_goes_to_the_dead_letters_and_not_to_the_table() {
    let job = job_with(&["mask"], "mask.field = phone\n mask.wasm.memory = 4MiB");
    let huge = json!({"phone": 138, "padding": "x".repeat(3 << 20)}).to_string();
    job.log("a.log").append(joined([r#"{"phone":137}"#, &huge, r#"{"phone":139}"#]));

    job.drain();

    assert_eq!(job.table.events(), [r#"{"phone":"***"}"#; 2]);
    let [letter] = job.dead_letters().try_into().unwrap();
    assert_mentions(letter["reason"].as_str().unwrap(), &["wasm.memory"]);
}

#[test]
fn dedupe_loses_nothing_when_a_sink_fault_rewinds_the_flow() {
    let mut job = Job::reference(Store::Local);
    job.config.source("interceptors", "i1 once").source("interceptors.once.type", "dedupe");
    // Small files make the sink close a file, and fail, while `dedupe` has seen events that are not yet committed.
    job.config.sink("rollCount", 20);
    job.log("a.log").append(numbered(0..200).repeat(2));

    let exit = job.drain_failing("close-file=2*return").expect_code(0);

    assert_mentions(&exit.log, &["failpoint", "it will be tried again"]);
    job.table.assert_exactly_once(0..200);
}
