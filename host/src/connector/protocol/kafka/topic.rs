//! Reads and checks the names of topics.

use weir_core::config::Section;

pub const TOPIC_NAMES: &str = "a topic's name has 1 to 249 letters, digits, dots, dashes and underscores";

pub fn is_topic_name(name: &str) -> bool {
    let is_legal = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    (1..=249).contains(&name.len()) && name.chars().all(is_legal) && name != "." && name != ".."
}

/// Reads the topic of a sink or a channel. Returns the key that names the topic, and the name.
pub fn topic_key(keys: &mut Section, default: &'static str, meaning: &'static str) -> (&'static str, String) {
    let topic = keys.or("kafka.topic", default, meaning);
    let old = keys.optional("topic", "", "The old name of `kafka.topic`.").filter(|_| !keys.has("kafka.topic"));
    old.map_or(("kafka.topic", topic), |old| ("topic", old))
}
