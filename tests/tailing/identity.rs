//! Logs that are copied, linked, edited or sized first, on default settings.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};
use std::process::Command;

use super::shell;
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::log::{Log, Rotation};
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::wait::wait_until;

#[test]
fn a_log_is_synced_before_the_ledger_counts_it_as_read() {
    let job = Job::unchanged(Store::Local);
    job.log("a.log").append(numbered(0..100));
    let (weir, mut strace) = (job.command(&["run", "--drain"]), Command::new("strace"));
    strace.args(["-fy", "--trace=fdatasync,/rename", "-o"]).arg(job.path("calls")).current_dir(job.path(""));
    strace.envs(weir.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Process::spawn(strace.arg(weir.get_program()).args(weir.get_args())).wait().expect_code(0);

    let calls = fs::read_to_string(job.path("calls")).unwrap();
    let first = |parts: [&str; 2]| calls.lines().position(|call| parts.iter().all(|it| call.contains(it))).unwrap();
    assert!(first(["fdatasync(", "/a.log>"]) < first(["rename", "startlog_position.json\""]), "{calls}");
    let last_commit = calls.lines().enumerate().filter(|(_, call)| call.contains("/ledger/head/")).last().unwrap();
    assert!(first(["fdatasync(", "/a.log>"]) < last_commit.0, "{calls}");
}

#[test]
fn logs_that_are_copied_to_another_disk_go_on_where_they_were() {
    for copy in ["cp -a", "cp -r"] {
        let job = Job::unchanged(Store::Local);
        job.log("a.log").append(numbered(0..100));
        job.log("short.log").append(numbered(100..101));
        job.drain();
        shell(&job, &format!("mv middlelog old; {copy} old middlelog; rm -r old"));
        job.log("a.log").append(numbered(101..200));
        job.log("short.log").append(numbered(200..201));
        job.drain();
        job.assert_exact_and_verified(0..201);
    }
}

#[test]
fn logs_whose_folder_comes_back_as_a_copy_go_on_under_a_running_agent() {
    let job = Job::unchanged(Store::Local);
    job.log("a.log").append(numbered(0..100));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 100);
    shell(&job, "cp -r middlelog away; rm -r middlelog");
    wait_until("the log to be closed", || !agent.open_files().iter().any(|path| path.contains("a.log")));
    Log { path: job.path("away/a.log") }.append(numbered(100..200));
    shell(&job, "mv away middlelog");
    job.wait_for_events(&mut agent, 200);
    agent.stop();
    job.assert_exact_and_verified(0..200);
}

#[test]
fn rotation_is_followed_behind_a_link_whether_the_agent_runs_or_not() {
    let job = Job::unchanged(Store::Local);
    fs::create_dir(job.path("pod")).unwrap();
    let log = Log { path: job.path("pod/0.log") };
    symlink(&log.path, job.log("app.log").path).unwrap();
    log.append(numbered(0..100));
    let mut agent = job.start();
    log.append(numbered(100..200));
    // The link dangles until the next line.
    shell(&job, "mv pod/0.log pod/0.log.20240101-000000");
    job.wait_for_events(&mut agent, 200);
    log.append(numbered(200..300));
    job.wait_for_events(&mut agent, 300);
    agent.stop();

    log.append(numbered(300..400));
    shell(&job, "mv pod/0.log pod/0.log.20240102-000000");
    log.append(numbered(400..500));
    shell(&job, "gzip pod/0.log.2024*; mv pod/0.log pod/0.log.20240103-000000");
    log.append(numbered(500..600));
    job.drain();
    job.assert_exact_and_verified(0..600);
}

#[test]
fn the_dated_files_that_a_link_has_passed_are_read() {
    for name in ["app-2024-01-0N.log", "access.2024010N"] {
        let job = Job::unchanged(Store::Local);
        fs::create_dir(job.path("dated")).unwrap();
        for day in 0..5 {
            let target = job.path("dated").join(name.replace('N', &(day + 1).to_string()));
            fs::write(&target, numbered(day * 50..day * 50 + 50)).unwrap();
            shell(&job, &format!("ln -sf {} middlelog/current.log", target.display()));
            _ = [0, 3, 4].contains(&day).then(|| job.drain());
        }
        job.assert_exact_and_verified(0..250);
    }
}

#[test]
fn a_deleted_generation_of_only_a_banner_does_not_claim_the_next_that_has_it() {
    let job = Job::plain(Store::Local);
    let log = job.log("a.log");
    log.append(numbered(0..10));
    job.drain();
    for start in [100, 200] {
        shell(&job, "mv middlelog/a.log middlelog/a.log.1");
        log.append([numbered(0..10), numbered(start..start + 10)].concat());
        assert_eq!(job.drain()["read"], 20);
    }
}

#[test]
fn a_log_that_is_sized_first_and_filled_later_is_read_once() {
    let job = Job::unchanged(Store::Local);
    let (file, mut end) = (File::create(job.log("a.log").path).unwrap(), 0);
    file.set_len(1 << 20).unwrap();
    let mut fill = |numbers| {
        let text = numbered(numbers);
        file.write_all_at(&text, end).unwrap();
        end += text.len() as u64;
        end
    };
    fill(0..100);
    job.drain();
    let mut agent = job.start();
    fill(100..200);
    job.wait_for_events(&mut agent, 200);
    file.set_len(fill(200..300)).unwrap();
    job.wait_for_events(&mut agent, 300);
    agent.stop();
    job.assert_exact_and_verified(0..300);
    assert_eq!(job.dead_letters().len(), 0);
}

#[test]
fn an_edited_log_goes_on_after_the_lines_that_were_read_or_says_that_it_starts_again() {
    for (edit, said, read) in [("5d", "was edited, and goes on", 10), ("s/INFO/info/", "are delivered again", 110)] {
        let job = Job::unchanged(Store::Local);
        job.log("a.log").append(numbered(0..100));
        job.drain();
        shell(&job, &format!("sed -i {edit} middlelog/a.log"));
        job.log("a.log").append(numbered(100..110));
        assert_mentions(&job.run(&["run", "--drain"]).log, &["a.log", said]);
        assert_eq!(job.table.events().len(), 100 + read);
    }
}

#[test]
fn a_sparse_file_of_a_terabyte_holds_up_neither_the_others_nor_a_stop() {
    let job = Job::unchanged(Store::Local);
    for name in ["lastlog", "sparse.log"] {
        let file = job.log(name).open();
        file.set_len(1 << 40).unwrap();
        job.log(name).append(b"\x01\x02pts/0\0\0\0");
    }
    job.log("a.log").append(numbered(0..100));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 100);
    job.log("a.log").rotate(Rotation::Rename);
    job.log("a.log").append(numbered(100..200));
    job.wait_for_events(&mut agent, 200);
    assert_mentions(&agent.stop().log, &["lastlog\" is not read"]);
    job.table.assert_exactly_once(0..200);
}

#[test]
fn wildcards_find_folders_as_they_come() {
    for (group, found) in [("*/*/.*log", 2), ("2024-*/web/.*log", 1), ("**/.*log", 4)] {
        let mut job = Job::plain(Store::Local);
        job.follow(group);
        let mut agent = job.start();
        for folder in ["2024-01-01/web", "2025-01-01/db", "2024-01-01", "a/b/c", ".hidden/web"] {
            fs::create_dir_all(job.log(folder).path).unwrap();
            job.log(&format!("{folder}/a.log")).append(format!("{folder}\n"));
        }
        job.wait_for_events(&mut agent, found);
        agent.stop();
        job.drain();
        assert_eq!(job.table.events().len(), found, "{group}");
    }
}
