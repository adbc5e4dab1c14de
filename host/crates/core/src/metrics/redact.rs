//! Removes from a snapshot of the metrics what only the agent's own user may see. The snapshot is served to anyone who
//! can reach the port.

use std::sync::LazyLock;

use fancy_regex::Regex;

use super::AgentMetrics;
use crate::config::{hidden, hide};
use crate::text::escape;

/// In a message, these words introduce the output of a guest or a command. That output may quote an event.
pub const LAST_WORDS: &str = ", after saying";

/// The text after these words may quote a guest's settings.
pub const REFUSED_SETTINGS: &str = "the guest refuses its settings";
/// The text after these words may quote the headers that a guest has set.
pub const INVALID_ANSWER: &str = "the guest's answer is invalid";

const BEFORE_GUEST_TEXT: [&str; 2] = [REFUSED_SETTINGS, INVALID_ANSWER];
const LONGEST_TEXT: usize = 600;

/// Matches a URL. The two groups leave out the URL's login and its query.
static URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(://)(?:[^\s/]*@)?([^\s?]*)(?:\?\S*)?").expect("the pattern is valid"));

impl AgentMetrics {
    /// Hides `secrets`, which are values from the configuration, and also every value that a config filter has
    /// supplied.
    pub fn redact(&mut self, secrets: &[String]) {
        let clean = |text: &mut String| *text = redacted(std::mem::take(text), secrets);
        self.problems.iter_mut().for_each(|problem| clean(&mut problem.cause));
        for flow in &mut self.flows {
            for interceptor in flow.sources.iter_mut().flat_map(|source| &mut source.interceptors) {
                clean(&mut interceptor.module);
                interceptor.history.iter_mut().for_each(|swap| clean(&mut swap.module));
            }
            let partitions = flow.sinks.iter_mut().flat_map(|sink| &mut sink.files).flat_map(|it| &mut it.partitions);
            partitions.for_each(|partition| clean(&mut partition.name));
        }
    }
}

fn redacted(text: String, secrets: &[String]) -> String {
    let text = hide(hidden(text), secrets);
    let line = text.lines().next().unwrap_or_default();
    let ends = BEFORE_GUEST_TEXT.iter().filter_map(|words| Some(line.find(words)? + words.len()));
    let mut line = line[..ends.chain(line.find(LAST_WORDS)).min().unwrap_or(line.len())].to_owned();
    if line.contains("://") {
        line = URL.replace_all(&line, "$1$2").into_owned();
    }
    let mut plain =
        line.chars().map(|it| if escape::is_unsafe_to_print(it) { char::REPLACEMENT_CHARACTER } else { it });
    let start: String = plain.by_ref().take(LONGEST_TEXT).collect();
    if plain.next().is_some() { start + "…" } else { start }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_message_loses_secrets_logins_and_the_words_of_guests() {
        for (message, expected) in [
            ("the guest trapped: unreachable, after saying: bad line 4711\n  at f", "the guest trapped: unreachable"),
            ("it ended with status 1, after saying \"4711\". Again", "it ended with status 1"),
            (
                "cannot start: the guest refuses its settings: salt: 4711",
                "cannot start: the guest refuses its settings",
            ),
            ("cannot get https://me:47@11@host/a@b?key=4711 now", "cannot get https://host/a@b now"),
            ("cannot write /data/two\nlines/a", "cannot write /data/<filtered>/a"),
            ("a\u{1b}[2Jb", "a\u{fffd}[2Jb"),
            ("a\u{202e}gol.b\u{2028}", "a\u{fffd}gol.b\u{fffd}"),
            (&"é".repeat(601), &("é".repeat(600) + "…")),
        ] {
            assert_eq!(super::redacted(message.to_owned(), &["two\nlines".to_owned()]), expected);
        }
    }
}
