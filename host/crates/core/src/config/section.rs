//! The keys of one component.
//!
//! Reading a key also declares the key's type, default and meaning. Both the warnings about unknown keys and the
//! generated reference come from those declarations. A component must therefore read all its keys before it gives up on
//! an error.

use std::collections::BTreeSet;

use super::properties::{Properties, Property};
use super::{Invalid, Place, Problems, Value, mistakes, nearest};

/// A key's declaration, as the generated reference shows it.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Declared {
    pub name: String,
    pub kind: String,
    pub default: String,
    pub meaning: &'static str,
}

#[derive(Clone, Debug)]
pub struct Section {
    /// The prefix of the component's keys, such as `a1.sinks.k1`.
    prefix: String,
    /// The line that lists the component. Problems with absent keys may point here.
    listed_at: Place,
    properties: Properties,
    read: BTreeSet<String>,
    declared: Vec<Declared>,
    problems: Problems,
}

impl Section {
    pub(super) fn new(prefix: String, listed_at: Place, properties: Properties) -> Self {
        Self {
            prefix,
            listed_at,
            properties,
            read: BTreeSet::new(),
            declared: Vec::new(),
            problems: Problems::default(),
        }
    }

    pub fn empty() -> Self {
        Self::new(String::new(), Place { file: std::path::Path::new("").into(), line: 0 }, Properties::new())
    }

    /// Parses `text` as the section `prefix` of a file named `agent.conf`. The keys in `text` have no prefix.
    #[cfg(any(test, feature = "testing"))]
    pub fn of_text(prefix: &str, text: &str) -> Self {
        let (file, mut properties) = (std::path::Path::new("agent.conf").into(), Properties::new());
        super::properties::parse(text, &file, &mut properties, &mut Problems::default());
        Self::new(prefix.to_owned(), Place { file, line: 0 }, properties)
    }

    /// The component's own name, such as `k1`.
    pub fn name(&self) -> &str {
        self.prefix.rsplit('.').next().unwrap_or_default()
    }

    /// The key with the section's prefix, as it is written in the file.
    pub fn full_key(&self, key: &str) -> String {
        if self.prefix.is_empty() { key.to_owned() } else { format!("{}.{key}", self.prefix) }
    }

    pub fn has(&self, key: &str) -> bool {
        self.properties.contains_key(key)
    }

