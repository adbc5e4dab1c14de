//! Rewrites loose JSON as strict JSON. Loose JSON is the syntax that fastjson accepts, and that nginx and Python write.
//!
//! This module only repairs tokens. The caller must scan the result to learn whether it is well formed.

use super::{ends_with_key, syntax};

/// What `NaN` and `Infinity` become, since JSON has no such numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NonFinite {
    Null,
    Quoted,
}

/// Fills `out` with the strict form of the loose JSON that ends the line, and returns where that JSON starts. Returns
/// `None` if the line has no such JSON, or if the JSON is cut short.
pub fn to_strict(line: &[u8], or_array: bool, non_finite: NonFinite, out: &mut Vec<u8>) -> Option<usize> {
    // Most bad lines are cut short, and their last byte gives them away: only blanks and comments may follow the last
    // bracket.
    let ends_early = line.trim_ascii_end().last().is_some_and(|last| last.is_ascii_graphic() && !b"}]".contains(last));
    if ends_early && memchr::memchr(b'/', line).is_none() {
        return None;
    }
    let first = syntax::opener(line, 0, or_array);
    let mut next = first;
    // Each attempt starts where the previous attempt stopped, which keeps the search linear.
    while let Some(start) = next {
        out.clear();
        let mut tokens = Tokens { rest: &line[start..], out, open: Vec::new(), has_comma: false, non_finite };
        if tokens.value().is_some() && tokens.skip_blanks().is_some() && tokens.rest.is_empty() {
            return (next == first || !ends_with_key(&line[..start])).then_some(start);
        }
        next = syntax::opener(line, (line.len() - tokens.rest.len()).max(start + 1), or_array);
    }
    None
}

struct Tokens<'a> {
    rest: &'a [u8],
    out: &'a mut Vec<u8>,
    /// For each open container, its opening bracket and its position in the output.
    open: Vec<(u8, usize)>,
    has_comma: bool,
    non_finite: NonFinite,
}

impl<'a> Tokens<'a> {
    /// Rewrites one object or array, from its opening bracket to its closing bracket.
    fn value(&mut self) -> Option<()> {
        loop {
            self.skip_blanks()?;
            match *self.rest.first()? {
                b',' => (self.has_comma, self.rest) = (true, &self.rest[1..]),
                b':' => self.copy(1),
                bracket @ (b'{' | b'[') => {
                    self.separate();
                    self.open.push((bracket, self.out.len()));
                    self.copy(1);
                }
                b'}' | b']' => {
                    let (_, start) = self.open.pop()?;
                    self.copy(1);
                    if self.open.is_empty() {
                        return Some(());
                    }
                    // fastjson allows any value as a key.
                    if self.is_at_colon()? {
                        self.out.truncate(start);
                        self.out.extend(b"\"\"");
                    }
                }
                quote @ (b'"' | b'\'') => self.string(quote)?,
                _ => self.word()?,
            }
        }
    }

    fn copy(&mut self, count: usize) {
        let (copied, rest) = self.rest.split_at(count);
        self.out.extend_from_slice(copied);
        (self.rest, self.has_comma) = (rest, false);
    }

    /// Writes the separator that belongs before a value. In loose JSON commas may be doubled, may lead or trail, and
    /// may be missing in an array.
    fn separate(&mut self) {
        let may_follow = self.has_comma || matches!(self.open.last(), Some((b'[', _)));
        match self.out.last() {
            None | Some(b'{' | b'[' | b':') => {}
            Some(_) => self.out.push(if may_follow { b',' } else { b' ' }),
        }
        self.has_comma = false;
    }

    fn skip_blanks(&mut self) -> Option<()> {
        loop {
            self.rest = match self.rest {
                [..=b' ', rest @ ..] => rest,
                [b'/', b'/', rest @ ..] => &rest[memchr::memchr(b'\n', rest).unwrap_or(rest.len())..],
                [b'/', b'*', rest @ ..] => {
                    self.rest = &[];
                    &rest[memchr::memmem::find(rest, b"*/")? + 2..]
                }
                _ => return Some(()),
            };
        }
    }

    fn is_at_colon(&mut self) -> Option<bool> {
        self.skip_blanks().map(|()| self.rest.starts_with(b":"))
    }

    fn string(&mut self, quote: u8) -> Option<()> {
        self.separate();
        self.out.push(b'"');
        self.rest = &self.rest[1..];
        loop {
            let digit = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
            let byte;
            (byte, self.rest) = match self.rest {
                [first, rest @ ..] if *first == quote => {
                    self.rest = rest;
                    self.out.push(b'"');
                    return Some(());
                }
                [b'\\', b'x', high, low, rest @ ..] => (digit(high)? * 16 + digit(low)?, rest),
                [b'\\', octal @ b'0'..=b'7', rest @ ..] => (octal - b'0', rest),
                [b'\\', b'v', rest @ ..] => (0x0b, rest),
                [b'\\', b'F', rest @ ..] => (0x0c, rest),
                [b'\\', b'\'', rest @ ..] => (b'\'', rest),
                [b'\\', _, ..] => {
                    self.copy(2);
                    continue;
                }
                [byte, rest @ ..] => (*byte, rest),
                [] => return None,
            };
            match byte {
                b'"' | b'\\' => self.out.extend([b'\\', byte]),
                ..b' ' => self.out.extend([
                    b'\\',
                    b'u',
                    b'0',
                    b'0',
                    b'0' + byte / 16,
                    b"0123456789abcdef"[usize::from(byte % 16)],
                ]),
                _ => self.out.push(byte),
            }
        }
    }

    fn take_word(&mut self) -> Option<&'a [u8]> {
        let is_of_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_$.+-".contains(byte) || !byte.is_ascii();
        let word;
        (word, self.rest) = self.rest.split_at(self.rest.iter().take_while(is_of_word).count());
        Some(word).filter(|word| !word.is_empty())
    }

    /// Rewrites a bare name, a constant or a number.
    fn word(&mut self) -> Option<()> {
        let word = self.take_word()?;
        let text = match word {
            _ if self.is_at_colon()? => word,
            b"Set" | b"TreeSet" => return self.rest.starts_with(b"[").then_some(()),
            b"NaN" | b"Infinity" | b"-Infinity" if self.non_finite == NonFinite::Quoted => word,
            b"null" | b"NULL" | b"undefined" | b"NaN" | b"Infinity" | b"-Infinity" | b"true" | b"false" => {
                self.separate();
                self.out.extend(if matches!(word, b"true" | b"false") { word } else { b"null" });
                return Some(());
            }
            b"new" => {
                self.rest = self.rest.strip_prefix(b"Date(")?;
                let millis = self.take_word()?;
                self.rest = self.rest.strip_prefix(b")")?;
                number(millis)?
            }
            _ => number(word)?,
        };
        // A number is written as a string, so that it may have a plus sign or leading zeros. A field reads the same
        // text from either form.
        self.separate();
        self.out.extend([b"\"", text, b"\""].into_iter().flatten());
        Some(())
    }
}

/// Returns the number without any suffix for its Java type, such as the `L` of `1L`. Returns `None` if the word is not
/// a number.
fn number(word: &[u8]) -> Option<&[u8]> {
    let number = if let [number @ .., b'L' | b'S' | b'B' | b'F' | b'D'] = word { number } else { word };
    let is_number = matches!(number, [b'0'..=b'9', ..] | [b'+' | b'-', b'0'..=b'9', ..]);
    (is_number && number.iter().all(|byte| byte.is_ascii_digit() || b".eE+-".contains(byte))).then_some(number)
}
