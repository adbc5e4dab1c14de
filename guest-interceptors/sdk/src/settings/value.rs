//! Parses one setting's text as the type of its field. Text that does not fit the type is an error that quotes the
//! text.

use serde::de::value::{SeqDeserializer, StrDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};

use super::SettingError;

pub(super) struct Value<'a>(pub &'a str);

impl Value<'_> {
    fn is_not(&self, what: &str) -> SettingError {
        SettingError::unplaced(format_args!("\"{}\" is not {what}", self.0))
    }

    fn integer(&self, min: i128, max: i128) -> Result<i128, SettingError> {
        match self.0.trim().parse() {
            Ok(number) if (min..=max).contains(&number) => Ok(number),
            Ok(number) if number < min => Err(self.is_not(&format!("{min} or more"))),
            Ok(_) => Err(self.is_not(&format!("{max} or less"))),
            Err(_) => Err(self.is_not("a whole number")),
        }
    }

    fn one_of(&self, choices: &[&'static str]) -> Result<&'static str, SettingError> {
        let found = choices.iter().find(|choice| choice.eq_ignore_ascii_case(self.0.trim()));
        found.copied().ok_or_else(|| self.is_not("a choice").help(format_args!("write one of {}", choices.join(", "))))
    }
}

macro_rules! integers {
    ($($integer:ident $deserialize:ident $visit:ident),*) => {$(
        fn $deserialize<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SettingError> {
            visitor.$visit(self.integer($integer::MIN.into(), $integer::MAX.into())? as $integer)
        }
    )*};
}

impl<'de> Deserializer<'de> for Value<'_> {
    type Error = SettingError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SettingError> {
        visitor.visit_str(self.0)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SettingError> {
        visitor.visit_bool(self.one_of(&["true", "false"])? == "true")
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SettingError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, SettingError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SettingError> {
        let items = self.0.split(',').map(str::trim).filter(|item| !item.is_empty());
        visitor.visit_seq(SeqDeserializer::new(items.map(Value)))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, SettingError> {
        visitor.visit_enum(StrDeserializer::new(self.one_of(variants)?))
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SettingError> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SettingError> {
        visitor.visit_f64(self.0.trim().parse().map_err(|_| self.is_not("a number"))?)
    }

    integers! {
        i8 deserialize_i8 visit_i8, i16 deserialize_i16 visit_i16, i32 deserialize_i32 visit_i32,
        i64 deserialize_i64 visit_i64, u8 deserialize_u8 visit_u8, u16 deserialize_u16 visit_u16,
        u32 deserialize_u32 visit_u32, u64 deserialize_u64 visit_u64
    }

    serde::forward_to_deserialize_any! {
        char str string bytes byte_buf unit unit_struct tuple tuple_struct map struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, SettingError> for Value<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
