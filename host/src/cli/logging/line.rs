//! Writes one log entry to standard error.
//!
//! As text, only an entry's first line starts at the margin, so no message can pass for two entries. As JSON, an entry
//! is one line.

use std::io::{self, IsTerminal, Write};

use chrono::{Local, SecondsFormat, Utc};
use console::Style;
use serde::Serialize;
use tracing::Level;
use weir_core::config::hidden;
use weir_core::text::escape;

/// The start of each continuation line in Weir's own messages, such as a line of help.
const CONTINUATION: &str = "\n  ";

#[derive(Serialize)]
struct Entry {
    timestamp: String,
    level: &'static str,
    message: String,
}

/// Writes a log entry with its time.
pub fn log(level: Level, message: String) {
    write(level, message, || {
        let time = if io::stderr().is_terminal() { Local::now().format("%H:%M:%S").to_string() } else { timestamp() };
        let time = Style::new().for_stderr().dim().apply_to(time);
        format!("{time} {}", colour(level).apply_to(format!("{level:>5}")))
    });
}

/// Writes a command's own error or warning. No log level silences it, and as text it has no time.
pub fn tell(level: Level, message: String) {
    let label = if level == Level::ERROR { "error:" } else { "warning:" };
    write(level, message, || colour(level).bold().apply_to(label).to_string());
}

fn write(level: Level, message: String, head: impl FnOnce() -> String) {
    let message = hidden(message);
    let entry = if super::is_json() {
        escape::json(&Entry { timestamp: timestamp(), level: level.as_str(), message }).expect("an entry is only text")
    } else {
        format!("{} {}", head(), Vec::from_iter(message.split(CONTINUATION).map(escape::plain)).join(CONTINUATION))
    };
    // A single write keeps entries from interleaving. If the write fails, there is nowhere to report that.
    io::stderr().write_all((entry + "\n").as_bytes()).ok();
}

fn timestamp() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true)
}

fn colour(level: Level) -> Style {
    let style = Style::new().for_stderr();
    match level {
        Level::ERROR => style.red(),
        Level::WARN => style.yellow(),
        Level::INFO => style.green(),
        _ => style.blue(),
    }
}
