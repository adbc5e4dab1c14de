//! `weir partitions`, which lists a table's partitions and prints the SQL statements that register them.

use serde_json::json;

use super::*;
use crate::support::assert_mentions;
use crate::support::table::partition_of;

on_each_store!(each_partition_is_listed_with_what_it_holds);

fn each_partition_is_listed_with_what_it_holds(store: Store) {
    let mut job = delivered(store, 0..1000);
    job.log("a.log").append(numbered(1000..2000));
    job.drain();
    // Listing a table needs neither the job's source nor its guests.
    job.config.guest("type", "absent.wasm");

    let listed = rows(&job, &[]);

    assert!(listed.keys().eq(generated(0..2000).keys()));
    for (partition, events) in generated(0..2000) {
        let files = Vec::from_iter(job.table.published().into_iter().filter(|file| partition_of(file) == partition));
        let bytes: usize = files.iter().map(|file| job.table.bytes(file).len()).sum();
        let found = ["events", "files", "bytes", "unknownFiles", "state"].map(|key| listed[&partition][key].clone());
        assert_eq!(found, [json!(events), json!(2), json!(bytes), json!(0), json!("open")], "{partition}");
    }
    assert_eq!(rows(&job, &["dt=2020-07-2*"]).len(), 2);
    let text = job.run(&["partitions"]).expect_code(0).stdout;
    assert_mentions(&text, &["PARTITION", DAY, "5 partitions in ", "2,000 events, 10 files"]);
    assert_mentions(&job.run(&["partitions", "dt=2021"]).expect_code(1).log, &["no partition \"dt=2021\""]);
}

#[test]
fn files_with_no_manifest_entry_and_files_in_use_are_not_passed_off_as_counted() {
    let job = delivered(Store::Local, 0..100);
    put(&job, FLUME_FILE, b"old\n");
    put(&job, &format!("{FLUME_FILE}1.tmp"), b"open\n");
    put(&job, &format!("{DAY}/.startlog.1595312507640.crc"), b"");

    let row = &rows(&job, &[])[DAY];
    let events = generated(0..100)[DAY];
    assert_eq!(["events", "files", "unknownFiles", "filesInUse"].map(|key| &row[key]), [events, 2, 1, 1]);
    let text = job.run(&["partitions"]).expect_code(0).stdout;
    assert_mentions(&text, &[&format!("{events}+?"), "1 file with no account", "1 file in use"]);
}

#[test]
fn the_state_is_that_of_the_marker() {
    let mut job = Job::reference(Store::Local);
    job.config.sink("complete.after", "2h").sink("complete.maxBadShare", "100%");
    for numbers in [0..500, 500..510] {
        job.log("a.log").append(numbered(numbers));
        job.drain();
    }
    put(&job, "dt=2020-07-19/startlog.1595312507640", b"old\n");
    put(&job, "dt=2020-07-01/_HELD", b"9% of the events were rejected\n");
    put(&job, "dt=2020-07-02/_SUCCESS", b"");

    let text = job.run(&["partitions"]).expect_code(0).stdout;

    for (partition, state) in [
        (DAY, "complete, revision 2"),
        ("dt=2020-07-19", ", changed since"),
        ("dt=2020-07-01", "held back: 9% of the events were rejected"),
        ("dt=2020-07-02", "marked by another program"),
        ("dt=unknow", "open"),
    ] {
        assert!(text.lines().any(|line| line.starts_with(partition) && line.ends_with(state)), "{partition}:\n{text}");
    }
    let row = &rows(&job, &[DAY])[DAY];
    assert_eq!((&row["revision"], &row["late"]), (&json!(2), &json!(generated(0..510)[DAY])));
}

#[test]
fn a_digest_picks_what_its_module_touched() {
    let mut job = filed_by_key(Store::Local, "k=%{key}", &["a", "b", "b"]);
    let account = job.table.assert_matches_manifest().files.into_values().next().unwrap();
    let digest = account["stretches"][0]["lineage"]["guests"][0]["digest"].as_str().unwrap().to_owned();
    let touched = job.table.published();
    job.config.remove("sources.r1.interceptors");
    for folder in ["k=b", "k=c"] {
        job.config.sink("path", job.table.path(&format!("{folder}%{{none}}")));
        job.log("a.log").append("more\n");
        job.drain();
    }
    job.partition_by("k=%{key}");

    let listed = rows(&job, &["--guest", &digest[..6].to_uppercase()]);

    assert_eq!(Vec::from_iter(listed.keys()), ["k=a", "k=b"]);
    assert_eq!(listed["k=b"]["events"], 3);
    assert_eq!(listed["k=b"]["touched"], json!({"events": 2, "files": [touched[1]]}));
    let refusal = job.run(&["partitions", "--guest", "xyz"]).expect_code(1).log;
    assert_mentions(&refusal, &["no module", &digest[..12], "r1.i1"]);
}

