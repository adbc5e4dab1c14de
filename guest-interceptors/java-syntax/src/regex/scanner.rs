//! Reads a pattern's characters, past `\Q`, `\E` and what `(?x)` makes a comment.

use super::SyntaxError;
use super::flags::Flags;

const SYNTAX_HELP: &str =
    r"put a backslash before a character that means itself, and double each backslash in a properties file: \\{";

#[derive(Clone, Copy)]
pub struct Symbol {
    pub character: char,
    /// It stands between `\Q` and `\E`, and is not a letter, on which quoting has no effect in Java.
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
            // So that \\Q opens no quotation.
            if character == '\\' && !is_quoted {
                symbols.extend(characters.next().map(|(character, column)| Symbol { character, is_quoted, column }));
            }
        }
        Self { symbols, next: 0, flags: Flags::default() }
    }

    /// The next symbol, even if it is a blank.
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

    /// Moves on only if `read` gives something.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.next;
        read(self).or_else(|| {
            self.next = start;
            None
        })
    }

    /// Takes the next character if it is not quoted, and `read` makes something of it.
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

    /// As many digits as follow. A number that is too large stays too large.
    pub fn number(&mut self, radix: u32) -> Option<u32> {
        let digits = std::iter::from_fn(|| self.digit(radix));
        digits.reduce(|number, digit| number.saturating_mul(radix).saturating_add(digit))
    }

    /// The text up to `close`, which is taken too.
    pub fn name_until(&mut self, close: char) -> Result<String, SyntaxError> {
        let name = std::iter::from_fn(|| self.take_as(|next| (next != close).then_some(next))).collect();
        self.take().map(|_| name).ok_or_else(|| self.error(format!("a name is not closed by {close}")))
    }

    /// A problem with what was taken last.
    pub fn error(&self, problem: impl Into<String>) -> SyntaxError {
        let column = self.symbols[..self.next].last().map(|symbol| symbol.column);
        SyntaxError { problem: problem.into(), column, help: SYNTAX_HELP }
    }
}

impl Symbol {
    /// The character, if it may have a special meaning.
    pub fn syntax(self) -> Option<char> {
        (!self.is_quoted).then_some(self.character)
    }
}
