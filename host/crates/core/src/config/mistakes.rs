//! Detects common mistakes in a properties file: invisible characters, and syntax from other formats that would be read
//! as plain text.

use super::agent::is_secret;
use super::properties::Properties;
use super::{Invalid, Problems};

/// Describes a likely mistake in a value, such as quotes or a trailing comment.
pub fn in_value(key: &str, value: &str) -> Option<Invalid> {
    let is_between = |open, close| {
        value.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)).is_some_and(|it: &str| !it.contains(close))
    };
    let last_word = key.rsplit('.').next().unwrap_or_default();
    let is_list = ["sources", "channels", "sinks", "sinkgroups", "interceptors", "filegroups"].contains(&last_word);
    let is_path = ["path", "Dir", "Dirs", "File", "directory"].iter().any(|end| last_word.ends_with(end))
        || key.contains("filegroups.");
    let is_word =
        |text: &str| !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || " ._-$".contains(it));
    let is_file_name = is_path || ["filePrefix", "fileSuffix"].contains(&last_word);
    // Patterns, templates and the like may hold any symbol.
    let is_free_text = (key.contains(".interceptors.") && last_word != "type")
        || key.contains(".headers.")
        || last_word == "command"
        || is_secret(key);
    let (cause, help) = match value {
        _ if value.contains(" #") || value.contains("\t#") => (
            "this looks like a comment after the value",
            "a # after a value is part of the value: move the comment to a line of its own",
        ),
        _ if [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')]
            .into_iter()
            .any(|(open, close)| is_between(open, close)) =>
        {
            ("the value is in quotes", "quotes are part of the value: remove them, unless that is meant")
        }
        _ if let Some(what) = value.chars().find_map(invisible) => {
            return Some(Invalid::new(format!("the value has {what}"), format!("remove {what}, unless that is meant")));
        }
        _ if is_free_text => return None,
        _ if value.split_once(" //").is_some_and(|(before, _)| is_word(before)) => (
            "this looks like a comment after the value",
            "a // after a value is part of the value: put the comment on a line of its own, behind a #",
        ),
        _ if value.split_once(" ;").is_some_and(|(before, after)| is_word(before) && !after.is_empty()) => (
            "this looks like a comment after the value",
            "a ; after a value is part of the value: put the comment on a line of its own, behind a #",
        ),
        _ if value.strip_suffix([';', ',', '；', '，']).is_some_and(|it| is_word(it) || is_path) => {
            ("the value ends with a separator", "a ; or a comma at the end of a line is part of the value: remove it")
        }
        _ if value.starts_with("= ") || value.starts_with("> ") => {
            ("the value starts with the rest of a ==, := or =>", "write a single = between the key and its value")
        }
        _ if has_key(value) => (
            "another key has become a part of this value",
            "give each key a line of its own, with no \\ at the end of the line before",
        ),
        _ if value.split_once("{{").is_some_and(|(_, rest)| rest.contains("}}")) => (
            "a template's {{ }} has not been filled in",
            "use the file that the template makes, or write ${env:NAME} for a variable",
        ),
        _ if is_file_name && (value.contains("%{+") || value.contains("%{[")) => {
            ("Logstash's references are not expanded", "write a date as %Y-%m-%d, and a header as %{name}")
        }
        _ if is_file_name && value.contains("$(") => {
            ("a command in $( ) is not run", "write a date as %Y-%m-%d, and a variable as ${env:NAME}")
        }
        _ if is_list && is_between('[', ']') => {
            ("the names are in brackets", "write them with spaces between, and no brackets")
        }
        _ if is_path && value.starts_with("~/") => {
            ("a ~ is not expanded", "write the whole path, or start it with ${env:HOME}")
        }
        _ if is_file_name && value.split('/').any(|part| part.strip_prefix('$').is_some_and(is_variable)) => {
            ("a $ without braces is not expanded", "write ${env:NAME} for a variable")
        }
        _ => return None,
    };
    Some(Invalid::new(cause, help))
}

