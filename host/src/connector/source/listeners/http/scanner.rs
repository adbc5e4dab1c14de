//! Reads JSON's tokens as leniently as Gson does in Flume, so that the requests which Flume accepts are accepted.
//!
//! Comments, single quotes and bare words are allowed. So are `=` for a colon and `;` for a comma.

use std::borrow::Cow;

use memchr::{memchr2, memmem};

/// What was expected, and at which byte.
#[derive(Debug, thiserror::Error)]
#[error("expected {0} at byte {1}")]
pub struct Expected(pub &'static str, pub usize);

const DEEPEST: usize = 64;

pub struct Scanner<'a> {
    length: usize,
    rest: &'a [u8],
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { length: text.len(), rest: text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text) }
    }

    pub fn expected(&self, what: &'static str) -> Expected {
        Expected(what, self.length - self.rest.len() + 1)
    }

    /// The first byte of the next token.
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            let comment = match self.rest {
                [b'#', ..] | [b'/', b'/', ..] => memchr2(b'\n', b'\r', self.rest),
                [b'/', b'*', inside @ ..] => memmem::find(inside, b"*/").map(|end| end + 4),
                rest => return rest.first().copied(),
            };
            self.rest = &self.rest[comment.unwrap_or(self.rest.len())..];
        }
    }

    /// Takes the next token if it is one of the given bytes.
    pub fn take(&mut self, tokens: &[u8]) -> bool {
        self.peek().is_some_and(|next| tokens.contains(&next)) && self.rest.split_off_first().is_some()
    }

    pub fn take_null(&mut self) -> bool {
        self.peek();
        let is_null = self.word().eq_ignore_ascii_case(b"null");
        is_null && self.rest.split_off(..4).is_some()
    }

    /// Reads an array. `each` is called at every element, and must take that element.
    pub fn array<E: From<Expected>>(&mut self, each: impl FnMut(&mut Self) -> Result<(), E>) -> Result<(), E> {
        self.sequence(*b"[]", ["an array", "a comma or ]"], each)
    }

    /// Reads an object. `each` is called with the name of every member, and must take that member's value.
    pub fn object<E: From<Expected>>(
        &mut self,
        mut each: impl FnMut(&mut Self, Cow<'a, [u8]>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.sequence(*b"{}", ["an object", "a comma or }"], |json| {
            let name = json.text()?;
            if json.take(b"=") {
                json.take(b">");
            } else if !json.take(b":") {
                return Err(json.expected("a colon").into());
            }
            each(json, name)
        })
    }

    fn sequence<E: From<Expected>>(
        &mut self,
        [open, close]: [u8; 2],
        [what, what_follows]: [&'static str; 2],
        mut each: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        if !self.take(&[open]) {
            return Err(self.expected(what).into());
        }
        let mut is_first = true;
        while !self.take(&[close]) {
            if !std::mem::take(&mut is_first) && !self.take(b",;") {
                return Err(self.expected(what_follows).into());
            }
            each(self)?;
        }
        Ok(())
    }

    /// Takes a string, or the text of a number or another bare word.
    pub fn text(&mut self) -> Result<Cow<'a, [u8]>, Expected> {
        if let Some(quote @ (b'"' | b'\'')) = self.peek() {
            self.rest = &self.rest[1..];
            return self.quoted(quote);
        }
        let word = self.word();
        if word.is_empty() {
            return Err(self.expected("a string"));
        }
        self.rest = &self.rest[word.len()..];
        let keyword = [&b"true"[..], b"false"].into_iter().find(|keyword| keyword.eq_ignore_ascii_case(word));
        Ok(keyword.unwrap_or(word).into())
    }

    pub fn skip_value(&mut self, depth: usize) -> Result<(), Expected> {
        match self.peek() {
            _ if depth > DEEPEST => Err(self.expected("at most 64 levels of nesting")),
            Some(b'[') => self.array(|json| json.skip_value(depth + 1)),
            Some(b'{') => self.object(|json, _| json.skip_value(depth + 1)),
            _ => self.text().map(drop),
        }
    }

    fn word(&self) -> &'a [u8] {
        let is_end = |byte: &u8| byte.is_ascii_whitespace() || b"{}[]:,;=#/\\\"'".contains(byte);
        self.rest.split(is_end).next().unwrap_or_default()
    }

    fn quoted(&mut self, quote: u8) -> Result<Cow<'a, [u8]>, Expected> {
        let mut text = Vec::new();
        loop {
            let end = memchr2(quote, b'\\', self.rest).ok_or_else(|| self.expected("this string to end"))?;
            let (plain, is_last) = (&self.rest[..end], self.rest[end] == quote);
            self.rest = &self.rest[end + 1..];
            if is_last && text.is_empty() {
                return Ok(plain.into());
            }
            text.extend_from_slice(plain);
            if is_last {
                return Ok(text.into());
            }
            match self.rest.split_off_first().ok_or_else(|| self.expected("this string to end"))? {
                b'u' => text.extend_from_slice(self.code_point()?.encode_utf8(&mut [0; 4]).as_bytes()),
                b'b' => text.push(8),
                b'f' => text.push(12),
                b'n' => text.push(b'\n'),
                b'r' => text.push(b'\r'),
                b't' => text.push(b'\t'),
                &other => text.push(other),
            }
        }
    }

    /// Takes the digits of a `\u` escape. Half of a surrogate pair becomes `?`, as in Java.
    fn code_point(&mut self) -> Result<char, Expected> {
        let first = code_unit(self.rest).ok_or_else(|| self.expected("four hexadecimal digits"))?;
        let second = self.rest[4..].strip_prefix(b"\\u").and_then(code_unit);
        let decoded = char::decode_utf16([first].into_iter().chain(second)).next().and_then(Result::ok).unwrap_or('?');
        self.rest = &self.rest[if decoded.len_utf16() == 2 { 10 } else { 4 }..];
        Ok(decoded)
    }
}

fn code_unit(text: &[u8]) -> Option<u16> {
    text.get(..4)?.iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
}
