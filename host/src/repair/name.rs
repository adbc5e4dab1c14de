//! Splits a file's name into the parts that a rewritten file keeps.

use weir_storage::format::Codec;

/// Flume's names have 13 digits, for the time in milliseconds.
const FEWEST_DIGITS: usize = 10;

/// The text around the digits of a name. A new file keeps the pattern of its originals.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NamePattern {
    pub prefix: String,
    pub extension: String,
}

impl NamePattern {
    /// For files that have no prefix, or none in common.
    pub const PLAIN_PREFIX: &str = "part";

    pub fn of(name: &str) -> Self {
        let around_digits = name.rmatch_indices('.').find_map(|(dot, _)| {
            let rest = name[dot + 1..].trim_start_matches(|it: char| it.is_ascii_digit());
            (name.len() - dot - rest.len() > FEWEST_DIGITS).then_some((&name[..dot], rest))
        });
        let (prefix, extension) = around_digits.unwrap_or_else(|| {
            let is_word = |dot: &usize| name[dot + 1..].starts_with(|it: char| it.is_ascii_alphabetic());
            let last_word = name.rfind('.').filter(is_word).map_or("", |dot| &name[dot..]);
            (Self::PLAIN_PREFIX, Codec::of_file(name).map_or(last_word, |codec| codec.extension))
        });
        Self { prefix: prefix.to_owned(), extension: extension.to_owned() }
    }

    pub fn with(&self, digits: &str) -> String {
        format!("{}.{digits}{}", self.prefix, self.extension)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_new_name_differs_from_the_old_only_in_its_digits() {
        for (old, new) in [
            ("startlog.1595312507640", "startlog.7"),
            ("web.10.0.0.1.1595312507640123456780001.log.gz", "web.10.0.0.1.7.log.gz"),
            ("九江.1595312507.1595312507640json", "九江.1595312507.7json"),
            ("000000_0.gz", "part.7.gz"),
            ("1595312507640-1.avro", "part.7.avro"),
            ("old.1", "part.7"),
        ] {
            assert_eq!(super::NamePattern::of(old).with("7"), new);
        }
    }
}
