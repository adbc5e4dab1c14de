//! Parses the durations in settings. A duration that is too long for an `i64` of milliseconds saturates.

use crate::SyntaxError;

/// Reads `90m`, `12h` or `30d` as milliseconds.
pub fn read_duration(text: &str) -> Result<i64, SyntaxError> {
    // The text is tried in its own letter case first, because M means months and m means minutes.
    let length = humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&text.to_ascii_lowercase()));
    let help = "write a number and a unit, such as 90m, 12h or 30d";
    let length = length.map_err(|_| SyntaxError::new(format!("\"{text}\" is not a length of time"), help))?;
    Ok(i64::try_from(length.as_millis()).unwrap_or(i64::MAX))
}
