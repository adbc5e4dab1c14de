//! `weir init` on a terminal, where it asks for what the flags leave out.

use std::fs;

use super::terminal::Terminal;
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::store::Store;

#[test]
#[ignore = "needs tmux"]
fn init_asks_for_its_source_until_it_understands_the_answer() {
    let job = Job::unchanged(Store::Local);
    fs::write(job.path("a.log"), "{\"ts\":1595312507}\n").unwrap();
    let terminal = Terminal::open(&job, "weir init job; read -r line");
    terminal.wait_for_text("files or kafka?");

    terminal.run(&["send-keys", "disk", "Enter", "Files", "Enter"]);
    terminal.wait_for_text("Which file, folder or glob");
    terminal.run(&["send-keys", "'~/*.log'", "Enter"]);

    assert_mentions(&terminal.wait_for_text("Keep the table up to date"), &["the field ts", "read_parquet("]);
    assert!(job.path("job/agent.conf").exists());
}