#[test]
fn tables_that_share_a_root_or_an_agent_are_told_apart() {
    let mut job = Job::plain(Store::Local);
    job.config.set("channels", "c1 c2 c3").source("channels", "c1 c2 c3").set("sinks", "k1 k2 k3");
    for (number, path) in [(2, "b-%{none}2"), (3, "a-inner/%{none}3")] {
        job.config.copy("sinks.k1", &format!("sinks.k{number}")).set(&format!("channels.c{number}.type"), "memory");
        job.config.set(&format!("sinks.k{number}.channel"), format!("c{number}"));
        job.config.set(&format!("sinks.k{number}.hdfs.path"), job.table.path(path));
    }
    job.partition_by("a-%{none}");
    job.log("a.log").append("one\n");
    job.drain();

    assert_mentions(&job.run(&["partitions"]).expect_code(1).log, &["several tables", "--sink k1", "--sink k3"]);
    for (sink, partition) in [("k1", "a-"), ("k2", "b-2"), ("k3", "3")] {
        assert_eq!(Vec::from_iter(rows(&job, &["--sink", sink]).into_keys()), [partition]);
        let report = job.run(&["verify", "--json", "--sink", sink]).expect_code(0).json();
        assert_eq!([&report["files"], &report["flows"][0]["copied"]], [1, 2]);
    }
    job.config.set("sinks", "k1 k2");
    assert_eq!(Vec::from_iter(rows(&job, &[]).into_keys()), ["a-", "b-2"]);
    assert_mentions(&job.run(&["partitions", "--sql", "t"]).expect_code(1).log, &["different folders", "--sink k1"]);
}

#[test]
fn statements_keep_values_and_names_as_text() {
    let job = filed_by_key(Store::Local, "k=%{key}", &["x');\n${a}\\", ""]);

    let printed = job.run(&["partitions", "--sql", "ods.`order`"]).expect_code(0);

    let values = r"(`k`='x\047)\073\012\044{a}\134')";
    let location = format!(r"'file://{}/k=x%27)\073%0A\044%7Ba}}%5C'", job.table.root);
    assert_eq!(
        printed.stdout,
        format!("ALTER TABLE `ods`.`order` ADD IF NOT EXISTS PARTITION {values} LOCATION {location};\n")
    );
    assert_mentions(&printed.log, &["\"k=__HIVE_DEFAULT_PARTITION__\" is left out"]);
    assert_mentions(&job.run(&["partitions", "--sql", "t; DROP TABLE t"]).expect_code(1).log, &["cannot name a table"]);
}

#[test]
fn a_path_without_column_names_is_told_what_to_do() {
    let mut job = Job::plain(Store::Local);
    let sql = |job: &Job, more: &[&str]| job.run(&[&["partitions", "--sql", "t"], more].concat());
    assert_mentions(&sql(&job, &[]).expect_code(1).log, &["no PARTITIONED BY", &job.table.root]);

    job.partition_by("%{topic}/%Y%m%d");
    put(&job, "a/20200721/f", b"1\n");
    put(&job, "b/20200721/f", b"2\n");
    assert_mentions(&sql(&job, &[]).expect_code(1).log, &["name=value", "--columns"]);
    assert_mentions(&sql(&job, &["--columns", "topic,dt"]).expect_code(0).stdout, &["(`topic`='b', `dt`='20200721')"]);
    let clash = sql(&job, &["--columns", "dt"]).expect_code(1);
    assert!(clash.stdout.is_empty() && clash.log.contains("would both be"), "{clash:?}");
    assert_mentions(
        &sql(&job, &["--columns", "dt", "b"]).expect_code(0).stdout,
        &["(`dt`='20200721')", "/b/20200721'"],
    );
}
