//! One execution of a command. While the source's log is full, the output is not read, so the command blocks and no
//! line is lost.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;
use weir_core::metrics::LAST_WORDS;
use weir_core::os::process_group::ProcessGroup;

use super::Settings;
use super::lines::{Line, Lines};
use crate::connector::source::push::{Inbox, Parcel};

/// How long a command has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
const MAX_STDERR_LINE: usize = 4096;

pub struct Execution<'a> {
    settings: &'a Settings,
    inbox: &'a Inbox,
    group: ProcessGroup,
    output: Pipe,
    stderr: Pipe,
    parcel: Parcel,
    last_stderr_line: String,
}

impl<'a> Execution<'a> {
    pub fn new(settings: &'a Settings, inbox: &'a Inbox, mut group: ProcessGroup) -> Self {
        let output = Pipe::new(group.command.stdout.take(), settings.max_event_bytes);
        let stderr = Pipe::new(group.command.stderr.take(), MAX_STDERR_LINE);
        let parcel = Parcel::new(settings.shown());
        Self { settings, inbox, group, output, stderr, parcel, last_stderr_line: String::new() }
    }

    /// Returns when the command and its output have both ended, or when the source has stopped the command. `alive` is
    /// called regularly until then.
    pub fn until_end(mut self, mut alive: impl FnMut()) -> Result<()> {
        let (mut space, mut stopped_at) = (vec![0; 64 << 10], None);
        let status = loop {
            if self.inbox.is_closing() && stopped_at.is_none() {
                self.group.signal(Signal::TERM);
                stopped_at = Some(Instant::now());
            }
            let status = if self.output.file.is_none() { self.group.command.try_wait()? } else { None };
            if status.is_some() || stopped_at.is_some_and(|at| at.elapsed() >= GRACE) {
                break status;
            }
            self.pump(&mut space)?;
            alive();
        };
        // What is left in a pipe fits in one read, and a second read finds the pipe's end.
        self.group.signal(Signal::KILL);
        (0..2).try_for_each(|_| self.pump(&mut space))?;
        match status.filter(|status| !status.success() && stopped_at.is_none()) {
            Some(status) if self.last_stderr_line.is_empty() => bail!("it ended with {status}"),
            Some(status) => bail!("it ended with {status}{LAST_WORDS} {:?}", self.last_stderr_line),
            None => Ok(()),
        }
    }

    fn pump(&mut self, space: &mut [u8]) -> io::Result<()> {
        let Self { settings, parcel, last_stderr_line, .. } = self;
        let [has_output, has_stderr] = wait_for_any([&self.output, &self.stderr])?;
        if has_output {
            self.inbox.block_for_room(Duration::MAX);
            self.output.read(space, |line| line.add_to(parcel, settings.max_event_bytes))?;
            self.inbox.put(parcel);
        }
        if has_stderr {
            self.stderr.read(space, |(Line::Whole(line) | Line::TooLong { start: line, .. })| {
                if !line.is_empty() {
                    *last_stderr_line = String::from_utf8_lossy(line).into_owned();
                    if settings.logs_stderr {
                        tracing::info!("{}: stderr: {last_stderr_line:?}", settings.name);
                    }
                }
            })?;
        }
        Ok(())
    }
}

struct Pipe {
    /// `None` once the pipe has ended.
    file: Option<File>,
    lines: Lines,
}

impl Pipe {
    fn new(end: Option<impl Into<OwnedFd>>, longest_line: usize) -> Self {
        Self { file: end.map(|end| end.into().into()), lines: Lines::new(longest_line) }
    }

    fn read(&mut self, space: &mut [u8], take: impl FnMut(Line)) -> io::Result<()> {
        match self.file.as_mut().map_or(Ok(0), |file| file.read(space))? {
            0 => {
                self.file = None;
                self.lines.finish(take);
            }
            count => self.lines.feed(&space[..count], take),
        }
        Ok(())
    }
}

/// Waits briefly, and says which pipes can be read.
fn wait_for_any(pipes: [&Pipe; 2]) -> io::Result<[bool; 2]> {
    let open = pipes.iter().filter_map(|pipe| pipe.file.as_ref());
    let mut polled: Vec<_> = open.map(|file| PollFd::new(file, PollFlags::IN)).collect();
    rustix::io::retry_on_intr(|| poll(&mut polled, Some(&Timespec { tv_sec: 0, tv_nsec: 50_000_000 })))?;
    let mut results = polled.iter().map(|it| !it.revents().is_empty());
    Ok(pipes.map(|pipe| pipe.file.is_some() && results.next() == Some(true)))
}
