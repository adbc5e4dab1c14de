//! `format = access-log`, which reads the logs of web servers.
//!
//! A layout is written as nginx's `log_format` is. Each variable ends where the text that follows it in the layout
//! first occurs, so a layout is matched in one pass, with no backtracking.

use weir_parse::EventError;
use weir_sdk::SettingError;

use crate::Format;
use crate::object::{Object, hexadecimal};
use crate::settings::check_names;

const NO_MATCH: EventError =
    EventError::Other { counter: "no_match", reason: "the line is not in the access log's format" };

const COMMON: &str = r#"$remote_addr $ident $remote_user [$time_local] "$request" $status $body_bytes_sent"#;
const COMBINED_END: &str = r#" "$http_referer" "$http_user_agent""#;

/// The length of a time such as `21/Jul/2020:14:21:47 +0800`.
const TIME_LENGTH: usize = 26;

pub struct AccessLog {
    /// The first layout that matches a line is used.
    layouts: Vec<Layout>,
    buffer: Vec<u8>,
}

struct Layout {
    start: String,
    variables: Vec<Variable>,
}

struct Variable {
    field: String,
    kind: Kind,
    /// The text between this variable and the next. Only the last variable may have none.
    followed_by: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Number,
    Status,
    Time,
    Request,
    /// The answer of identd, which is nearly always `-`.
    Ident,
    /// Text that may list several values, as in `10.0.0.1, 10.0.0.2`.
    List,
}

impl AccessLog {
    pub fn new(log_format: Option<&str>) -> Result<Self, SettingError> {
        let usual = || {
            // Apache's `vhost_combined` puts the name of the site first.
            let starts = [COMMON.to_owned(), format!("$host {COMMON}")];
            Vec::from_iter(starts.into_iter().flat_map(|common| [format!("{common}{COMBINED_END}"), common]))
        };
        let texts = log_format.map_or_else(usual, |text| vec![text.to_owned()]);
        Ok(Self { layouts: texts.iter().map(|text| Layout::new(text)).collect::<Result<_, _>>()?, buffer: Vec::new() })
    }
}

impl Format for AccessLog {
    fn read(&mut self, line: &[u8], object: &mut Object) -> Result<(), EventError> {
        for layout in &self.layouts {
            if layout.read(line, object, &mut self.buffer).is_some() {
                return Ok(());
            }
            object.clear();
        }
        Err(NO_MATCH)
    }
}

impl Layout {
    fn new(text: &str) -> Result<Self, SettingError> {
        let refusal = |problem| {
            let help = "write the text of nginx's log_format as one line, such as $remote_addr [$time_local] $status";
            SettingError::new("logFormat", problem).help(help)
        };
        let mut pieces = text.split('$');
        let (start, mut variables) = (pieces.next().unwrap_or_default().to_owned(), Vec::<Variable>::new());
        for piece in pieces {
            let name_end = piece.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(piece.len());
            let braced = piece.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let (name, followed_by) = braced.unwrap_or(piece.split_at(name_end));
            if variables.last().is_some_and(|last| last.followed_by.is_empty()) {
                return Err(refusal(format!("nothing stands between ${name} and the variable before it")));
            }
            let (field, kind) = field_of(name);
            variables.push(Variable { field: field.to_owned(), kind, followed_by: followed_by.to_owned() });
        }
        if variables.is_empty() {
            return Err(refusal("it has no variable".to_owned()));
        }
        check_names("logFormat", variables.iter().map(|variable| variable.field.as_str()))?;
        Ok(Self { start, variables })
    }

    fn read(&self, line: &[u8], object: &mut Object, buffer: &mut Vec<u8>) -> Option<()> {
        let mut rest = line.strip_prefix(self.start.as_bytes())?;
        for (index, variable) in self.variables.iter().enumerate() {
            let is_before_time = self.variables.get(index + 1).is_some_and(|next| next.kind == Kind::Time);
            let (value, after) = rest.split_at(variable.length(rest, is_before_time)?);
            variable.add(unescape(value, buffer), object)?;
            rest = &after[variable.followed_by.len()..];
        }
        object.add_unparsed(rest);
        Some(())
    }
}

/// The field that one of nginx's variables becomes.
fn field_of(variable: &str) -> (&str, Kind) {
    match variable {
        "time_local" => ("time", Kind::Time),
        "body_bytes_sent" => ("bytes", Kind::Number),
        "http_referer" => ("referer", Kind::Text),
        "http_user_agent" => ("user_agent", Kind::Text),
        "request" => (variable, Kind::Request),
        "status" => (variable, Kind::Status),
        "ident" => (variable, Kind::Ident),
        "remote_addr" | "http_x_forwarded_for" | "proxy_add_x_forwarded_for" => (variable, Kind::List),
        "bytes_sent"
        | "request_length"
        | "request_time"
        | "msec"
        | "connection"
        | "connection_requests"
        | "connection_time"
        | "gzip_ratio"
        | "pid"
        | "remote_port"
        | "server_port" => (variable, Kind::Number),
        _ if variable.starts_with("upstream_") => (variable, Kind::List),
        _ => (variable, Kind::Text),
    }
}

