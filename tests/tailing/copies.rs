//! Copies of a log under unrelated names that the file group matches too.

use std::fs;

use super::shell;
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::store::Store;

#[test]
fn a_copy_is_read_only_from_where_it_differs_even_after_the_original_has_gone() {
    let job = Job::unchanged(Store::Local);
    job.log("a.log").append(numbered(0..100));
    job.drain();
    job.log("a.log").append(numbered(100..200));
    shell(&job, "cd middlelog; cp a.log copy.log; cp a.log fork.log");
    job.log("a.log").append(numbered(200..210));
    job.log("fork.log").append(numbered(210..220));
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["copy.log\" is a copy of"]);
    job.assert_exact_and_verified(0..220);

    shell(&job, "cd middlelog; cp a.log copy.log");
    job.drain();
    shell(&job, "cd middlelog; rm a.log fork.log");
    job.log("copy.log").append(numbered(220..230));
    job.drain();
    job.assert_exact_and_verified(0..230);
}

#[test]
fn a_log_that_is_replaced_through_a_slowly_written_temporary_file_repeats_nothing() {
    let mut job = Job::unchanged(Store::Local);
    job.follow(".*");
    job.log("a.log").append(numbered(0..100));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 100);
    let temporary = job.log(".a.log.Xa1");
    // The line in another log shows that the agent has looked at the folder since the piece was written.
    for (step, piece) in (0..).zip(numbered(0..100).chunks(12_000)) {
        temporary.append(piece);
        job.log(&format!("other{step}x")).append(numbered(100 + step..101 + step));
        job.wait_for_events(&mut agent, 101 + step as usize);
    }
    let count = job.table.committed().len() as u64;
    fs::rename(&temporary.path, job.log("a.log").path).unwrap();
    job.log("a.log").append(numbered(count..120));
    job.wait_for_events(&mut agent, 120);
    agent.stop();
    job.assert_exact_and_verified(0..120);
}

#[test]
fn files_that_may_be_two_logs_are_both_read_with_a_warning() {
    for (count, is_first_known) in [(20, true), (200, false)] {
        let job = Job::plain(Store::Local);
        job.drain();
        job.log("a.log").append(numbered(0..count));
        _ = is_first_known.then(|| job.drain());
        job.log("b.log").append(numbered(0..count));
        assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["begins with the same lines as"]);
        assert_eq!(job.table.events().len() as u64, 2 * count);
    }
}
