//! Runs `hdfs.notify.command`, for the ledger's notifications and for those in a table's outbox alike.
//!
//! Values reach the command only through its environment, so no partition's name is ever parsed by a shell.

use std::io::{Read, Seek, SeekFrom};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use weir_core::config::Section;
use weir_core::os::process_group::ProcessGroup;

use super::Partitioning;
use crate::ledger::{Notification, NotificationKind};

const LOOK_EVERY: Duration = Duration::from_millis(20);
/// How much of the end of the command's standard error is searched for a message.
const STDERR_TAIL_BYTES: u64 = 500;

pub struct Command {
    program: String,
    arguments: Vec<String>,
    timeout: Duration,
}

impl Command {
    pub(super) fn configure(keys: &mut Section) -> Option<Self> {
        let command: Option<String> = keys.optional(
            "hdfs.notify.command",
            "none",
            "A program and its arguments, split at blanks. It runs when a partition appears, completes or is revised.",
        );
        let timeout = keys.or("hdfs.notify.timeout", "5m", "After this it is killed, and is run again later.");
        let mut words = command.as_deref()?.split_ascii_whitespace().map(str::to_owned);
        Some(Self { program: words.next()?, arguments: words.collect(), timeout })
    }

    /// Runs the command once, until it ends or `is_over` returns true. Its arguments may be secret, so no error shows
    /// them.
    pub fn run(&self, table: &Partitioning, notification: &Notification, is_over: &dyn Fn() -> bool) -> Result<()> {
        let program = &self.program;
        // Unlike a pipe, a file needs no reader, and no process that the command leaves running can keep the agent
        // waiting.
        let mut stderr = tempfile::tempfile().context("cannot make a file for the command's complaints")?;
        let mut command = std::process::Command::new(program);
        command.args(&self.arguments).envs(environment(table, notification));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr.try_clone()?);
        let mut group = ProcessGroup::of(&mut command).with_context(|| format!("cannot run {program:?}"))?;
        let deadline = Instant::now() + self.timeout;
        let status = loop {
            match group.command.try_wait()? {
                Some(status) => break status,
                None if is_over() => bail!("{program:?} is stopped with its flow"),
                None if Instant::now() >= deadline => {
                    let timeout = humantime::format_duration(self.timeout);
                    bail!("{program:?} does not end within {timeout} (hdfs.notify.timeout)")
                }
                None => thread::sleep(LOOK_EVERY),
            }
        };
        if status.success() {
            return Ok(());
        }
        let mut end = Vec::new();
        stderr.seek(SeekFrom::Start(stderr.metadata()?.len().saturating_sub(STDERR_TAIL_BYTES)))?;
        stderr.take(STDERR_TAIL_BYTES).read_to_end(&mut end)?;
        match String::from_utf8_lossy(&end).trim().lines().next_back() {
            Some(last) => bail!("{program:?} ends with {status}, after saying {last:?}"),
            None => bail!("{program:?} ends with {status}"),
        }
    }
}

fn environment(table: &Partitioning, notification: &Notification) -> [(&'static str, String); 9] {
    let occasion = match notification.occasion {
        NotificationKind::Appeared => "appeared",
        NotificationKind::Complete => "complete",
        NotificationKind::Revised => "revised",
    };
    // The counts are empty rather than unset, so that none is inherited from the agent's environment.
    let count = |count: u64| {
        if notification.occasion == NotificationKind::Appeared { String::new() } else { count.to_string() }
    };
    [
        ("WEIR_OCCASION", occasion.to_owned()),
        ("WEIR_SINK", table.sink.clone()),
        ("WEIR_TABLE", table.root.to_string()),
        ("WEIR_PARTITION", notification.partition.clone()),
        ("WEIR_LOCATION", table.root.join(&notification.partition).to_string()),
        ("WEIR_REVISION", count(notification.revision)),
        ("WEIR_EVENTS", count(notification.events)),
        ("WEIR_FILES", count(notification.files)),
        ("WEIR_BYTES", count(notification.bytes)),
    ]
}
