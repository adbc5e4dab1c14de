//! Tests that every format reads back what was written, and that damaged files are handled safely.

use std::io::Write;
use std::sync::Arc;

use proptest::prelude::*;
use weir_core::config::Value;

use super::*;
use crate::format::ValueClass;
use crate::format::avro::{Compression, Schema};

const CODECS: [&str; 9] = ["none", "gzip", "bzip2", "deflate", "snappy", "lz4", "zstandard", "lzo", "lzop"];
const TEXT: Format = Format::Stream { serializer: LINES, codec: None };

fn codec(name: &str) -> Option<Codec> {
    crate::format::CodecChoice::parse(name).unwrap().0
}

fn kinds() -> Vec<Kind> {
    let mut kinds = Vec::new();
    for codec in CODECS.map(codec) {
        kinds.push(Kind { format: Format::Stream { serializer: LINES, codec }, schema: None });
        let codec = codec.and_then(Codec::stand_in_for_blocks).or(codec);
        for values in [ValueClass::Text, ValueClass::BytesWritable] {
            kinds.push(Kind { format: Format::SequenceFile { values, codec }, schema: None });
        }
    }
    for (inner, outer) in [("null", "none"), ("snappy", "none"), ("deflate", "none"), ("null", "gzip")] {
        let serializer = Serializer::Avro(Compression::named(inner).unwrap());
        let schema = Some(FileSchema::Avro(Arc::new(Schema::parse(br#""bytes""#).unwrap())));
        kinds.push(Kind { format: Format::Stream { serializer, codec: codec(outer) }, schema });
    }
    kinds
}

/// Writes a file with the given frames of bodies, and returns the file and the records that it holds.
fn written(kind: &Kind, frames: &[Vec<Vec<u8>>]) -> (Vec<u8>, Records) {
    let (mut encoder, mut file, mut records) = (kind.encoder(), Vec::new(), Records::default());
    for frame in frames {
        for body in frame {
            let mut record = Vec::new();
            match kind.schema {
                Some(_) => crate::format::avro::binary::put_bytes(&mut record, body),
                None => record.extend(body.iter().filter(|&&byte| byte != b'\n')),
            }
            let key = records.values.len() as i64 - 2;
            encoder.append(&Batch::from_stream(String::new(), [&record].into_iter().collect(), &[0]), 0, key);
            records.values.push(&record);
            records.keys.extend(kind.format.stores_time().then_some(key));
        }
        file.extend(encoder.take_frame().finish().unwrap());
    }
    file.extend(kind.format.ending());
    (file, records)
}

fn read(file: &[u8], name: &str, table: Format) -> io::Result<(Kind, Records)> {
    let (mut reader, mut all) = (Reader::open(BufReader::with_capacity(7, file), name, table)?, Records::default());
    while let Some(records) = reader.next_records()? {
        records.values.iter().for_each(|value| all.values.push(value));
        all.keys.extend(records.keys);
    }
    Ok((reader.kind, all))
}

fn two_frames() -> Vec<Vec<Vec<u8>>> {
    vec![vec![b"one one one one one one\r".to_vec(), Vec::new()], vec![b"\xff three".to_vec()]]
}

#[test]
fn every_kind_reads_back_with_records_longer_than_a_block() {
    let frames = [two_frames(), vec![vec![b"long ".repeat(60_000)], vec![b"x".to_vec(); 5000]]].concat();
    for kind in kinds() {
        let (file, records) = written(&kind, &frames);
        let name = format!("f.1{}", kind.format.codec().map_or("", |codec| codec.extension));
        assert!(read(&file, &name, TEXT).unwrap() == (kind.clone(), records), "{kind:?}");
        assert_eq!(read(&file, "f.1.log", kind.format).unwrap().0, kind, "the sink's suffix hides the codec");
    }
}

#[test]
fn a_cut_anywhere_gives_an_error_or_whole_records() {
    for kind in kinds() {
        let (file, records) = written(&kind, &two_frames());
        let mut valid_cuts = 0;
        for cut in 1..file.len() {
            let Ok((_, found)) = read(&file[..cut], "f", kind.format) else { continue };
            assert!(found.values.iter().eq(records.values.iter().take(found.values.len())), "{kind:?} at {cut}");
            valid_cuts += 1;
        }
        // A cut is valid after the header, after each record of an uncompressed file, and after the first frame.
        let most = if kind.format.codec().is_some() { 2 } else { 5 };
        assert!(valid_cuts <= most, "{kind:?} has {valid_cuts} valid cuts");
    }
}

#[test]
fn a_sequence_file_may_be_compressed_by_record() {
    let class = |name: &str| [&[name.len() as u8], name.as_bytes()].concat();
    let mut value = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    value.write_all(b"\x05hello").unwrap();
    let value = value.finish().unwrap();
    let file = [
        &b"SEQ\x06"[..],
        &class("org.apache.hadoop.io.LongWritable"),
        &class("org.apache.hadoop.io.Text"),
        &[1, 0],
        &class("org.apache.hadoop.io.compress.DefaultCodec"),
        &[0; 4 + 16],
        &[0, 0, 0, 8 + value.len() as u8, 0, 0, 0, 8],
        &7_i64.to_be_bytes(),
        &value,
    ];
    let (_, records) = read(&file.concat(), "f", TEXT).unwrap();
    assert_eq!((records.values.get(0), &records.keys[..]), (&b"hello"[..], &[7][..]));
}

#[test]
fn one_of_hadoops_blocks_may_have_several_pieces_or_none() {
    let piece = |raw: &[u8]| {
        let packed = snap::raw::Encoder::new().compress_vec(raw).unwrap();
        [&(packed.len() as u32).to_be_bytes()[..], &packed].concat()
    };
    let file = [vec![0, 0, 0, 8], piece(b"one\nt"), piece(b"wo\n"), vec![0; 4]].concat();
    assert!(read(&file, "f.snappy", TEXT).unwrap().1.values.iter().eq([b"one", b"two"]));
}

#[test]
fn a_foreign_file_is_refused_with_its_cause() {
    let sequence = Format::SequenceFile { values: ValueClass::Text, codec: None };
    for (file, table, cause) in [
        (&b"PAR1\x15\0\nPAR1"[..], TEXT, "is not text"),
        (b"a line\n", sequence, "not a SequenceFile"),
        (b"SEQ\x06\x03a.B\x03a.C\0\0", sequence, "its keys are of the class \"a.B\""),
        (b"SEQ\x06\x8c\x7f\xff\xff\xff", sequence, "over the limit"),
    ] {
        let error = read(file, "f", table).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, ..weir_core::seeded::config() })]

    #[test]
    fn any_records_read_back(
        kind in prop::sample::select(kinds()),
        frames in prop::collection::vec(prop::collection::vec(any::<Vec<u8>>(), 1..4), 1..4),
    ) {
        let (file, records) = written(&kind, &frames);
        prop_assert_eq!(read(&file, "f", kind.format).unwrap(), (kind, records));
    }

    #[test]
    fn any_damage_gives_records_or_an_error(
        kind in prop::sample::select(kinds()),
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..5),
        tail in any::<Vec<u8>>(),
    ) {
        let (mut file, _) = written(&kind, &two_frames());
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut file) = *byte);
        for file in [&file, &[&file[..], &tail].concat(), &tail] {
            if let Ok((_, records)) = read(file, "f", kind.format) {
                prop_assert!(records.values.bytes().len() <= 1024 * file.len());
            }
        }
    }
}
