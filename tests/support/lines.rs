//! Numbered log lines in the reference job's format, which are the input of most tests.
//!
//! A line's number determines its content and its table partition, so a test can check the output without a copy of the
//! input. Most lines have an event time on 2020-07-21 (UTC). One in ten is up to three days earlier, and one in fifty
//! is malformed.

use std::ops::Range;

const DAYS: [&str; 4] = ["dt=2020-07-21", "dt=2020-07-20", "dt=2020-07-19", "dt=2020-07-18"];
const FIRST_MIDNIGHT: u64 = 1_595_289_600_000;
const DAY: u64 = 86_400_000;
const BEFORE_NUMBER: &str = "2020-08-20 11:56:02.557 [n";
const DIGITS: usize = 10;

/// The partition in which the reference job puts a line that has no readable time.
pub const UNKNOWN: &str = "dt=unknow";

pub struct Line {
    pub body: Vec<u8>,
    /// The table partition in which the reference job must put the line.
    pub partition: &'static str,
}

pub fn line(number: u64) -> Line {
    let mut random = fastrand::Rng::with_seed(number);
    let days_late = if random.u8(..10) == 0 { random.usize(1..DAYS.len()) } else { 0 };
    let time = FIRST_MIDNIGHT - days_late as u64 * DAY + random.u64(..DAY);
    let mut body = with_time(number, &time.to_string());
    if random.u8(..50) > 0 {
        return Line { body, partition: DAYS[days_late] };
    }
    let payload = body.iter().position(|&byte| byte == b'{').unwrap();
    match random.u8(..5) {
        0 => body.truncate(random.usize(payload..body.len())),
        1 => drop(body.splice(payload.., *b"java.lang.NullPointerException")),
        2 => drop(body.splice(payload.., *b"\xff\xfe\x00\x80")),
        3 => body = with_time(number, "null"),
        _ => body = with_time(number, "\"soon\""),
    }
    Line { body, partition: UNKNOWN }
}

/// The body of a numbered line whose `time` field holds this JSON text.
pub fn with_time(number: u64, time: &str) -> Vec<u8> {
    let area = ["石嘴山", "九江", "Lhasa"][number as usize % 3];
    let json = format_args!(
        concat!(
            r#"{{"app_active":{{"name":"app_active","json":{{"entry":"1","action":"{action}","error_code":"0"}},"#,
            r#""time":{time}}},"attr":{{"area":"{area}","uid":"2F{number:010}","app_v":"1.1.4","#,
            r#""event_type":"common","device_id":"1FB872-9A{device:06}","os_type":"9.0","channel":"XO","#,
            r#""language":"chinese","brand":"Huawei"}}}}"#,
        ),
        action = number % 2,
        time = time,
        area = area,
        number = number,
        device = number * 7919 % 1_000_000,
    );
    format!("{BEFORE_NUMBER}{number:0DIGITS$}] INFO com.AppStart - {json}").into_bytes()
}

/// The lines with these numbers, each followed by a newline, ready to append to a log.
pub fn numbered(numbers: Range<u64>) -> Vec<u8> {
    joined(numbers.map(|number| line(number).body))
}

pub fn joined(bodies: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut text = Vec::new();
    for body in bodies {
        text.extend_from_slice(body.as_ref());
        text.push(b'\n');
    }
    text
}

pub fn number_of(body: &[u8]) -> Option<u64> {
    let digits = body.strip_prefix(BEFORE_NUMBER.as_bytes())?.get(..DIGITS)?;
    str::from_utf8(digits).ok()?.parse().ok()
}