impl Variable {
    /// The length of the value with which the text starts.
    fn length(&self, text: &[u8], is_before_time: bool) -> Option<usize> {
        let follower = self.followed_by.as_bytes();
        let is_end = |rest: &[u8]| match rest.strip_prefix(follower) {
            // A client chooses its user name, which may hold the ` [` that comes before the time.
            Some(after) if is_before_time => starts_with_time(after),
            Some(_) if follower.is_empty() => self.ends_layout(rest),
            after => after.is_some(),
        };
        let mut at = if self.kind == Kind::Time { starts_with_time(text).then_some(TIME_LENGTH)? } else { 0 };
        loop {
            at += match &text[at..] {
                [b',', b' ', ..] if self.kind == Kind::List && !follower.starts_with(b",") => 2,
                [b' ', b':', b' ', ..] if self.kind == Kind::List && !follower.starts_with(b" :") => 3,
                rest if is_end(rest) => return Some(at),
                [] => return None,
                [b'\\', _, ..] => 2,
                _ => 1,
            };
        }
    }

    /// Whether the last variable of a layout ends here. Text may hold spaces, so it takes the rest of the line.
    fn ends_layout(&self, rest: &[u8]) -> bool {
        rest.first().is_none_or(|next| next.is_ascii_whitespace() && !matches!(self.kind, Kind::Text | Kind::Request))
    }

    /// Returns `None` if the value shows that the line has another layout.
    fn add(&self, value: &[u8], object: &mut Object) -> Option<()> {
        let is_numeric = || value.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
        match self.kind {
            Kind::Request => add_request(value, object),
            _ if matches!(value, b"-" | b"") => object.add_null(&self.field),
            // nginx writes 000 and 009 for requests that got no HTTP status.
            Kind::Status if value.len() == 3 && is_numeric() => {
                object.add_bare(&self.field, &value[value[..2].iter().take_while(|&&it| it == b'0').count()..]);
            }
            Kind::Number if is_numeric() => object.add_bare(&self.field, value),
            Kind::Status | Kind::Number => return None,
            Kind::Ident if !value[0].is_ascii_alphabetic() || value.iter().any(|it| b".:".contains(it)) => return None,
            Kind::Text | Kind::Time | Kind::Ident | Kind::List => object.add_string(&self.field, value),
        }
        Some(())
    }
}

fn starts_with_time(text: &[u8]) -> bool {
    text.get(..TIME_LENGTH).is_some_and(|time| [time[2], time[6], time[11], time[20]] == *b"//: ")
}

/// A request that is not HTTP, such as the start of a TLS handshake, is kept whole in the field `request`.
fn add_request(request: &[u8], object: &mut Object) {
    match split_request(request) {
        Some(parts) => {
            for (name, part) in ["method", "path", "protocol"].into_iter().zip(parts) {
                if part.is_empty() { object.add_null(name) } else { object.add_string(name, part) }
            }
        }
        None if matches!(request, b"-" | b"") => {}
        None => object.add_string("request", request),
    }
}

/// Returns the method, the path and the protocol, which is empty for HTTP/0.9. A path may hold spaces.
fn split_request(request: &[u8]) -> Option<[&[u8]; 3]> {
    let (method, rest) = request.split_at(request.iter().position(|&byte| byte == b' ')?);
    if method.is_empty() || !method.iter().all(|byte| byte.is_ascii_uppercase() || b"-_".contains(byte)) {
        return None;
    }
    match rest.iter().rposition(|&byte| byte == b' ')? {
        0 => rest.starts_with(b" /").then_some([method, &rest[1..], b""]),
        last => rest[last..].starts_with(b" HTTP/").then_some([method, &rest[1..last], &rest[last + 1..]]),
    }
}

/// Decodes Apache's `\"` and `\\`, and the `\x22` of both servers. The escape of a control character stays as it is
/// written, because a client chose that character, and it would act on the terminal of whoever queries the table.
fn unescape<'a>(mut text: &'a [u8], out: &'a mut Vec<u8>) -> &'a [u8] {
    if !text.contains(&b'\\') {
        return text;
    }
    out.clear();
    let printable = |digits| hexadecimal(digits).map(|code| code as u8).filter(|byte| !byte.is_ascii_control());
    loop {
        let byte;
        (byte, text) = match text {
            [] => return out,
            [b'\\', byte @ (b'"' | b'\\'), rest @ ..] => (*byte, rest),
            [b'\\', b'x', _, _, rest @ ..] if let Some(byte) = printable(&text[2..4]) => (byte, rest),
            [byte, rest @ ..] => (*byte, rest),
        };
        out.push(byte);
    }
}
