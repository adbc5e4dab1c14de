//! The kinds of rule by which Java's settings are translated.

use weir_core::config::Invalid;

/// Java's largest `int`.
pub const INT: i64 = i32::MAX as i64;

/// How one setting of the Java client becomes a setting of librdkafka.
pub enum Rule {
    /// librdkafka has the same name and the same values.
    Same,
    /// A number, which is clamped to librdkafka's range.
    Number(i64, i64),
    /// Like `Number`, under the name that librdkafka has for the setting.
    Renamed(&'static str, i64, i64),
    /// librdkafka's name for the setting, and the function that converts the value.
    Converted(&'static str, fn(&str) -> Result<String, Invalid>),
    /// If the Java setting is true, the named setting of librdkafka gets the given value.
    Switch(&'static str, &'static str),
    /// The setting tunes something that only the Java client has.
    Ignored,
    /// The setting would change behaviour, so it gets a warning with this help.
    Unsupported(&'static str),
    /// A serializer or deserializer class. Only Kafka's own classes for strings and bytes are accepted, because they
    /// leave the bytes unchanged.
    Serializer,
}
