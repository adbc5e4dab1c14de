//! Flume's `JSONHandler`, which reads a request such as `[{"headers": {"name": "value"}, "body": "text"}]`.

use std::borrow::Cow;

use hyper::StatusCode;

use super::refusal::{MOST_EVENTS, MOST_HEADERS, Refusal};
use super::scanner::{Expected, Scanner};

pub type Headers<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

/// The character set of a request. The bodies of its events are encoded in this set too.
#[derive(Clone, Copy, Debug)]
pub enum Unicode {
    Utf8,
    Utf16,
    Utf32,
}

impl From<Expected> for Refusal {
    fn from(expected: Expected) -> Self {
        let example = r#"[{"headers": {"name": "value"}, "body": "text"}]"#;
        Self::new(StatusCode::BAD_REQUEST, format!("the request is no list of events: {expected}. Send {example}"))
    }
}

/// Calls `take` with each event. After an error, the caller must discard the events that it has already been given.
pub fn read(request: &[u8], charset: Unicode, mut take: impl FnMut(&[u8], &Headers)) -> Result<(), Refusal> {
    let text = charset.decode(request);
    let mut json = Scanner::new(&text);
    if json.peek().is_none() {
        return Err(Refusal::unusable("the request is empty. Send a JSON array of events"));
    }
    let (mut headers, mut events) = (Headers::new(), 0);
    json.array(|json| {
        events += 1;
        if events > MOST_EVENTS {
            return Err(Refusal::too_large(format!("a request may hold {MOST_EVENTS} events")));
        }
        let mut body = Cow::default();
        headers.clear();
        json.object(|json, name| {
            match &*name {
                _ if json.take_null() => {}
                b"body" => body = json.text()?,
                b"headers" => read_headers(json, &mut headers)?,
                _ => json.skip_value(0)?,
            }
            Ok::<_, Refusal>(())
        })?;
        take(&charset.encode(&body), &headers);
        Ok(())
    })?;
    json.peek().map_or(Ok(()), |_| Err(json.expected("nothing more").into()))
}

/// Reads headers from an object, or from an array of pairs, because PHP and Lua write an empty map as `[]`.
fn read_headers<'a>(json: &mut Scanner<'a>, headers: &mut Headers<'a>) -> Result<(), Refusal> {
    let mut add = |json: &mut Scanner<'a>, name| {
        if !json.take_null() {
            headers.push((to_text(name), to_text(json.text()?)));
        }
        if headers.len() > MOST_HEADERS { Err(Refusal::too_many_headers()) } else { Ok(()) }
    };
    if json.peek() != Some(b'[') {
        return json.object(add);
    }
    json.array(|json| {
        let expect = |json: &mut Scanner, tokens| match json.take(tokens) {
            true => Ok(()),
            false => Err(json.expected("a name and a value in brackets")),
        };
        expect(json, b"[")?;
        let name = json.text()?;
        expect(json, b",")?;
        add(json, name)?;
        Ok(expect(json, b"]")?)
    })
}

fn to_text(bytes: Cow<'_, [u8]>) -> Cow<'_, str> {
    match bytes {
        Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
        Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
    }
}

impl Unicode {
    pub fn of(content_type: &str) -> Result<Self, Refusal> {
        let mut parameters = content_type.split(';').skip(1).filter_map(|parameter| parameter.split_once('='));
        let Some((_, name)) = parameters.find(|(key, _)| key.trim().eq_ignore_ascii_case("charset")) else {
            return Ok(Self::Utf8);
        };
        match name.trim().trim_matches('"').to_ascii_lowercase().as_str() {
            "utf-8" | "utf8" => Ok(Self::Utf8),
            "utf-16" => Ok(Self::Utf16),
            "utf-32" => Ok(Self::Utf32),
            other => Err(Refusal::unusable(format!("the charset is {other:?}. Send UTF-8, UTF-16 or UTF-32"))),
        }
    }

    /// Converts a request to UTF-8. Text without a byte-order mark is big-endian.
    fn decode(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::Utf8 => bytes.into(),
            Self::Utf16 => encoding_rs::UTF_16BE.decode(bytes).0.into_owned().into_bytes().into(),
            Self::Utf32 => {
                let number = if bytes.starts_with(b"\xff\xfe\0\0") { u32::from_le_bytes } else { u32::from_be_bytes };
                let characters = bytes.chunks(4).map(|unit| char::from_u32(number(unit.try_into().ok()?)));
                characters.map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER)).collect::<String>().into_bytes().into()
            }
        }
    }

    /// Converts a body from UTF-8 as Java does: big-endian, and with a byte-order mark only for UTF-16.
    fn encode(self, utf8: &[u8]) -> Cow<'_, [u8]> {
        let text = || String::from_utf8_lossy(utf8);
        match self {
            Self::Utf16 if !utf8.is_empty() => {
                [0xfeff].into_iter().chain(text().encode_utf16()).flat_map(u16::to_be_bytes).collect()
            }
            Self::Utf32 => text().chars().flat_map(|character| u32::from(character).to_be_bytes()).collect(),
            _ => utf8.into(),
        }
    }
}
