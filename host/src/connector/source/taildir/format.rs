//! Turns a log's text into events: splits it into lines, unwraps a container's lines, and joins multiline records.

use std::io;

use weir_core::config::Section;

use super::container;
use super::lines::{Found, Window};
use super::multiline::Multiline;

#[derive(Clone)]
pub struct Format {
    pub is_container: bool,
    pub multiline: Option<Multiline>,
}

impl Format {
    pub fn configure(keys: &mut Section, max_event_bytes: usize) -> Self {
        let is_container = keys.choice(
            "format",
            &[("lines", false), ("container", true)],
            "`container` unwraps the log files of CRI and Docker, and sets `stream`, `time` and `timestamp`.",
        );
        Self { is_container, multiline: Multiline::configure(keys, max_event_bytes) }
    }

    /// Reads the next events of the window. Adds to `splits` for each record that a size limit has split.
    pub fn read(&self, window: &Window, splits: &mut u64) -> io::Result<Found> {
        let lines: fn(&Window) -> _ = if self.is_container { container::read } else { |window| window.whole_lines() };
        match &self.multiline {
            Some(multiline) => multiline.read(window, lines, splits),
            None => lines(window),
        }
    }
}
