//! The keys of Flume's serializers.

use weir_core::config::{Invalid, Section};
use weir_storage::format::avro::Compression;
use weir_storage::format::{Serializer, Text};

use super::SchemaKeys;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    HeaderAndText,
    AvroEvent,
    AvroBody,
}

const KINDS: [(&str, Kind); 9] = [
    ("text", Kind::Text),
    ("header_and_text", Kind::HeaderAndText),
    ("avro_event", Kind::AvroEvent),
    ("avro_body", Kind::AvroBody),
    ("org.apache.flume.serialization.BodyTextEventSerializer$Builder", Kind::Text),
    ("org.apache.flume.serialization.HeaderAndBodyTextEventSerializer$Builder", Kind::HeaderAndText),
    ("org.apache.flume.serialization.FlumeEventAvroEventSerializer$Builder", Kind::AvroEvent),
    ("org.apache.flume.sink.hdfs.AvroEventSerializer$Builder", Kind::AvroBody),
    ("org.apache.flume.serialization.AvroEventSerializer$Builder", Kind::AvroBody),
];

/// Reads `key` and the keys under it. If `is_used` is false, any name is accepted, as in Flume.
pub fn serializer(keys: &mut Section, key: &str, is_used: bool) -> (Serializer, Option<SchemaKeys>) {
    let kind = kind(keys, key, is_used);
    let with_newline = keys.flag(&format!("{key}.appendNewline"), true, "End each event of a text with a line feed.");
    let compression = compression(keys, &format!("{key}.compressionCodec"), kind);
    keys.ignore(&[&format!("{key}.syncIntervalBytes")], "An Avro block ends at about 256 KiB, or at a checkpoint.");
    let schemas = SchemaKeys::read(keys, key);
    let serializer = match kind {
        Kind::Text => Serializer::Text(Text { with_headers: false, with_newline }),
        Kind::HeaderAndText => Serializer::Text(Text { with_headers: true, with_newline }),
        Kind::AvroEvent | Kind::AvroBody => Serializer::Avro(compression),
    };
    (serializer, (kind == Kind::AvroBody).then_some(schemas))
}

fn kind(keys: &mut Section, key: &str, is_used: bool) -> Kind {
    const MEANING: &str = "What a stream holds for each event. `text`: its body. `header_and_text`: `{name=value, …}` \
        and its body. `avro_event`: both, in Avro. `avro_body`, or Flume's `AvroEventSerializer$Builder`: its body, \
        which is an Avro datum.";
    let name: String = keys.or(key, "text", MEANING);
    let known = KINDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name));
    if known.is_none() && is_used {
        let what = match name.contains('.') {
            true => Invalid::new(
                format!("Weir cannot run the Java class {name:?}"),
                "shape the body in an interceptor, and write it with text, header_and_text, avro_event or avro_body",
            ),
            false => Invalid::new(
                format!("{name:?} is not a serializer"),
                "write one of text, header_and_text, avro_event, avro_body",
            ),
        };
        keys.error(key, what);
    }
    known.filter(|_| is_used).map_or(Kind::Text, |&(_, kind)| kind)
}

fn compression(keys: &mut Section, key: &str, kind: Kind) -> Compression {
    const HELP: &str = "write one of null, deflate, snappy, bzip2, zstandard";
    let name: String = keys.or(key, "null", "For Avro's blocks: `null`, `deflate`, `snappy`, `bzip2` or `zstandard`.");
    let known = Compression::named(&name.to_ascii_lowercase());
    if known.is_none() && matches!(kind, Kind::AvroEvent | Kind::AvroBody) {
        if name.eq_ignore_ascii_case("xz") {
            keys.error(key, Invalid::new("Weir does not write xz", HELP));
        } else {
            keys.warn(
                key,
                Invalid::new(format!("{name:?} is not a codec, so nothing is compressed, as in Flume"), HELP),
            );
        }
    }
    known.unwrap_or_default()
}