    /// Every key with its value. No key is marked as read.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.properties.iter().map(|(key, property)| (key.as_str(), property.value.as_str()))
    }

    /// The line that sets the key. For an absent key, the line of the component's `type`, or the line that lists the
    /// component.
    pub fn place(&self, key: &str) -> Place {
        let property = self.properties.get(key).or_else(|| self.properties.get("type"));
        property.map_or(&self.listed_at, |property| &property.place).clone()
    }

    /// Returns `None` if the key is absent, or if its value is invalid and has no [`Value::intended`] value. `default`
    /// describes in words what happens without the key.
    pub fn optional<T: Value>(&mut self, key: &str, default: &str, meaning: &'static str) -> Option<T> {
        let text = self.declare(key, T::KIND, default, meaning)?;
        T::parse(&text).map_err(|what| self.error(key, what)).ok().or_else(|| T::intended(&text))
    }

    pub fn required<T: Value>(&mut self, key: &str, meaning: &'static str) -> Option<T> {
        if !self.has(key) {
            let unread = self.properties.keys().filter(|key| !self.read.contains(*key));
            let help = match nearest(key, unread.map(String::as_str)) {
                Some(near) => format!("is {} meant to be it?", self.full_key(near).escape_debug()),
                None => format!("add the line {} = …\n{meaning}", self.full_key(key)),
            };
            self.error(key, Invalid::new("this key is required", help));
        }
        self.optional(key, "required", meaning)
    }

    /// Returns the key's value, or the default. An invalid value is reported and the default is returned, so that
    /// reading can go on.
    pub fn or<T: Value>(&mut self, key: &str, default: &'static str, meaning: &'static str) -> T {
        let value = self.optional(key, &format!("`{default}`"), meaning);
        value.unwrap_or_else(|| T::parse(default).expect("a key's default has the key's type"))
    }

    /// Like [`Self::or`], but an invalid value is only a warning. Use it for keys whose invalid values Flume ignores.
    pub fn lenient<T: Value>(&mut self, key: &str, default: &'static str, meaning: &'static str) -> T {
        let text = self.declare(key, T::KIND, &format!("`{default}`"), meaning);
        let warn =
            |what: Invalid| self.warn(key, Invalid::new(format!("{}, so {default} is used", what.cause), what.help));
        let value = text.and_then(|text| T::parse(&text).map_err(warn).ok());
        value.unwrap_or_else(|| T::parse(default).expect("a key's default has the key's type"))
    }

    /// Reads a boolean. As in Flume, anything but `true` is false.
    pub fn flag(&mut self, key: &str, default: bool, meaning: &'static str) -> bool {
        let Some(text) = self.declare(key, "boolean", &format!("`{default}`"), meaning) else { return default };
        let is_true = text.eq_ignore_ascii_case("true");
        if !is_true && !text.eq_ignore_ascii_case("false") {
            self.warn(key, Invalid::new(format!("{text:?} counts as false"), "write true or false"));
        }
        is_true
    }

    /// Reads one of the given words, in any letter case. The first choice is the default.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)], meaning: &'static str) -> T {
        let (default_word, default) = choices[0];
        // Java class names are accepted as choices, but are not listed in messages or the reference.
        let words =
            choices.iter().map(|(word, _)| *word).filter(|word| !word.contains('.')).collect::<Vec<_>>().join(", ");
        let Some(text) = self.declare(key, &words, &format!("`{default_word}`"), meaning) else { return default };
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&text));
        chosen.map(|&(_, value)| value).unwrap_or_else(|| {
            self.error(key, Invalid::new(format!("{text:?} is not a choice here"), format!("write one of {words}")));
            default
        })
    }

    /// Accepts keys that Flume has and that have no effect in Weir.
    pub fn ignore(&mut self, keys: &[&str], why: &'static str) {
        for key in keys {
            self.declare(key, "ignored", "", why);
        }
    }

    /// Reads all keys that match a pattern such as `headers.<group>.<name>`. Each key is returned without the pattern's
    /// fixed prefix.
    pub fn family(&mut self, pattern: &str, meaning: &'static str) -> Vec<(String, String)> {
        self.declare(pattern, String::KIND, "", meaning);
        let fixed = pattern.split('<').next().unwrap_or_default();
        let members = self.properties.iter().filter(|(key, _)| !self.read.contains(*key));
        let members: Vec<_> = members
            .filter_map(|(key, property)| Some((key.strip_prefix(fixed)?.to_owned(), property.value.clone())))
            .collect();
        self.read.extend(members.iter().map(|(rest, _)| format!("{fixed}{rest}")));
        members
    }

    /// Calls `read` with the keys under `name.`, which belong to a part of the component, such as an interceptor that
    /// `list_key` lists.
    pub fn within<T>(&mut self, name: &str, list_key: &str, read: impl FnOnce(&mut Section) -> T) -> T {
        let mut part = self.split_off(name, list_key);
        let value = read(&mut part);
        self.problems.append(part.finish());
        value
    }

    /// Moves the keys under `name.` into a section of their own.
    pub fn split_off(&mut self, name: &str, list_key: &str) -> Section {
        // '/' follows '.' in ASCII, so the range holds exactly the keys under the name.
        let under = self.properties.extract_if(format!("{name}.")..format!("{name}/"), |_, _| true);
        let properties = under.map(|(key, property)| (key[name.len() + 1..].to_owned(), property)).collect();
        Section::new(self.full_key(name), self.place(list_key), properties)
    }

    /// Inserts a part that [`Self::split_off`] took from any section. The part replaces a part of the same name, or
    /// else goes first in the list at `list_key`.
    pub fn insert_part(&mut self, list_key: &str, part: Section) {
        let name = part.name().to_owned();
        self.split_off(&format!("{list_key}.{name}"), list_key);
        let listed = self.properties.get(list_key).map_or("", |list| &list.value);
        if !listed.split_whitespace().any(|it| it == name) {
            let list = Property::new(format!("{name} {listed}").trim_end().to_owned(), part.listed_at);
            self.properties.insert(list_key.to_owned(), list);
        }
        self.properties.extend(part.properties.into_iter().map(|(key, it)| (format!("{list_key}.{name}.{key}"), it)));
    }

    pub fn error(&mut self, key: &str, what: Invalid) {
        let what = self.reword(key, what);
        self.problems.error(&self.place(key), &self.full_key(key), what);
    }

    pub fn warn(&mut self, key: &str, what: Invalid) {
        let what = self.reword(key, what);
        self.problems.warn(&self.place(key), &self.full_key(key), what);
    }

    /// If the value has a common syntax mistake, replaces the help with advice on that mistake. Also redacts the values
    /// that came from config filters.
    fn reword(&self, key: &str, what: Invalid) -> Invalid {
        let Some(property) = self.properties.get(key) else { return what };
        let hide = |text| super::hide(text, &property.secrets);
        Invalid::new(
            hide(what.cause),
            hide(mistakes::in_value(key, &property.value).map_or(what.help, |mistake| mistake.help)),
        )
    }

    pub fn is_broken(&self) -> bool {
        self.problems.errors() > 0
    }

    pub fn declared(&self) -> &[Declared] {
        &self.declared
    }

    /// Marks every key as read. Use it when a component's type is unknown, since its other keys cannot be checked.
    pub fn abandon(&mut self) {
        self.read.extend(self.properties.keys().cloned());
    }

    /// The keys that nothing has read so far.
    pub(super) fn unread(&self) -> impl Iterator<Item = &String> {
        self.properties.keys().filter(|key| !self.read.contains(*key))
    }

    /// Returns the section's problems, with a warning for each key that nothing read.
    pub fn finish(mut self) -> Problems {
        let declared = std::mem::take(&mut self.declared);
        for key in self.unread().cloned().collect::<Vec<_>>() {
            self.warn_of_unknown(&key, declared.iter().map(|known| known.name.as_str()), "run `weir keys`");
        }
        self.problems
    }

    /// Warns of an unknown key. If no known key is close, the help shows `look_up`, which says how to list the known
    /// keys.
    pub fn warn_of_unknown<'a>(&mut self, key: &str, known: impl IntoIterator<Item = &'a str>, look_up: &str) {
        // A key that is already set is suggested only if it has the same first word: `hdfs.type` is not a typo for
        // `type`.
        let first_word = |key: &str| key.split_once('.').map(|(word, _)| word.to_lowercase());
        let is_taken = |known: &str| self.has(known) && first_word(known) != first_word(key);
        let help = match nearest(key, known.into_iter().filter(|known| !is_taken(known))) {
            Some(known) => format!("did you mean {}?", self.full_key(known)),
            None => format!("remove it, or {look_up} to see those that exist"),
        };
        let what = Invalid::new("this key is unknown, and has no effect", help);
        self.problems.warn(&self.place(key), &self.full_key(key), what);
    }

    pub(super) fn mark_read(&mut self, key: &str) {
        self.read.insert(key.to_owned());
    }

    fn declare(&mut self, key: &str, kind: &str, default: &str, meaning: &'static str) -> Option<String> {
        self.declared.push(Declared {
            name: key.to_owned(),
            kind: kind.to_owned(),
            default: default.to_owned(),
            meaning,
        });
        self.mark_read(key);
        self.properties.get(key).map(|property| property.value.clone())
    }
}