fn has_key(value: &str) -> bool {
    let before = value.rsplit_once('=').map_or("", |(before, _)| before);
    [".sources.", ".channels.", ".sinks."].iter().any(|kind| before.contains(kind))
}

fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|it| it.is_ascii_uppercase() || it == '_')
}

/// Warns of keys with invisible characters or foreign syntax. Such a key belongs to no agent or component, so it would
/// otherwise be ignored, or cause a misleading message.
pub fn warn_of_keys(all: &Properties, problems: &mut Problems) {
    for (key, property) in all {
        let what = match key.chars().find_map(|it| invisible(it).or_else(|| look_alike(it))) {
            Some(what) => Invalid::new(format!("the key has {what}"), "type the line again, in plain ASCII"),
            None if ["export", "set"].contains(&key.as_str()) && property.value.contains('=') => {
                Invalid::new("this line starts like a shell's, and sets nothing", format!("remove the word {key}"))
            }
            None if key == "-" && has_key(&property.value.replace(':', "=")) => {
                Invalid::new("this line starts like an item of YAML, and sets nothing", "remove the -")
            }
            None if key.starts_with('[') && key.ends_with(']') => {
                Invalid::new("a properties file has no sections", "write each key in full, as in a1.sources.r1.type")
            }
            None => continue,
        };
        problems.warn(&property.place, key, what);
    }
}

fn invisible(character: char) -> Option<String> {
    let name = match character {
        '\u{a0}' | '\u{202f}' => "a no-break space",
        '\u{3000}' => "an ideographic space",
        '\u{2000}'..='\u{200a}' => "a typographic space",
        '\u{200b}'..='\u{200d}' | '\u{2060}' => "a character of zero width",
        '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' => "a mark of text direction",
        '\u{feff}' => "a byte-order mark",
        '\u{ad}' => "a soft hyphen",
        _ => return None,
    };
    Some(format!("{name} (U+{:04X})", u32::from(character)))
}

fn look_alike(character: char) -> Option<String> {
    let name = match character {
        '＝' | '：' | '．' | '。' => "a full-width sign",
        '\u{2010}'..='\u{2015}' | '\u{2212}' => "a dash that is no hyphen",
        _ => return None,
    };
    Some(format!("{name} (U+{:04X})", u32::from(character)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn habits_from_other_formats_are_named_and_honest_values_are_not() {
        for (key, value, cause) in [
            ("hdfs.path", "\"/data\"", "in quotes"),
            ("type", "“hdfs”", "in quotes"),
            ("rollInterval", "10 # seconds", "comment"),
            ("rollInterval", "10 // seconds", "comment"),
            ("type", "hdfs\u{a0}", "no-break space (U+00A0)"),
            ("type", "memory;", "separator"),
            ("rollInterval", "10 ; seconds", "comment"),
            ("hdfs.filePrefix", "> events", "=>"),
            ("hdfs.filePrefix", "events a1.sinks.k1.hdfs.rollCount = 0", "another key"),
            ("hdfs.filePrefix", "{{ prefix }}", "template"),
            ("hdfs.filePrefix", "$(hostname)", "not run"),
            ("hdfs.path", "/data/%{+YYYY.MM.dd}", "Logstash"),
            ("a1.channels", "[c1]", "brackets"),
            ("positionFile", "~/p.json", "~"),
            ("hdfs.path", "/data/$USER/x", "braces"),
        ] {
            assert!(in_value(key, value).is_some_and(|mistake| mistake.cause.contains(cause)), "{value}");
        }
        for (key, value) in [
            ("regex", "\"a\":\"b\""),
            ("delimiter", ";"),
            ("delimiter", "\""),
            ("value", "a#b"),
            ("a1.sources.r1.interceptors.i1.replaceString", "$1,"),
            ("a1.sources.r1.interceptors.i1.template", "{{%{body}}}"),
            ("a1.sinks.k1.keystore-password", "secret;"),
            ("regex", "[a-z]"),
            ("filegroups.f1", "/var/log/.*log$"),
            ("kafka.consumer.sasl.jaas.config", "a.Module required;"),
        ] {
            assert_eq!(in_value(key, value), None, "{value}");
        }
    }
}
