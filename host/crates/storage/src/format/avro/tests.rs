//! Tests of Avro schemas and container files, including damaged ones.

use std::io::Cursor;

use proptest::prelude::*;
use weir_core::event::Batch;

use super::*;
use crate::format::Encoder;

const TREE: &str = r#"{"type": "record", "name": "Tree", "namespace": "a.b", "doc": "ignored", "fields": [
    {"name": "kind", "type": {"type": "enum", "name": "Kind", "symbols": ["OAK", "ELM"]}},
    {"name": "tags", "type": {"type": "map", "values": ["null", "double", {"type": "fixed", "name": "Id", "size": 2}]}},
    {"name": "gaps", "type": {"type": "array", "items": "null"}},
    {"name": "young", "type": {"type": "array", "items": "Tree"}}]}"#;
/// An elm with one tag, three gaps, and a bare oak under it.
const DATUM: &[u8] = b"\x02\x02\x02k\x04id\0\x06\0\x02\0\0\0\0\0";

fn schema(text: &str) -> Schema {
    Schema::parse(text.as_bytes()).unwrap()
}

fn file_of_trees(codec: &str) -> Vec<u8> {
    let mut writer = Writer::new(Compression::named(codec).unwrap(), Some(&schema(TREE)));
    let batch = Batch::from_stream(String::new(), [DATUM].into_iter().collect(), &[0]);
    let frames = [2, 3].map(|count| {
        (0..count).for_each(|_| writer.append(&batch, 0, 0));
        writer.take_frame().finish().unwrap()
    });
    frames.concat()
}

fn count_datums(bytes: &[u8]) -> Result<u64, ReadError> {
    let mut file = Cursor::new(bytes);
    let container = Container::open(&mut file)?;
    let (mut start, mut count) = (container.first_block, 0);
    while start < bytes.len() as u64 {
        let block = container.block_at(&mut file, start)?;
        (start, count) = (block.end, count + block.count);
    }
    Ok(count)
}

#[test]
fn a_datum_ends_where_its_schema_says() {
    let tree = schema(TREE);
    assert_eq!(tree.datum_length(&[DATUM, b"more"].concat()), Some(DATUM.len()));
    assert!((0..DATUM.len()).all(|cut| tree.datum_length(&DATUM[..cut]).is_none()));
    assert_eq!(tree.datum_length(b"\x04\0\0\0"), None, "a third symbol");
}

#[test]
fn a_fingerprint_ignores_all_but_the_canonical_form() {
    let plain = schema(r#""long""#).hex_fingerprint();
    assert_eq!(
        schema("\u{feff}{\"type\": \"long\", \"logicalType\": \"timestamp-millis\"}\r\n").hex_fingerprint(),
        plain
    );
    assert_ne!(schema(r#""int""#).hex_fingerprint(), plain);
}

#[test]
fn schemas_and_datums_that_would_never_end_do() {
    let endless = schema(r#"{"type": "record", "name": "A", "fields": [{"name": "a", "type": "A"}]}"#);
    assert_eq!(endless.datum_length(b""), None);
    let nulls = schema(r#"{"type": "array", "items": "null"}"#);
    assert_eq!(nulls.datum_length(b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f\0"), Some(10));
    let doubling = (0..40).fold((r#""null""#.to_owned(), "null".to_owned()), |(inner, name), level| {
        let fields = format!(r#"[{{"name": "a", "type": {inner}}}, {{"name": "b", "type": "{name}"}}]"#);
        (format!(r#"{{"type": "record", "name": "R{level}", "fields": {fields}}}"#), format!("R{level}"))
    });
    assert_eq!(schema(&doubling.0).datum_length(b""), Some(0));
}

#[test]
fn another_library_reads_what_is_written_with_each_codec() {
    for codec in ["null", "deflate", "snappy", "bzip2", "zstandard"] {
        let file = file_of_trees(codec);
        assert_eq!(apache_avro::Reader::new(&file[..]).unwrap().map(Result::unwrap).count(), 5, "{codec}");
        assert_eq!(count_datums(&file).unwrap(), 5, "{codec}");
    }
}

fn damaged(mut bytes: Vec<u8>, changes: &[(usize, u8)]) -> Vec<u8> {
    let length = bytes.len();
    changes.iter().for_each(|&(place, byte)| bytes[place % length] = byte);
    bytes
}

proptest! {
    #![proptest_config(weir_core::seeded::config())]

    #[test]
    fn any_schema_and_body_give_a_length_within_it_or_an_error(
        changes in prop::collection::vec((any::<usize>(), 0x20..0x7f_u8), 0..2),
        body in prop::collection::vec(prop::sample::select(&[0_u8, 1, 2, 4, 0x7f, 0xff][..]), 0..40),
    ) {
        let length = Schema::parse(&damaged(TREE.into(), &changes)).ok().and_then(|schema| schema.datum_length(&body));
        prop_assert!(length.is_none_or(|length| length <= body.len()));
    }

    #[test]
    fn any_damage_to_a_file_gives_blocks_or_an_error(
        codec in prop::sample::select(&["null", "deflate", "snappy", "bzip2", "zstandard"][..]),
        changes in prop::collection::vec(any::<(usize, u8)>(), 0..4),
        cut in 0..100_usize,
    ) {
        let file = damaged(file_of_trees(codec), &changes);
        let outcome = count_datums(&file[..file.len() - cut]);
        prop_assert!(!matches!(outcome, Err(ReadError::Io(_))));
    }
}
