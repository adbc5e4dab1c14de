//! Makes untrusted text safe for a terminal or a log, so that the text cannot start a new line or control the screen.

use serde::Serialize;

/// Whether this is a control character, a Unicode line separator, or a mark that changes the direction of text.
pub fn is_unsafe_to_print(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns the text as one line, with control characters escaped, as in `\n` and `\u{1b}`.
pub fn plain(text: &str) -> String {
    escape_with(text, |character, line| line.extend(character.escape_default()))
}

/// Serializes to one line of JSON. Control characters are escaped even where JSON allows them unescaped.
pub fn json(value: &impl Serialize) -> serde_json::Result<String> {
    let text = serde_json::to_string(value)?;
    Ok(escape_with(&text, |character, line| line.push_str(&format!("\\u{:04x}", u32::from(character)))))
}

/// Quotes a word for a shell, for use in a command that the user is told to run.
pub fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || "-_./=,:@".contains(it));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn escape_with(text: &str, escape: impl Fn(char, &mut String)) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe_to_print(character) { escape(character, &mut line) } else { line.push(character) }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_holds_no_character_that_acts_and_reads_back_the_same() {
        let text: String = ('\0'..='\u{3000}').collect();
        let line = json(&text).unwrap();
        assert!(!line.contains(is_unsafe_to_print) && !plain(&text).contains(is_unsafe_to_print));
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
    }
}
