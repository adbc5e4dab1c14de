//! Logs that the real logrotate rotates and compresses, on default settings.

use std::fs;
use std::process::Command;

use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::store::Store;

const STYLES: [&str; 9] = [
    "create",
    "create\ncompress",
    "create\ncompress\ndelaycompress",
    "nocreate\ncompress\ncompresscmd /usr/bin/xz\ncompressext .xz",
    "create\ncompress\ndateext\ndateformat -%Y%m%d-%s",
    "create\ncompress\nextension .log",
    "create\ncompress\nolddir old\ncreateolddir",
    "copytruncate",
    "copytruncate\ncompress",
];

fn logrotate(job: &Job, style: &str) {
    let (rules, log) = (job.path("logrotate.conf"), job.log("a.log").path);
    fs::write(&rules, format!("{} {{\nrotate 9\n{style}\n}}\n", log.display())).unwrap();
    if style.contains("%s") {
        // logrotate refuses to rotate twice to the same name, and the name has the time in seconds.
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    let mut command = Command::new("logrotate");
    command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").arg("--force").arg("--state").arg(job.path("logrotate.state"));
    assert!(command.arg(rules).status().expect("logrotate is not installed").success(), "{style}");
}

#[test]
fn what_is_rotated_while_the_agent_is_down_is_delivered_once() {
    for (style, pattern) in STYLES.into_iter().flat_map(|style| [(style, ".*log"), (style, "a.*")]) {
        println!("{style:?}, following {pattern}");
        let mut job = Job::unchanged(Store::Local);
        job.follow(pattern);
        let log = job.log("a.log");
        log.append(numbered(0..100));
        job.drain();
        for start in [100, 200, 300] {
            log.append(numbered(start..start + 100));
            logrotate(&job, style);
        }
        log.append(numbered(400..500));
        job.drain();
        logrotate(&job, style);
        assert_eq!(job.drain()["read"], 0);
        job.assert_exact_and_verified(0..500);
    }
}

#[test]
fn what_is_rotated_under_a_running_agent_is_delivered_once() {
    for (style, pattern) in STYLES.into_iter().zip([".*log", "a.*"].into_iter().cycle()) {
        println!("{style:?}, following {pattern}");
        let mut job = Job::unchanged(Store::Local);
        job.follow(pattern);
        let log = job.log("a.log");
        log.append(numbered(0..100));
        let mut agent = job.start();
        for start in [100, 200, 300] {
            log.append(numbered(start..start + 100));
            logrotate(&job, style);
        }
        log.append(numbered(400..500));
        job.wait_for_events(&mut agent, 500);
        agent.stop();
        assert_eq!(job.drain()["read"], 0);
        job.assert_exact_and_verified(0..500);
    }
}

#[test]
fn a_compressed_file_that_matches_is_read_as_its_text() {
    let mut job = Job::unchanged(Store::Local);
    job.follow(".*");
    for (start, tool) in [(0, "gzip"), (100, "bzip2"), (200, "xz")] {
        let log = job.log(tool);
        log.append(numbered(start..start + 100));
        assert!(Command::new(tool).arg(&log.path).status().unwrap().success());
    }
    job.log("zstd.zst").append(zstd::encode_all(&*numbered(300..400), 1).unwrap());
    job.drain();
    assert_eq!(job.drain()["read"], 0);
    job.assert_exact_and_verified(0..400);
}
