//! Writes a guest's messages to the agent's log. A guest can neither flood the log nor forge a line of it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;

use super::wire::Level;

/// Text from a guest is cut to this many bytes.
pub const MAX_TEXT: usize = 1024;

const WINDOW: Duration = Duration::from_secs(10);
const LINES_PER_WINDOW: u64 = 20;

/// A rate-limited log. All the instances of a guest share it, so that a restart does not reset the limit.
pub struct Log {
    interceptor: String,
    window: Mutex<Window>,
}

struct Window {
    opened: Instant,
    lines: u64,
}

impl Log {
    pub fn new(interceptor: String) -> Self {
        Self { interceptor, window: Mutex::new(Window { opened: Instant::now(), lines: 0 }) }
    }

    pub fn write(&self, level: Level, text: &str) {
        let is_hidden = level == Level::Debug && LevelFilter::current() < LevelFilter::DEBUG;
        if is_hidden || !self.admit(Instant::now()) {
            return;
        }
        let (name, text) = (&self.interceptor, printable(text));
        match level {
            Level::Debug => tracing::debug!("{name}: {text}"),
            Level::Info => tracing::info!("{name}: {text}"),
            Level::Warn => tracing::warn!("{name}: {text}"),
            Level::Error => tracing::error!("{name}: {text}"),
        }
    }

    fn admit(&self, now: Instant) -> bool {
        let mut window = self.window.lock();
        if now.duration_since(window.opened) >= WINDOW {
            *window = Window { opened: now, lines: 0 };
        }
        window.lines += 1;
        if window.lines == LINES_PER_WINDOW + 1 {
            let (name, seconds) = (&self.interceptor, WINDOW.as_secs());
            tracing::warn!("{name}: the guest logs over {LINES_PER_WINDOW} lines in {seconds}s; the rest are left out");
        }
        window.lines <= LINES_PER_WINDOW
    }
}

pub fn shortened(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_TEXT)];
    if kept.len() < text.len() { format!("{kept}…") } else { kept.to_owned() }
}

/// Makes a guest's text one short line, with no character that a terminal would act on.
pub fn printable(text: &str) -> String {
    weir_core::text::escape::plain(&shortened(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guests_text_is_one_short_harmless_line() {
        assert_eq!(printable("é \"a\"\n\u{1b}[2J\u{202e}"), r#"é "a"\n\u{1b}[2J\u{202e}"#);
        assert_eq!(printable(&"€".repeat(1000)), "€".repeat(MAX_TEXT / 3) + "…");
    }

    #[test]
    fn a_silenced_guest_is_heard_again_in_the_next_window() {
        let log = Log::new("r1.i1".into());
        let start = log.window.lock().opened;
        assert_eq!((0..100).filter(|_| log.admit(start)).count() as u64, LINES_PER_WINDOW);
        assert!(log.admit(start + WINDOW));
    }
}
