//! Which files a path, a folder or a glob stands for.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::process::Command;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::{Newcomer, select};
use crate::support::assert_mentions;
use crate::support::log::{Log, Rotation};
use crate::support::process::Process;

fn requests(numbers: Range<u64>) -> String {
    let line = |number| format!("10.0.0.1 - - [21/Jul/2020:14:21:47 +0000] \"GET / HTTP/1.1\" 200 {number}\n");
    numbers.map(line).collect()
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn numbers(rows: &[Value]) -> Vec<u64> {
    let mut numbers = Vec::from_iter(rows.iter().map(|row| row["bytes"].as_u64().unwrap()));
    numbers.sort_unstable();
    numbers
}

#[test]
fn a_folder_gives_each_line_of_its_access_logs_once_however_they_rotate() {
    let user = Newcomer::new();
    user.write("nginx/access.log.2.gz", gzip(requests(0..50).as_bytes()))
        .write("nginx/access.log.1", requests(50..100))
        .write("nginx/access.log", requests(100..150))
        .write("nginx/access.log.orig", requests(100..150))
        .write("nginx/error.log", "")
        .write("nginx/error.log.1", "2020/07/21 14:21:47 [error] 7#7: open() failed\n");
    let report = user.init(&["--path", "nginx"]);
    assert_mentions(&report["notes"].to_string(), &["error.log.1", "left out"]);
    assert_eq!(numbers(&user.drain(&report).1), Vec::from_iter(0..150));

    let (log, path) = (Log { path: user.0.path("nginx/access.log") }, |name| user.0.path(&format!("nginx/{name}")));
    log.append(requests(150..160));
    fs::rename(path("access.log.2.gz"), path("access.log.3.gz")).unwrap();
    fs::write(path("access.log.2.gz"), gzip(&fs::read(path("access.log.1")).unwrap())).unwrap();
    fs::remove_file(path("access.log.1")).unwrap();
    log.rotate(Rotation::CopyTruncate);
    log.append(requests(160..170));
    user.write("nginx/shop.log", requests(170..180))
        .write("nginx/access.log.bak", requests(0..50))
        .write("nginx/error.log", "2020/07/22 00:00:00 [warn] 7#7: slow\n");

    let (counts, rows) = user.drain(&report);
    assert_eq!((numbers(&rows), &counts["rejected"]), (Vec::from_iter(0..180), &json!(0)));
}

#[test]
fn a_log_that_was_just_rotated_is_sampled_from_its_copy_which_is_not_delivered() {
    let user = Newcomer::new();
    let report = user.write("access.log", "").write("access.log.1", requests(0..5)).init(&["--file", "access.log"]);
    assert_mentions(&report["notes"].to_string(), &["1 rotated file", "access.log*"]);
    assert_eq!(numbers(&user.write("access.log", requests(5..7)).drain(&report).1), [5, 6]);
}

#[test]
fn odd_characters_in_paths_stay_text_in_the_configuration_and_in_the_printed_commands() {
    let (user, odd) = (Newcomer::new(), "it's#1 \\u %Y ${env:HOME} $${a} [b] 九江\n!");
    let log = format!("{odd}/a+(1) .log");
    user.write(&log, "{\"ts\":1595312507,\"n\":1}\n").write(&format!("{odd}/aa1 .log"), "{\"n\":2}\n");

    let report = user.weir(&["init", &format!("job {odd}"), "--path", &log, "--json"]).expect_code(0).json();

    assert_eq!(report["table"], format!("file://{}", user.0.path(&format!("job {odd}/table")).display()));
    assert_eq!(select(&user.drain(&report).1, "dt n"), json!([["2020-07-21", 1]]));
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", report["next"][0].as_str().unwrap()]).env_clear().env("PATH", user.0.binary.parent().unwrap());
    assert_mentions(&Process::spawn(&mut shell).wait().expect_code(0).stdout, &["column   n = 1"]);
}
