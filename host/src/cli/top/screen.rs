//! Uses the whole terminal as a scrolling window on lines of text. Dropping the screen restores the terminal.

use std::io::{self, Write};
use std::thread;

use console::{Key, Term, style, truncate_str};
use crossbeam_channel::{Receiver, unbounded};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};

/// Switches to the alternate screen, with no cursor and no wrapping.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";

pub struct Screen {
    term: Term,
    /// The terminal's original modes. They are restored here, because a signal can end the program while `console`
    /// waits for a key in raw mode.
    modes: Termios,
    lines: Vec<String>,
    first: usize,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let screen = Self { term: Term::stdout(), modes: tcgetattr(io::stdout())?, lines: Vec::new(), first: 0 };
        screen.term.write_str(ENTER)?;
        Ok(screen)
    }

    /// The keys that the user presses. The channel closes on a key that quits, or when the terminal is gone.
    pub fn keys(&self) -> Receiver<Key> {
        let (term, (sender, receiver)) = (self.term.clone(), unbounded());
        // Stop reading at a key that quits. Waiting for another key would make the terminal raw again after it is
        // restored.
        let goes_on = |key: &Key| !matches!(key, Key::Char('q' | 'Q') | Key::CtrlC);
        let keys = std::iter::from_fn(move || term.read_key_raw().ok());
        thread::spawn(move || keys.take_while(goes_on).try_for_each(|key| sender.send(key)));
        receiver
    }

    /// Rows and columns.
    pub fn size(&self) -> (usize, usize) {
        let (rows, columns) = self.term.size();
        (rows.into(), columns.into())
    }

    pub fn show(&mut self, lines: Vec<String>) -> io::Result<()> {
        self.lines = lines;
        self.paint()
    }

    pub fn scroll(&mut self, key: &Key) -> io::Result<()> {
        let page = self.page();
        self.first = match key {
            Key::ArrowUp | Key::Char('k') => self.first.saturating_sub(1),
            Key::ArrowDown | Key::Char('j') => self.first + 1,
            Key::PageUp | Key::Char('b') => self.first.saturating_sub(page),
            Key::PageDown | Key::Char(' ') => self.first + page,
            Key::Home | Key::Char('g') => 0,
            Key::End | Key::Char('G') => self.lines.len(),
            _ => self.first,
        };
        self.paint()
    }

    /// The number of rows above the line of help.
    fn page(&self) -> usize {
        self.size().0.saturating_sub(1).max(1)
    }

    fn paint(&mut self) -> io::Result<()> {
        let (page, (rows, columns), all) = (self.page(), self.size(), self.lines.len());
        self.first = self.first.min(all.saturating_sub(page));
        let mut help = "q quits".to_owned();
        if all > page {
            help += &format!(" · ↑↓ lines {}–{} of {all}", self.first + 1, self.first + page);
        }
        let help = style(truncate_str(&help, columns, "")).dim().to_string();
        let shown = self.lines[self.first..].iter().map(String::as_str).chain(std::iter::repeat("")).take(page);
        let lines = (1..=rows).zip(shown.chain([help.as_str()]));
        // A single write that does not clear the whole screen avoids flicker.
        let text: String = lines.map(|(row, line)| format!("\x1b[{row}H\x1b[K{line}")).collect();
        (&self.term).write_all(text.as_bytes())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.term.write_str(LEAVE).ok();
        tcsetattr(io::stdout(), OptionalActions::Now, &self.modes).ok();
    }
}
