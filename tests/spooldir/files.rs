//! Bad files, reused names, and the commands. The comparison with Flume covers the ordinary cases.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use super::{dead_letters, on_defaults, spooling};
use crate::support::job::Job;
use crate::support::spool::Spool;
use crate::support::store::Store;
use crate::support::{assert_mentions, avro};

fn plain(keys: &[(&str, &str)]) -> (Job, Spool) {
    spooling(Job::plain(Store::Local), keys)
}

#[test]
fn a_line_of_bad_bytes_is_a_dead_letter_and_the_rest_is_delivered() {
    let (job, spool) = plain(&[("basenameHeader", "true")]);
    spool.put_dated("a.log", b"one\nbad \xff\nthree\n", 1);
    spool.put(OsStr::from_bytes(b"b\xff.log"), "four");
    job.drain();

    assert_eq!(job.table.events(), ["one", "three", "four"]);
    assert_eq!(spool.names(), ["a.log.COMPLETED", "b\u{fffd}.log.COMPLETED"]);
    let [letter] = dead_letters(&spool).try_into().unwrap();
    assert_mentions(&letter.to_string(), &["inputCharset", "YmFkIP8=", r#""basename":"a.log""#]);
}

#[test]
fn a_damaged_file_is_set_aside_and_never_deleted() {
    let (mut job, spool) =
        plain(&[("deserializer", "avro"), ("deserializer.schemaType", "literal"), ("deletePolicy", "immediate")]);
    job.config.set("sinks.k1.serializer", "avro_body");
    let whole = avro::sales(&[3, 4]);
    spool.put_dated("cut.avro", &whole[..whole.len() - 20], 1);
    spool.put_dated("text.avro", "no Avro at all", 2);
    spool.put_dated("whole.avro", &whole, 3);
    job.drain();
    job.drain();

    let [file] = job.table.published().try_into().unwrap();
    assert_eq!(avro::records(&job.table.bytes(&file)).len(), 3 + 7);
    assert_eq!(spool.names(), ["cut.avro.WEIR-FAILED", "text.avro.WEIR-FAILED"]);
    assert_eq!(dead_letters(&spool).len(), 2);
}

#[test]
fn an_unreadable_file_is_reported_while_the_others_go_on() {
    let (job, spool) = plain(&[]);
    // File modes do not restrict root, and the tests may run as root.
    symlink("circle", spool.folder.join("circle")).unwrap();
    spool.put("good.log", "one\n");
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["cannot read", "circle"]);
    assert_eq!(job.table.events(), ["one"]);
}

#[test]
fn a_file_that_cannot_be_renamed_is_not_read_twice() {
    let (job, spool) = plain(&[]);
    spool.put("a.log", "one\n");
    for _ in 0..2 {
        let exit = job.drain_failing("spool-dispose=return");
        assert_mentions(&exit.expect_code(1).log, &["a.log", "cannot be put away"]);
    }
    job.drain();
    assert_eq!((job.table.events(), spool.names()), (vec!["one".to_owned()], vec!["a.log.COMPLETED".to_owned()]));
}

#[test]
fn a_name_may_be_used_again_and_a_file_that_is_renamed_back_is_read_again() {
    let (job, spool) = plain(&[]);
    let mut agent = job.start();
    for text in ["one", "two"] {
        spool.put("a.log", text);
        agent.wait_until("the rename", || !spool.folder.join("a.log").exists());
    }
    agent.stop();
    assert_eq!(spool.names().iter().filter(|name| name.ends_with(".COMPLETED")).count(), 2);

    fs::rename(spool.folder.join("a.log.COMPLETED"), spool.folder.join("a.log")).unwrap();
    job.drain();
    assert_eq!(job.table.events(), ["one", "two", "one"]);
}

#[test]
fn a_file_that_has_not_settled_is_left_alone() {
    let (job, spool) = plain(&[("settleTime", "1h")]);
    spool.put("a.log", "half a li");
    job.start().stop();
    assert_eq!((job.table.events(), spool.names()), (vec![], vec!["a.log".to_owned()]));
}

#[test]
fn an_event_past_the_limit_is_a_dead_letter_and_its_file_is_kept() {
    let (job, spool) = plain(&[("maxEventSize", "300000"), ("deletePolicy", "immediate")]);
    let lines = [300_000, 300_001, 2_000_000, 1].map(|length| "x".repeat(length));
    spool.put("a.log", lines.join("\n"));
    job.drain();
    assert_eq!(job.table.events().iter().map(String::len).collect::<Vec<_>>(), [300_000, 1]);
    assert_eq!((dead_letters(&spool).len(), spool.names()), (2, vec!["a.log.COMPLETED".to_owned()]));
}

#[test]
fn a_windows_file_can_give_the_same_events_as_a_clean_one() {
    let (job, spool) = plain(&[("deserializer.trimCarriageReturn", "true")]);
    spool.put("a.log", "\u{feff}one\r\n\r\ntwo\r\n");
    job.drain();
    assert_eq!(job.table.events(), ["one", "", "two"]);
}

#[test]
fn a_byte_order_mark_is_enough_for_utf_16() {
    let (job, spool) = plain(&[]);
    let units = || "\u{feff}one\n上é\n".encode_utf16();
    spool.put_dated("little.log", units().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), 1);
    spool.put_dated("big.log", units().flat_map(u16::to_be_bytes).collect::<Vec<_>>(), 2);
    job.drain();
    assert_eq!(job.table.events(), ["one", "上é", "one", "上é"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_waits_while_its_writer_has_it_open() {
    let (job, spool) = on_defaults(&[("deletePolicy", "immediate")]);
    let mut writer = fs::File::create(spool.folder.join("a.log")).unwrap();
    writer.write_all(b"one\ntw").unwrap();
    spool.put("b.log", "other\n");
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["a.log", "still being written"]);
    writer.write_all(b"o\n").unwrap();
    drop(writer);
    job.drain();
    assert_eq!(job.table.events(), ["other", "one", "two"]);
    assert_eq!(spool.names(), [""; 0]);
}

#[test]
fn the_rest_of_a_line_that_was_sent_is_a_dead_letter_and_its_file_is_kept() {
    let (job, spool) = plain(&[("deletePolicy", "immediate")]);
    spool.put("a.log", "one\ntw");
    assert!(job.drain_failing("spool-before-disposal=return").was_aborted());
    fs::write(spool.folder.join("a.log"), "one\ntwo\nthree\n").unwrap();
    job.drain();
    assert_eq!(job.table.events(), ["one", "tw", "three"]);
    let [letter] = dead_letters(&spool).try_into().unwrap();
    assert_eq!((letter["body"].as_str(), spool.names()), (Some("o"), vec!["a.log.COMPLETED".to_owned()]));
}

#[test]
fn a_long_line_is_cut_only_when_asked_and_try_shows_the_same() {
    let text = format!("{}\nshort\r\n", "x".repeat(700_000));
    let cut = [("deserializer.maxLineLength", "400000")];
    for (keys, lengths) in [(&[][..], &[700_000, 6][..]), (&cut, &[400_000, 300_000, 6])] {
        let (job, spool) = on_defaults(keys);
        spool.put("a.log", &text);
        job.drain();
        let (events, tried) = (job.table.events(), job.try_lines(&text));
        assert_eq!(Vec::from_iter(events.iter().map(String::len)), lengths);
        assert!(tried.iter().map(|fate| &fate["events"][0]["body"]).eq(&events));
    }
}

#[test]
fn try_says_when_it_cuts_a_body_and_shows_it_whole_when_asked() {
    let (job, _spool) = on_defaults(&[]);
    let (fits, long) = ("a".repeat(100), "九".repeat(101));
    fs::write(job.path("sample"), format!("{fits}\n{long}\n")).unwrap();
    let cut = format!(" {}… (cut: 3 more bytes, which --full shows)\n", "九".repeat(100));
    assert_mentions(&job.run(&["try", "sample"]).expect_code(0).stdout, &[&format!(" {fits}\n"), &cut]);
    assert_mentions(&job.run(&["try", "--full", "sample"]).expect_code(0).stdout, &[&format!(" {long}\n")]);
}

#[test]
fn patterns_are_javas() {
    let (job, spool) = plain(&[("includePattern", r"[\\w-.]+|.*\\Q.csv\\E")]);
    ["a-1.log", "é.log", "日志.csv"].iter().zip(1..).for_each(|(name, age)| spool.put_dated(name, name, age));
    job.drain();
    let mut events = job.table.events();
    events.sort();
    assert_eq!(events, ["a-1.log", "日志.csv"]);
}

#[test]
fn more_files_than_one_checkpoint_takes_are_all_delivered() {
    let (job, spool) = plain(&[("deletePolicy", "immediate")]);
    (0..4200).for_each(|n| fs::write(spool.folder.join(format!("{n:04}")), format!("{n}\n")).unwrap());
    job.drain();
    assert!(job.table.events().into_iter().eq((0..4200).map(|n| n.to_string())));
    assert_eq!(spool.names(), [""; 0]);
}

#[test]
fn check_and_try_see_the_folder_and_change_nothing() {
    let (mut job, spool) = plain(&[("basenameHeader", "true")]);
    spool.put("a.log", "one\ntwo\nthree\n");
    assert_mentions(&job.run(&["check", "--connect"]).expect_code(0).output(), &["files that wait: 1"]);
    let tried = job.run(&["try", "--live", "2", "--json"]).expect_code(0).stdout;
    assert_eq!(tried.lines().count(), 2);
    assert_mentions(&tried, &[r#""body":"two""#, r#""basename":"a.log""#]);
    assert_eq!(fs::read_dir(&spool.folder).unwrap().count(), 1);

    let mistyped = job.path("spoool");
    job.config.source("spoolDir", mistyped.display());
    job.run(&["check"]).expect_code(0);
    for command in [&["check", "--connect"][..], &["run"]] {
        assert_mentions(&job.run(command).expect_code(1).output(), &["spoool", "correct spoolDir"]);
    }
    assert!(!mistyped.exists());
}
