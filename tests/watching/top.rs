//! `weir top`, in a real terminal and without one.

use std::fs;

use super::terminal::Terminal;
use super::{MODULE, PARTITION, unruly_job};
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::{joined, numbered};
use crate::support::process::Signal;
use crate::support::store::Store;
use crate::support::wait::wait_until;

#[test]
fn with_no_terminal_top_prints_one_frame_or_one_reading() {
    let job = Job::reference(Store::Local);
    assert_mentions(&job.run(&["top"]).expect_code(1).log, &["no such agent is running"]);
    job.log("a.log").append(numbered(0..1200));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 1200);

    let frame = job.run(&["top"]).expect_code(0).stdout;
    assert_mentions(&frame, &["r1 -> c1 -> k1", "interceptor r1.i1", "1,200", "dt=2020-07-21", "never swapped"]);
    assert!(!frame.contains('\x1b'), "{frame}");
    let reading = job.run(&["top", "--json"]).expect_code(0).json();
    assert_eq!(reading["flows"][0]["sources"][0]["traffic"]["eventsIn"], 1200);
}

#[test]
#[ignore = "needs tmux"]
fn top_follows_an_agent_and_the_terminals_size_and_keeps_text_as_text() {
    let job = unruly_job();
    let mut agent = job.start();
    let terminal = Terminal::open(&job, "weir top");
    terminal.wait_for_text("No events are arriving");
    wait_until("data to flow", || {
        job.log("a.log").append(joined([PARTITION]));
        terminal.screen().contains("Data is flowing")
    });
    job.run(&["swap", "--force", "i1", MODULE]).expect_code(0);
    terminal.wait_for_text("by a command");
    let screen = terminal.wait_for_text("<b>bold\u{fffd}2J");
    assert_mentions(&screen, &["a1 on", "<img src=x>\u{fffd}[2J.wasm", "in all"]);

    terminal.run(&["resize-window", "-x", "36", "-y", "12"]);
    let screen = terminal.wait_for_text("lines 1–11 of");
    assert!(!screen.contains("<b>bold"), "{screen}");
    terminal.run(&["send-keys", "End"]);
    terminal.wait_for_text("<b>bold");
    terminal.run(&["send-keys", "Home"]);

    agent.signal(Signal::STOP);
    terminal.wait_for_text("The agent does not answer");
    agent.kill();
    job.log("a.log").append("!\n");
    let _agent = job.spawn();
    terminal.wait_for_text("Data is not flowing");
}

#[test]
#[ignore = "needs tmux"]
fn q_ctrl_c_and_a_signal_each_leave_the_terminal_as_it_was() {
    let job = Job::plain(Store::Local);
    let _agent = job.start();
    let once = r#"sh -c 'echo $$ >pid; exec weir top'; echo "$round: status $? $(stty -g)"; read -r _"#;
    let line = format!("stty -g >modes; for round in q C-c TERM; do {once}; done");
    let terminal = Terminal::open(&job, &line);
    let state = || terminal.run(&["display-message", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}"]);
    for round in ["q", "C-c", "TERM"] {
        terminal.wait_for_text("No events are arriving");
        assert_eq!(state().trim(), "1 0 0");
        if round == "TERM" {
            let pid = fs::read_to_string(job.path("pid")).unwrap().trim().parse().unwrap();
            rustix::process::kill_process(rustix::process::Pid::from_raw(pid).unwrap(), Signal::TERM).unwrap();
        } else {
            terminal.run(&["send-keys", round]);
        }
        let modes = fs::read_to_string(job.path("modes")).unwrap();
        terminal.wait_for_text(&format!("{round}: status 0 {}", modes.trim()));
        assert_eq!(state().trim(), "0 1 1");
        terminal.run(&["send-keys", "Enter"]);
    }
}
