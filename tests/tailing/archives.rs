//! Compressed logs that are damaged, or that take long to check.

use std::fs;

use super::shell;
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::store::Store;

#[test]
fn an_archive_with_a_flipped_bit_gives_no_line_and_is_a_gap() {
    for (tool, extension) in [("gzip", "gz"), ("bzip2 -1", "bz2"), ("xz -0", "xz")] {
        let job = Job::unchanged(Store::Local);
        let log = job.log("a.log");
        log.append(numbered(0..100));
        job.drain();
        log.append(numbered(200..20_000));
        shell(&job, &format!("cd middlelog; mv a.log a.log.1; {tool} a.log.1"));
        let archive = job.log(&format!("a.log.1.{extension}")).path;
        let mut bytes = fs::read(&archive).unwrap();
        let place = bytes.len() * 3 / 4;
        bytes[place] ^= 4;
        fs::write(&archive, bytes).unwrap();
        log.append(numbered(100..200));

        assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["a gap", "compressed file is damaged"]);
        job.table.assert_exactly_once(0..200);
    }
}

#[test]
fn checking_a_huge_archive_holds_up_neither_the_other_logs_nor_a_stop() {
    let job = Job::unchanged(Store::Local);
    // A terabyte of text, and an archive that is followed by a terabyte of NUL bytes.
    job.log("huge.log").append(zstd::encode_all(&vec![b'x'; 64 << 20][..], 1).unwrap().repeat(16_384));
    shell(
        &job,
        "cd middlelog; echo line | gzip > sparse.log; truncate -s 1T sparse.log; touch -d yesterday sparse.log",
    );
    let mut agent = job.start();
    job.log("a.log").append(numbered(0..100));
    job.wait_for_events(&mut agent, 100);
    agent.stop();
    job.table.assert_exactly_once(0..100);
}
