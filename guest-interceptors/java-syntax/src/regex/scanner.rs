//! Reads a pattern one character at a time. The scanner handles quoting with `\Q` and `\E`, and skips the blanks and
//! comments of `(?x)`, so the translator sees neither.

use super::SyntaxError;
use super::flags::Flags;

const SYNTAX_HELP: &str =
    r"put a backslash before a character that means itself, and double each backslash in a properties file: \\{";

#[derive(Clone, Copy)]
pub struct Symbol {
    pub character: char,
    /// Whether the character is between `\Q` and `\E`. Always false for a letter, since quoting has no effect on
    /// letters in Java.
    pub is_quoted: bool,
    column: usize,
}

pub struct Scanner {
    symbols: Vec<Symbol>,
    next: usize,
    pub flags: Flags,
}

impl Scanner {
    pub fn new(pattern: &str) -> Self {
        let (mut symbols, mut is_quoted) = (Vec::new(), false);
        let mut characters = pattern.chars().zip(1..).peekable();
        while let Some((character, column)) = characters.next() {
            let toggle = if is_quoted { 'E' } else { 'Q' };
            if character == '\\' && characters.next_if(|&(next, _)| next == toggle).is_some() {
                is_quoted = !is_quoted;
                continue;
            }
            symbols.push(Symbol { character, is_quoted: is_quoted && !character.is_ascii_alphabetic(), column });
            // An escaped character is taken here, so that \\Q does not start a quotation.
            if character == '\\' && !is_quoted {
                symbols.extend(characters.next().map(|(character, column)| Symbol { character, is_quoted, column }));
            }
        }
        Self { symbols, next: 0, flags: Flags::default() }
    }

    /// Takes the next symbol, even if the symbol is a blank that `(?x)` would skip.
    pub fn take_raw(&mut self) -> Option<Symbol> {
        self.symbols.get(self.next).copied().inspect(|_| self.next += 1)
    }

    pub fn take(&mut self) -> Option<Symbol> {
        loop {
            let symbol = self.take_raw()?;
            match symbol.syntax().filter(|_| self.flags.comments) {
                Some(' ' | '\t'..='\r') => {}
                Some('#') => while self.take_raw().is_some_and(|next| !matches!(next.character, '\n' | '\r')) {},
                _ => return Some(symbol),
            }
        }
    }

    /// Calls `read`, and goes back to the current position if `read` returns `None`.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.next;
        read(self).or_else(|| {
            self.next = start;
            None
        })
    }

    /// Takes the next character if the character is not quoted and `read` returns a value for it.
    pub fn take_as<T>(&mut self, read: impl FnOnce(char) -> Option<T>) -> Option<T> {
        self.attempt(|scanner| read(scanner.take()?.syntax()?))
    }

    /// Takes these characters if they come next, and are not quoted.
    pub fn eat(&mut self, syntax: &str) -> bool {
        let is_next = |scanner: &mut Self, wanted| scanner.take().and_then(Symbol::syntax) == Some(wanted);
        self.attempt(|scanner| syntax.chars().all(|wanted| is_next(scanner, wanted)).then_some(())).is_some()
    }

    pub fn is_at(&mut self, syntax: &str) -> bool {
        let start = self.next;
        let is_at = self.eat(syntax);
        self.next = start;
        is_at
    }

    pub fn digit(&mut self, radix: u32) -> Option<u32> {
        self.take_as(|character| character.to_digit(radix))
    }

    /// Reads all the digits that follow. A number that is too large saturates.
    pub fn number(&mut self, radix: u32) -> Option<u32> {
        let digits = std::iter::from_fn(|| self.digit(radix));
        digits.reduce(|number, digit| number.saturating_mul(radix).saturating_add(digit))
    }

    /// Takes the text up to and including `close`, and returns the text without `close`.
    pub fn name_until(&mut self, close: char) -> Result<String, SyntaxError> {
        let name = std::iter::from_fn(|| self.take_as(|next| (next != close).then_some(next))).collect();
        self.take().map(|_| name).ok_or_else(|| self.error(format!("a name is not closed by {close}")))
    }

    /// Makes an error that points at the last symbol that was taken.
    pub fn error(&self, problem: impl Into<String>) -> SyntaxError {
        let column = self.symbols[..self.next].last().map(|symbol| symbol.column);
        SyntaxError { problem: problem.into(), column, help: SYNTAX_HELP }
    }
}

impl Symbol {
    /// Returns the character unless it is quoted. Only such a character can have a special meaning.
    pub fn syntax(self) -> Option<char> {
        (!self.is_quoted).then_some(self.character)
    }
}
