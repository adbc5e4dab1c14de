//! Reads Flume's configuration, from properties files to one section of keys for each component.
//!
//! Once the files are read, only config filters do I/O. A mistake is recorded as a [`Problem`] and the reading goes on,
//! so that one run reports every mistake.

mod agent;
mod filter;
mod mistakes;
mod problem;
mod properties;
mod secret;
mod section;
mod standalone;
mod substitution;
mod value;
mod zone;

pub use agent::{Agent, Request, is_secret};
pub use filter::{declare_keys as declare_filter_keys, hidden, hide};
pub use problem::{Invalid, Place, Problem, Problems, Severity};
pub use secret::Secret;
pub use section::{Declared, Section};
pub use value::{Bytes, Positive, Value, Words};
pub use zone::Zone;

/// Returns the candidate that `name` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // A comparison costs the product of the two lengths, and no real name is this long.
    if name.len() > 200 {
        return None;
    }
    let name = name.to_lowercase();
    let last_word = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
    let scored = candidates.into_iter().filter_map(|candidate| {
        let lower = candidate.to_lowercase();
        let distance = strsim::damerau_levenshtein(&name, &lower);
        // A shared prefix such as `hdfs.` does not make two keys more alike, so it does not widen the allowed distance.
        let shared = name.split_inclusive('.').zip(lower.split_inclusive('.')).take_while(|(one, other)| one == other);
        let own = name.len() - shared.map(|(word, _)| word.len()).sum::<usize>();
        let is_close = distance <= if own < 4 { 1 } else { (own / 4).max(2) };
        let is_misplaced = last_word(&name) == last_word(&lower);
        (is_close || is_misplaced).then_some((if is_misplaced { 0 } else { distance }, distance, candidate))
    });
    scored.min().map(|(_, _, candidate)| candidate)
}
