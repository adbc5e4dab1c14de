//! Logging to standard error. All that Weir writes there passes through [`line`], which redacts secrets and escapes
//! characters that could forge a line.

mod line;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::ffi::OsString;
use std::fmt::{self, Write};
use std::sync::OnceLock;
use std::{env, panic, thread};

use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressDrawTarget};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

pub use self::line::tell;

const FLAG: &str = "--log-format";
const VARIABLE: &str = "WEIR_LOG_FORMAT";

static FORMAT: OnceLock<Format> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    // An empty variable counts as unset.
    #[value(alias = "")]
    Text,
    Json,
}

/// For the help, and to refuse a wrong value. [`prepare`] has read it already.
#[derive(clap::Args)]
pub struct Flag {
    /// How to write standard error
    #[arg(long, value_name = "FORMAT", env = VARIABLE, global = true, ignore_case = true, help_heading = "Logs")]
    log_format: Option<Format>,
}

/// Chooses the log format. This runs before clap parses the command line, so that usage errors have the right format
/// too.
pub fn prepare(words: &[OsString]) {
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).take_while(|word| word != "--").collect();
    let value_at = |at: usize| match words[at].strip_prefix(FLAG)? {
        "" => words.get(at + 1).map(ToString::to_string),
        rest => rest.strip_prefix('=').map(str::to_owned),
    };
    let wanted = (0..words.len()).rev().find_map(value_at).or_else(|| env::var(VARIABLE).ok());
    FORMAT.get_or_init(|| wanted.and_then(|name| Format::from_str(&name, true).ok()).unwrap_or(Format::Text));
    panic::set_hook(Box::new(log_panic));
}

pub fn is_json() -> bool {
    FORMAT.get() == Some(&Format::Json)
}

/// Starts logging. `WEIR_LOG` sets the level, or else the `-D` property `flume.root.logger` does. Libraries mostly
/// repeat Weir's own messages, so their logs appear only at `trace`.
pub fn start(properties: &[String]) {
    let level = env::var("WEIR_LOG").ok().and_then(|level| level.parse().ok());
    let level = level.or_else(|| flume_level(properties)).unwrap_or(Level::INFO);
    let libraries = if level == Level::TRACE { LevelFilter::DEBUG } else { LevelFilter::OFF };
    // The HDFS client's debug lines hold block tokens and encryption keys.
    let hdfs = ["hdfs_native", "hadoop_native"].map(|target| (target, libraries.min(LevelFilter::WARN)));
    let targets = Targets::new().with_target("weir", level).with_targets(hdfs).with_default(libraries);
    tracing_subscriber::registry().with(Lines).with(targets).init();
}

/// A progress bar on standard error, which is hidden when the log format is JSON.
pub fn progress_bar() -> ProgressBar {
    let target = if is_json() { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
    ProgressBar::with_draw_target(Some(0), target)
}

/// Reads the level from a `flume.root.logger` value such as `INFO,console`.
fn flume_level(properties: &[String]) -> Option<Level> {
    let value = properties.iter().rev().find_map(|pair| pair.strip_prefix("flume.root.logger="))?;
    match value.split(',').next()?.trim().to_ascii_uppercase().as_str() {
        "ALL" | "TRACE" | "DEBUG" => Some(Level::DEBUG),
        "WARN" => Some(Level::WARN),
        "ERROR" | "FATAL" | "OFF" => Some(Level::ERROR),
        _ => None,
    }
}

fn log_panic(panic: &panic::PanicHookInfo) {
    let (thread, cause) = (thread::current(), panic.payload_as_str().unwrap_or("no reason is given"));
    let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
    let mut message = format!("thread {:?} panicked{place}: {cause}", thread.name().unwrap_or_default());
    let backtrace = Backtrace::capture();
    if backtrace.status() == BacktraceStatus::Captured {
        message.extend(backtrace.to_string().lines().map(|frame| format!("\n  {frame}")));
    }
    line::log(Level::ERROR, message);
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = Message::default();
        event.record(&mut message);
        line::log(*event.metadata().level(), message.0);
    }
}

/// Collects an event's fields into one text. Only libraries log fields other than the message.
#[derive(Default)]
struct Message(String);

impl Visit for Message {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.0, "{value:?}"),
            name if name.starts_with("log.") => Ok(()),
            name => write!(self.0, " {name}={value:?}"),
        };
    }
}
