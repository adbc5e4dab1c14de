//! Fills a guest's settings struct from keys and values. A key that matches no field is an error, and is never ignored.

mod error;
mod value;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, Visitor};

pub use self::error::SettingError;
use self::value::Value;

type Pairs<'a> = &'a [(&'a str, &'a str)];

/// The name that marks a nested struct, whose fields are keys of the outer struct.
const GROUP: &str = "*";

pub(crate) fn read<T: DeserializeOwned>(pairs: Pairs) -> Result<T, SettingError> {
    T::deserialize(Group { pairs: pairs.to_vec(), outer_fields: Vec::new() })
}

/// The keys of one struct.
struct Group<'a> {
    pairs: Vec<(&'a str, &'a str)>,
    /// The fields of the enclosing structs. A misspelt key may have been meant for one of these fields.
    outer_fields: Vec<&'static str>,
}

impl<'de> Deserializer<'de> for Group<'_> {
    type Error = SettingError;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, SettingError> {
        visitor.visit_map(Entries::of_struct(self, fields)?)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SettingError> {
        Entries::of_struct(self, &[])?;
        visitor.visit_unit()
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SettingError> {
        let entries = self.pairs.iter().rev().map(|&(key, value)| (key, Entry::Single { key, value }));
        visitor.visit_map(Entries(entries.collect()))
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, SettingError> {
        Err(SettingError::unplaced("the guest's settings must be (), a map, or a struct with no flattened field"))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit_struct
        newtype_struct seq tuple tuple_struct enum identifier ignored_any
    }
}

enum Entry<'a> {
    Single { key: &'a str, value: &'a str },
    Family(Entries<'a>),
    Group(Group<'a>),
}

/// The fields of a struct by name, or the members of a family, which is the keys that share a prefix such as `rule.`.
/// Serde takes the entries from the end of the list.
struct Entries<'a>(Vec<(&'a str, Entry<'a>)>);

impl<'a> Entries<'a> {
    fn of_struct(group: Group<'a>, fields: &'static [&'static str]) -> Result<Self, SettingError> {
        let Group { pairs, outer_fields } = group;
        let families = || fields.iter().copied().filter(|field| field.ends_with('.'));
        let is_field = |key: &str| fields.contains(&key) && !key.ends_with('.') && key != GROUP;
        let (mut entries, mut rest) = (Vec::new(), Vec::new());
        for &(key, value) in &pairs {
            if is_field(key) {
                entries.push((key, Entry::Single { key, value }));
            } else if !families().any(|family| key.starts_with(family)) {
                rest.push((key, value));
            }
        }
        let mut known = outer_fields;
        known.extend(fields.iter().filter(|&&field| field != GROUP));
        if fields.contains(&GROUP) {
            entries.push((GROUP, Entry::Group(Group { pairs: rest, outer_fields: known })));
        } else if let Some((key, _)) = rest.first() {
            return Err(unknown_key(key, &known));
        }
        for family in families() {
            let member = |&(key, value): &(&'a str, &'a str)| {
                Some((key.strip_prefix(family).filter(|_| !is_field(key))?, Entry::Single { key, value }))
            };
            entries.push((family, Entry::Family(Self(pairs.iter().rev().filter_map(member).collect()))));
        }
        entries.reverse();
        Ok(Self(entries))
    }
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = SettingError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, SettingError> {
        self.0.last().map(|(name, _)| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, SettingError> {
        match self.0.pop().expect("serde asks for a key before its value").1 {
            Entry::Single { key, value } => seed.deserialize(Value(value)).map_err(|error| error.at(key)),
            Entry::Family(members) => seed.deserialize(MapAccessDeserializer::new(members)),
            Entry::Group(group) => seed.deserialize(group),
        }
    }
}

fn unknown_key(key: &str, known: &[&str]) -> SettingError {
    let error = SettingError::new(key, "no such setting");
    let typed = key.to_ascii_lowercase();
    let distance = |known: &str| {
        // A family is named by a prefix, so only the start of the key is compared with it.
        let len = if known.ends_with('.') { known.len() } else { typed.len() };
        strsim::osa_distance(typed.get(..len).unwrap_or(&typed), &known.to_ascii_lowercase())
    };
    let shown = |known: &str| if known.ends_with('.') { format!("{known}<name>") } else { known.to_owned() };
    match known.iter().min_by_key(|known| distance(known)) {
        None => error.help("this interceptor has no settings"),
        Some(nearest) if distance(nearest) <= nearest.len().div_ceil(3) => {
            error.help(format_args!("did you mean {}?", shown(nearest)))
        }
        Some(nearest) => {
            let all: Vec<_> = known.iter().map(|known| shown(known)).collect();
            error.help(format_args!("the nearest is {}, out of {}", shown(nearest), all.join(", ")))
        }
    }
}
