//! Remembers the values that config filters have returned, so that they can be redacted from messages.

use parking_lot::RwLock;

/// Secrets are kept across reloads, because a message may still quote a value that a reload replaced.
static GIVEN: RwLock<Vec<String>> = RwLock::new(Vec::new());

pub(super) fn remember(secret: &str) {
    let mut given = GIVEN.write();
    if !given.iter().any(|known| known == secret) {
        given.push(secret.to_owned());
    }
}

/// Redacts from the text every value that a config filter has returned.
pub fn hidden(text: String) -> String {
    hide(text, &GIVEN.read())
}

/// Redacts the given secrets from the text.
pub fn hide(text: String, secrets: &[String]) -> String {
    let forms = secrets.iter().flat_map(|secret| [secret.escape_debug().to_string(), secret.clone()]);
    let mut forms: Vec<_> = forms.filter(|form| !form.is_empty()).collect();
    // Longest first. Otherwise a secret that is part of a longer secret would leave the rest of the longer one
    // readable.
    forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
    forms.iter().fold(text, |text, form| match form.len() {
        // A very short secret is redacted only in quotes. Elsewhere a match is more likely part of an ordinary word.
        ..4 => text.replace(&format!("\"{form}\""), "\"<filtered>\""),
        _ => text.replace(form, "<filtered>"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_starts_with_another_is_hidden_whole() {
        let secrets = ["", "user", "user-password"].map(String::from);
        assert_eq!(hide("user:user-password \"\"".into(), &secrets), "<filtered>:<filtered> \"\"");
    }
}
