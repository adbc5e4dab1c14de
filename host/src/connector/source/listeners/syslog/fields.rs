//! Splits a message into its fields.
//!
//! Flume has one grammar for its single-port sources and another for its multiport source. Each is followed here, so a
//! source accepts the messages that it accepts in Flume.

use super::scan::{blank, take, take_while, with_text};
use super::time::{Clock, rfc3164, rfc5424};

/// The fields of a message, as they were written. A field that the message lacks is empty.
#[derive(Clone, Copy, Default)]
pub struct Fields<'a> {
    pub priority: &'a [u8],
    pub version: &'a [u8],
    pub stamp: &'a [u8],
    pub instant: Option<i64>,
    pub host: &'a [u8],
    pub body: &'a [u8],
}

pub struct Priority<'a> {
    pub text: &'a [u8],
    pub value: u32,
    /// What follows the `>`.
    pub rest: &'a [u8],
}

pub fn priority(line: &[u8], most_digits: usize) -> Option<Priority<'_>> {
    let mut rest = line.strip_prefix(b"<")?;
    let text = take_while(&mut rest, |byte| byte.is_ascii_digit());
    (1..=most_digits).contains(&text.len()).then_some(())?;
    let value = text.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
    Some(Priority { text, value, rest: rest.strip_prefix(b">")? })
}

/// The grammar of `syslogtcp` and `syslogudp`. A digit after the priority is the version, or else the start of the
/// year.
pub fn single_port<'a>(priority: &Priority<'a>, clock: Clock) -> Option<Fields<'a>> {
    let after_version = |digits: usize| {
        let (version, mut rest) = priority.rest.split_at_checked(digits)?;
        version.iter().all(u8::is_ascii_digit).then_some(())?;
        blank(&mut rest);
        let is_old = rest.first()?.is_ascii_uppercase();
        let (stamp, instant) = if take(&mut rest, |byte| byte == b'-').is_some() {
            (&[][..], None)
        } else {
            with_text(&mut rest, |rest| {
                Some(if is_old { rfc3164(rest, clock) } else { rfc5424(rest, clock) }?.instant)
            })?
        };
        blank(&mut rest)?;
        let host = match rest.first()? {
            b'-' if !is_old => rest.split_off(..1).map(|_| &[][..])?,
            b'-' | b'.' | b'@' => return None,
            _ => Some(take_while(&mut rest, |byte| byte.is_ascii_alphanumeric() || b"_.@-".contains(&byte)))
                .filter(|host| !host.is_empty())?,
        };
        blank(&mut rest)?;
        Some(Fields { priority: priority.text, version, stamp, instant, host, body: rest })
    };
    after_version(1).or_else(|| after_version(0))
}

/// The grammar of `multiport_syslogtcp`. Any word is a host. A time must exist in the calendar, and a time with a year
/// must have an offset.
pub fn multiport<'a>(priority: &Priority<'a>, clock: Clock) -> Option<Fields<'a>> {
    let (version, mut rest) = priority.rest.strip_prefix(b"1 ").map_or((&[][..], priority.rest), |rest| (b"1", rest));
    let (stamp, instant) = with_text(&mut rest, |rest| match rest.first()? {
        b'-' => take(rest, |_| true).map(|_| clock.now.timestamp_millis()),
        b'A'..=b'Z' => rfc3164(rest, clock)?.instant,
        _ => rfc5424(rest, clock).filter(|stamp| stamp.has_offset)?.instant,
    })?;
    take(&mut rest, |byte| byte == b' ')?;
    let host = take_while(&mut rest, |byte| byte != b' ');
    let body = rest.strip_prefix(b" ")?;
    Some(Fields { priority: priority.text, version, stamp, instant: Some(instant), host, body })
}
