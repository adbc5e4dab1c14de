//! What config filters have given this process, so that no message shows it.

use parking_lot::RwLock;

/// A reload forgets none: a message may still quote the value that it replaced.
static GIVEN: RwLock<Vec<String>> = RwLock::new(Vec::new());

pub(super) fn remember(secret: &str) {
    let mut given = GIVEN.write();
    if !given.iter().any(|known| known == secret) {
        given.push(secret.to_owned());
    }
}

/// The text without anything that a filter has given.
pub fn hidden(text: String) -> String {
    hide(text, &GIVEN.read())
}

/// The text without these secrets.
pub fn hide(text: String, secrets: &[String]) -> String {
    let forms = secrets.iter().flat_map(|secret| [secret.escape_debug().to_string(), secret.clone()]);
    let mut forms: Vec<_> = forms.filter(|form| !form.is_empty()).collect();
    // Or a secret that is a part of another would leave the rest of that one to be read.
    forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
    forms.iter().fold(text, |text, form| match form.len() {
        // Anywhere else, so short a secret is more likely a part of the text's own words.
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
