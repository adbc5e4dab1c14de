//! Decides from a status code whether an event is delivered, sent again, or made a dead letter.

use std::collections::BTreeMap;

use weir_core::config::{Invalid, Section};

/// The client errors that are about the endpoint, the login or the timing. Any event would get these errors.
const NOT_THE_EVENTS_FAULT: [u16; 9] = [401, 403, 404, 405, 407, 408, 417, 425, 429];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Delivered,
    SendAgain,
    DeadLetter,
}

pub struct StatusRules {
    /// Whether to send the event again, by a code such as `404` or a group such as `4XX`.
    rollbacks: BTreeMap<String, bool>,
    rolls_back_by_default: bool,
}

impl StatusRules {
    pub fn read(keys: &mut Section) -> Self {
        let rolls_back_by_default = keys.flag(
            "defaultRollback",
            true,
            "Sends an event again after an error that may pass. If false, every error makes a dead letter.",
        );
        let mut rollbacks = BTreeMap::new();
        let meaning = "For a code such as `503`, or a group such as `4XX`: whether the event is sent again.";
        for (code, value) in keys.family("rollback.<code>", meaning) {
            let (key, code, rolls_back) =
                (format!("rollback.{code}"), code.to_uppercase(), value.eq_ignore_ascii_case("true"));
            if !matches!(code.as_bytes(), [b'1'..=b'5', b'X', b'X'] | [b'1'..=b'5', b'0'..=b'9', b'0'..=b'9']) {
                keys.warn(
                    &key,
                    Invalid::new("no answer has this code", "end the key in a code, as 503, or a group, as 5XX"),
                );
            } else if !rolls_back && !value.eq_ignore_ascii_case("false") {
                keys.warn(&key, Invalid::new(format!("{value:?} counts as false"), "write true or false"));
            }
            rollbacks.insert(code, rolls_back);
        }
        const BACKS_OFF: &str = "No effect: the sink pauses before it sends an event again, and never otherwise.";
        keys.ignore(&["defaultBackoff"], BACKS_OFF);
        keys.family("backoff.<code>", BACKS_OFF);
        const COUNTS: &str = "No effect: an event counts as delivered when it is answered with 2XX.";
        keys.ignore(&["defaultIncrementMetrics"], COUNTS);
        keys.family("incrementMetrics.<code>", COUNTS);
        Self { rollbacks, rolls_back_by_default }
    }

    pub fn of(&self, status: u16) -> Action {
        let is_success = status / 100 == 2;
        let may_pass = status / 100 != 4 || NOT_THE_EVENTS_FAULT.contains(&status);
        let configured =
            self.rollbacks.get(&status.to_string()).or_else(|| self.rollbacks.get(&format!("{}XX", status / 100)));
        match configured.copied().unwrap_or(!is_success && may_pass && self.rolls_back_by_default) {
            true => Action::SendAgain,
            false if is_success => Action::Delivered,
            false => Action::DeadLetter,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Action::{DeadLetter, Delivered, SendAgain};
    use super::*;

    fn status_rules<const N: usize>(text: &str, codes: [u16; N]) -> [Action; N] {
        let status_rules = StatusRules::read(&mut Section::of_text("a1.sinks.k1", text));
        codes.map(|code| status_rules.of(code))
    }

    #[test]
    fn by_default_only_what_may_pass_is_sent_again() {
        for text in ["", "defaultRollback = true"] {
            assert_eq!(status_rules(text, [200, 204]), [Delivered; 2]);
            assert_eq!(status_rules(text, [400, 409, 413, 422]), [DeadLetter; 4]);
            assert_eq!(status_rules(text, [301, 401, 404, 429, 500, 503]), [SendAgain; 6]);
        }
    }

    #[test]
    fn a_code_beats_its_group_which_beats_the_default() {
        let text = "defaultRollback = false\nrollback.4xx = TRUE\nrollback.404 = false\nrollback.202 = true";
        assert_eq!(
            status_rules(text, [200, 202, 400, 404, 503]),
            [Delivered, SendAgain, SendAgain, DeadLetter, DeadLetter]
        );
    }
}
