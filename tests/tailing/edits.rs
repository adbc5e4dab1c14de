//! Logs that come back shorter or edited, and new logs that only begin like the old log.

use std::ops::Range;

use super::shell;
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::joined;
use crate::support::store::Store;

fn lines(numbers: Range<u64>) -> Vec<String> {
    numbers.map(|number| format!("2024-01-01 12:00:00 INFO request {number}")).collect()
}

/// Each case is the number of lines in the log, and a script that changes the log.
const CHANGES: [(u64, &str); 8] = [
    (200, "sed -i '$d' a.log"),
    (200, "sed -i.bak '$d' a.log"),
    (2000, "head -n 1900 a.log > old; cat old > a.log"),
    (2000, "head -n 1900 a.log > old; mv old a.log"),
    (2000, "sed -i -e 50d -e 1990d -e '$d' a.log"),
    (10, "sed -i 1d a.log"),
    (10, "sed -i 5s/INFO/WARN/ a.log"),
    (10, "head -n 9 a.log > old; cat old > a.log"),
];

#[test]
fn a_log_that_is_shortened_or_edited_while_the_agent_is_down_repeats_nothing_and_has_no_gap() {
    for (count, script) in CHANGES {
        let job = Job::plain(Store::Local);
        job.log("a.log").append(joined(lines(0..count)));
        job.drain();
        shell(&job, &format!("cd middlelog; {script}"));
        job.log("a.log").append(joined(lines(count..count + 20)));
        assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["a.log", "shortened or edited"]);
        assert!(job.table.events() == lines(0..count + 20), "{script}");
        job.verify();
    }
}

#[test]
fn a_log_that_is_shortened_or_edited_under_a_running_agent_repeats_nothing() {
    for (count, script) in CHANGES {
        let job = Job::plain(Store::Local);
        job.log("a.log").append(joined(lines(0..count)));
        let mut agent = job.start();
        job.wait_for_events(&mut agent, count as usize);
        shell(&job, &format!("cd middlelog; {script}"));
        job.log("a.log").append(joined(lines(count..count + 20)));
        job.wait_for_events(&mut agent, count as usize + 20);
        agent.stop();
        assert!(job.table.events() == lines(0..count + 20), "{script}");
    }
}

#[test]
fn a_much_older_snapshot_repeats_only_a_part_and_loses_nothing() {
    let job = Job::plain(Store::Local);
    job.log("a.log").append(joined(lines(0..20_000)));
    job.drain();
    job.log("a.log").rewrite(joined([lines(0..19_000), lines(20_000..22_000)].concat()));
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["is delivered again"]);
    let events = job.table.events();
    assert!(events.ends_with(&lines(20_000..22_000)) && events.len() < 25_000, "{}", events.len());
}

#[test]
fn a_new_log_with_the_banner_of_the_old_log_is_read_in_full() {
    for (banner_lines, count) in [(3, 1), (20, 1), (20, 100), (400, 3)] {
        let job = Job::plain(Store::Local);
        let banner = Vec::from_iter((0..banner_lines).map(|number| format!("# setting {number} = {:60}", "on")));
        let [old, new] = [0..count, count..count + 5].map(|numbers| [banner.clone(), lines(numbers)].concat());
        job.log("a.log").append(joined(&old));
        job.drain();
        job.log("a.log").rewrite(joined(&new));
        assert_mentions(&job.run(&["run", "--drain"]).log, &["is read from its start"]);
        assert!(job.table.events() == [old, new].concat(), "{banner_lines} {count}");
    }
}
