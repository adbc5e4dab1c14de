//! What `weir init` refuses, and that a refusal leaves nothing behind.

use std::fs;

use super::Newcomer;
use crate::support::assert_mentions;

const EVENT: &str = "{\"ts\":\"2020-07-21T06:00:00Z\",\"user\":\"ana\"}\n";

#[test]
fn a_missing_or_wrong_flag_is_named_and_nothing_is_written() {
    let user = Newcomer::new();
    user.write("a.log", EVENT).write("empty.log", "");
    let cases: [(&[&str], &str); 12] = [
        (&[], "--from is missing"),
        (&["--from", "files"], "--path is missing"),
        (&["--from", "kafka", "--topic", "t"], "--brokers is missing"),
        (&["--from", "kafka", "--path", "a.log"], "--from does not agree"),
        (&["--path", "nowhere/*.log"], "no file matches"),
        (&["--path", "empty.log"], "--sample"),
        (&["--path", "a.log", "--sample", "absent"], "cannot read absent"),
        (&["--path", "a.log", "--time-zone", "UTC+8"], "--time-zone \"UTC+8\" is not a zone"),
        (&["--path", "a.log", "--time-field", "tss"], "The sample has times in ts"),
        (&["--path", "a.log", "--source-table", "t"], "--source-table is for a change stream"),
        (&["--path", "a.log", "--to", "ftp://a/b"], "hdfs.path"),
        (&["--path", "new/job/*", "--sample", "a.log"], "would read its own file"),
    ];
    for (flags, message) in cases {
        assert_mentions(&user.weir(&[&["init", "new/job"], flags].concat()).expect_code(1).log, &[message]);
        assert!(!user.0.path("new").exists(), "{flags:?}");
    }
    let expanded_glob = user.weir(&["init", "--path", "a.log", "empty.log"]).expect_code(1);
    assert_mentions(&expanded_glob.log, &["put the glob in quotes"]);
}

#[test]
fn a_file_is_replaced_only_with_force() {
    let user = Newcomer::new();
    user.write("a.log", EVENT).write("job/table.schema", "mine STRING");
    let read = |name| fs::read_to_string(user.0.path("job").join(name)).ok();

    assert_mentions(&user.weir(&["init", "job", "--path", "a.log"]).expect_code(1).log, &["table.schema", "--force"]);
    assert_eq!((read("table.schema").as_deref(), read("agent.conf")), (Some("mine STRING"), None));

    user.init(&["--path", "a.log", "--force"]);
    assert_eq!(read("table.schema").as_deref(), Some("ts TIMESTAMP,\nuser STRING\n"));
    assert_eq!(fs::read_dir(user.0.path("job")).unwrap().count(), 2);
}
