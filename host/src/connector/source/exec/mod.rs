//! The `exec` source: each line that a command prints is an event.
//!
//! A command's output cannot be read again, so the lines go through a log on disk: see `push`.

mod execution;
mod lines;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use weir_core::config::{Invalid, Section};
use weir_core::fault::Fault;
use weir_core::os::process_group::ProcessGroup;

use self::execution::Execution;
use super::push::{self, Inbox, Producer};
use super::{Description, SourcePlan, max_event_bytes};
use crate::connector::component::Context;

/// A command that had failed counts as working again once it has run for this long, or has exited successfully.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);

pub fn configure(keys: &mut Section, _: &Context) -> Option<Box<dyn SourcePlan>> {
    let command = keys.required::<String>("command", "What to run. Without `shell`, it is split at blanks.");
    let shell = keys.optional::<String>("shell", "none", "What runs the command, such as `/bin/sh -c`.");
    let restarts = keys.flag("restart", false, "Runs the command again whenever it ends.");
    let throttle: i64 = keys.or("restartThrottle", "10000", "The milliseconds to wait before that.");
    let logs_stderr = keys.flag("logStdErr", false, "Copies the command's standard error to the agent's log.");
    check_charset(keys);
    keys.ignore(&["batchSize", "batchTimeout"], "Lines are passed on as soon as they are read.");
    let max_event_bytes = max_event_bytes(keys);

    let shell = shell.filter(|shell| !shell.is_empty());
    let exec = command.and_then(|command| {
        let (program, arguments) = split(keys, &command, shell.as_deref())?;
        let name = keys.name().to_owned();
        // Messages show only the first word, and not even that if it sets a variable. The rest may hold a password.
        let first_word = command.split_ascii_whitespace().next().filter(|word| !word.contains('='));
        Some(Exec(Arc::new(Settings {
            first_word: first_word.unwrap_or("…").to_owned(),
            restart_after: restarts.then_some(Duration::from_millis(throttle.max(0).unsigned_abs())),
            fault: Fault::new(&name),
            name,
            program,
            arguments,
            logs_stderr,
            max_event_bytes,
        })))
    });
    push::plan(keys, exec)
}

fn split(keys: &mut Section, command: &str, shell: Option<&str>) -> Option<(String, Vec<String>)> {
    if command.is_empty() {
        keys.error("command", Invalid::new("the command is empty", "write a program and its arguments"));
        return None;
    }
    let mut words = shell.unwrap_or(command).split_ascii_whitespace().map(str::to_owned);
    let (program, mut arguments) = (words.next()?, Vec::from_iter(words));
    let is_for_a_shell = |word: &String| word.starts_with(['|', '>', '<', '&', ';', '\'', '"', '`']);
    if shell.is_some() {
        arguments.push(command.to_owned());
    } else if arguments.iter().any(is_for_a_shell) {
        let cause = "with no shell, the program is handed quotes, pipes and redirections as they are";
        keys.warn("command", Invalid::new(cause, format!("add {} = /bin/sh -c", keys.full_key("shell"))));
    }
    Some((program, arguments))
}

/// Refuses wide charsets. Flume decodes and encodes in the same charset, so the charset matters only for where lines
/// end.
fn check_charset(keys: &mut Section) {
    let charset: String =
        keys.or("charset", "UTF-8", "Bodies keep the command's bytes. UTF-16 and UTF-32 are refused.");
    let plain = charset.to_ascii_lowercase().replace(['-', '_'], "");
    if ["utf16", "utf32", "unicode"].iter().any(|wide| plain.contains(wide)) {
        let help = "pipe the command through `iconv -t UTF-8`, and remove this key";
        keys.error("charset", Invalid::new(format!("lines in {charset:?} do not end as in ASCII"), help));
    }
}

struct Exec(Arc<Settings>);

struct Settings {
    name: String,
    first_word: String,
    program: String,
    arguments: Vec<String>,
    restart_after: Option<Duration>,
    logs_stderr: bool,
    max_event_bytes: usize,
    fault: Fault,
}

impl Producer for Exec {
    fn describe(&self) -> Description {
        Description {
            name: self.0.name.clone(),
            r#type: "exec",
            reads: vec![self.0.shown()],
            headers: Some(Vec::new()),
            max_event_bytes: self.0.max_event_bytes,
        }
    }

    fn start(&self, inbox: Inbox) -> Result<()> {
        let settings = self.0.clone();
        let first = match settings.spawn() {
            Err(error) if settings.restart_after.is_none() => return Err(error),
            first => first,
        };
        thread::Builder::new().name(settings.name.clone()).spawn(move || settings.supervise(first, &inbox))?;
        Ok(())
    }

    fn sampler(&self) -> Option<push::Sampler<'_>> {
        let (limit, mut lines) = (self.0.max_event_bytes, lines::Lines::new(self.0.max_event_bytes));
        Some(Box::new(move |output, parcel| lines.feed(output, |line| line.add_to(parcel, limit))))
    }

    fn has_end(&self) -> bool {
        self.0.restart_after.is_none()
    }

    fn fault(&self) -> Option<(String, Duration)> {
        self.0.fault.ongoing()
    }

    fn connect(&self) -> Result<String> {
        let program = &self.0.program;
        let places: Vec<PathBuf> = match std::env::var_os("PATH").filter(|_| !program.contains('/')) {
            Some(folders) => std::env::split_paths(&folders).map(|folder| folder.join(program)).collect(),
            None => vec![program.into(), Path::new("/bin").join(program), Path::new("/usr/bin").join(program)],
        };
        let can_run =
            |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
        ensure!(places.iter().any(can_run), self.0.cannot_run());
        Ok("the program is there, and was not run".to_owned())
    }
}

impl Settings {
    fn shown(&self) -> String {
        format!("the output of {}", self.first_word)
    }

    fn cannot_run(&self) -> String {
        let program = if self.program.contains('=') { "the command" } else { &self.program };
        format!("cannot run {program} (help: give a program's full path, or set `shell` for a shell's syntax)")
    }

    fn spawn(&self) -> Result<ProcessGroup> {
        ProcessGroup::start(&self.program, &self.arguments).with_context(|| self.cannot_run())
    }

    /// Reads the command's output, and restarts the command if `restart` is on, until the source closes.
    fn supervise(&self, mut group: Result<ProcessGroup>, inbox: &Inbox) {
        loop {
            let started = Instant::now();
            let alive = || {
                if started.elapsed() >= HEALTHY_AFTER {
                    self.fault.clear();
                }
            };
            match group.and_then(|group| Execution::new(self, inbox, group).until_end(alive)) {
                Ok(()) if inbox.is_closing() => return,
                Ok(()) => self.fault.clear(),
                Err(error) => {
                    inbox.count("failures", 1);
                    self.fault.raise(format!("the command {} failed: {error:#}", self.first_word));
                }
            }
            let Some(throttle) = self.restart_after else {
                return tracing::info!("{}: the command has ended, and `restart` is off", self.name);
            };
            let ended = Instant::now();
            while ended.elapsed() < throttle && !inbox.is_closing() {
                thread::sleep(throttle.min(Duration::from_millis(50)));
            }
            if inbox.is_closing() {
                return;
            }
            inbox.count("restarts", 1);
            group = self.spawn();
        }
    }
}
