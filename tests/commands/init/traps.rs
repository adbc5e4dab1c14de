//! Samples and second attempts that could give a wrong table.

use serde_json::json;

use super::{Newcomer, select};
use crate::support::assert_mentions;

#[test]
fn a_loggers_time_beats_a_date_inside_the_event() {
    let user = Newcomer::new();
    user.write(
        "a.log",
        r#"2026-03-01 10:00:00.123 INFO {"user":{"created_at":"2010-01-01T00:00:00Z"},"version":1.10}"#.to_owned()
            + "\n",
    );
    let rows = user.drain(&user.init(&["--path", "a.log"])).1;
    assert_eq!(select(&rows, "dt version"), json!([["2026-03-01", "1.10"]]));
}

#[test]
fn a_price_in_a_change_stream_may_later_have_a_fraction() {
    let change = |price| {
        format!(r#"{{"database":"d","table":"t","type":"insert","ts":1595312507,"data":{{"price":{price}}}}}"#) + "\n"
    };
    let user = Newcomer::new();
    let report = user.write("a.log", change("10")).init(&["--path", "a.log"]);
    user.write("a.log", change("10") + &change("9.99"));
    assert_eq!(select(&user.drain(&report).1, "data/price"), json!([[10.0], [9.99]]));
}

#[test]
fn a_job_that_is_written_again_fills_a_new_table_and_says_that_an_old_one_stays() {
    let user = Newcomer::new();
    user.write("a.log", "{\"ts\":1595312507}\n");
    assert_eq!(user.drain(&user.init(&["--path", "a.log"])).1.len(), 1);
    assert_mentions(&user.init(&["--path", "a.log", "--force"])["notes"].to_string(), &["has run before"]);
    assert_eq!(user.drain(&user.init(&["--path", "a.log", "--force", "--to", "second"])).1.len(), 1);
}

#[test]
fn a_glob_that_matches_a_backup_is_refused() {
    let user = Newcomer::new();
    user.write("logs/a.log", "{\"ts\":1595312507}\n").write("logs/a.log.bak", "{\"ts\":1595312507}\n");
    assert_mentions(&user.weir(&["init", "job", "--path", "logs/a.log*"]).expect_code(1).log, &["a.log.bak", "twice"]);
}

#[test]
fn a_metastore_that_is_down_stops_neither_init_nor_the_events() {
    let (user, port) = (Newcomer::new(), crate::support::network::free_port());
    user.write("a.log", "{\"ts\":1595312507}\n");
    let report =
        user.init(&["--path", "a.log", "--metastore", &format!("thrift://127.0.0.1:{port}"), "--table", "ods.a"]);
    let configuration = std::fs::read_to_string(report["configuration"].as_str().unwrap()).unwrap();
    assert_mentions(&configuration, &["hive.database = ods", "hive.table = a"]);
    assert_eq!(user.drain(&report).1.len(), 1);
}
