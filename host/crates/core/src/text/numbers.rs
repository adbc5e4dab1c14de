//! Formats numbers, durations and digests for people to read.

use std::collections::BTreeMap;

use indicatif::HumanCount;

/// Formats a duration, such as `12 s`, `3 min` or `2 d 4 h`.
pub fn span(seconds: f64) -> String {
    let seconds = seconds as u64;
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    match seconds {
        0..120 => format!("{seconds} s"),
        120..7200 => format!("{minutes} min"),
        7200..172_800 => format!("{hours} h {} min", minutes % 60),
        _ => format!("{} d {} h", hours / 24, hours % 24),
    }
}

/// Formats a rate. A rate above zero is never shown as 0.
pub fn rate(per_second: f64) -> String {
    if per_second > 0.0 && per_second < 9.95 {
        return format!("{:.1}", per_second.max(0.1));
    }
    HumanCount(per_second.round() as u64).to_string()
}

/// Formats a count with its noun, such as `1 file` or `12,000 files`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// Formats a count such as `12 dropped`, or returns `None` for 0.
pub fn unless_none(number: u64, what: &str) -> Option<String> {
    (number > 0).then(|| format!("{} {what}", HumanCount(number)))
}

/// Formats each counter that is above 0, such as `lost-bytes 1,200`.
pub fn counters(counts: &BTreeMap<String, u64>) -> Vec<String> {
    counts
        .iter()
        .filter(|(_, count)| **count > 0)
        .map(|(name, count)| format!("{name} {}", HumanCount(*count)))
        .collect()
}

pub fn short_digest(digest: &str) -> String {
    format!("{digest:.12}")
}

/// A module's path or URL without its folders.
pub fn file_name(module: &str) -> String {
    module.rsplit('/').next().unwrap_or(module).to_owned()
}
