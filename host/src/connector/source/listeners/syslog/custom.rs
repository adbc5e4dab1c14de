//! The `format.*` keys, which describe a message layout of the user's own. It is tried before the standard layouts.

use weir_core::config::{Invalid, Section};

use super::date_format::DateFormat;
use super::fields::Fields;
use super::time::Clock;
use crate::connector::java_regex::JavaRegex;

#[derive(Clone)]
pub struct Custom {
    layout: JavaRegex,
    /// A pattern and its replacement, which are applied to the time before the time is parsed.
    edit: Option<(JavaRegex, String)>,
    date: Option<DateFormat>,
}

impl Custom {
    pub fn read(keys: &mut Section) -> Option<Self> {
        let meaning = "Tried first, on the whole message. Its groups are the priority, version, time, host and body.";
        let layout = regex(keys, "format.regex", meaning, JavaRegex::whole);
        let search = regex(keys, "format.search", "What to replace in that time.", JavaRegex::anywhere);
        let replacement: String = keys.optional("format.replace", "nothing", "What to put there.").unwrap_or_default();
        let date = keys.optional("format.dateFormat", "", "How to read that time. Without it, no `timestamp` is set.");
        let edit = search.map(|search| {
            let replacement = from_java(&replacement, &search);
            (search, replacement)
        });
        Some(Self { layout: layout?, edit, date })
    }

    pub fn fields<'a>(&self, line: &'a [u8], clock: Clock) -> Option<Fields<'a>> {
        let groups = self.layout.captures(str::from_utf8(line).ok()?).ok()??;
        let text = |index| groups.get(index).map_or("", |group| group.as_str());
        let [priority, version, stamp, host, body] = [1, 2, 3, 4, 5].map(|index| text(index).as_bytes());
        Some(Fields { priority, version, stamp, instant: self.instant(text(3), clock), host, body })
    }

    fn instant(&self, stamp: &str, clock: Clock) -> Option<i64> {
        let date = self.date.as_ref()?;
        match &self.edit {
            Some((search, replacement)) => date.read(&search.try_replacen(stamp, 0, replacement.as_str()).ok()?, clock),
            None => date.read(stamp, clock),
        }
    }
}

type Compile = fn(&str) -> Result<JavaRegex, Invalid>;

fn regex(keys: &mut Section, key: &str, meaning: &'static str, compile: Compile) -> Option<JavaRegex> {
    let pattern: String = keys.optional(key, "", meaning)?;
    compile(&pattern).map_err(|what| keys.error(key, what)).ok()
}

/// Converts a replacement from Java's syntax. In Java, a backslash makes the next character literal, and `$1st` is the
/// first group followed by two letters.
fn from_java(replacement: &str, search: &JavaRegex) -> String {
    let (mut converted, mut characters) = (String::new(), replacement.chars().peekable());
    while let Some(character) = characters.next() {
        match (character, characters.next_if(|next| character == '\\' || character == '$' && next.is_ascii_digit())) {
            ('$', Some(group)) => converted += &format!("${{{group}}}"),
            ('$', None) if characters.next_if_eq(&'{').is_some() => {
                let name: String = characters.by_ref().take_while(|&next| next != '}').collect();
                converted += &format!("${{{}}}", search.group_named(&name).map_or(name, |group| group.to_string()));
            }
            (_, Some('$')) => converted += "$$",
            (_, Some(plain)) | (plain, None) => converted.push(plain),
        }
    }
    converted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_has_groups_by_number_and_by_name() {
        let search = JavaRegex::anywhere(r"(\d+)-(?<day>\d+)").unwrap();
        let replacement = from_java(r"${day}/$1st\${day}", &search);
        assert_eq!(search.replace("12-26", replacement.as_str()), "26/12st${day}");
    }
}
