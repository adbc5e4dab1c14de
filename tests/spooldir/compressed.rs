//! Compressed files, whole and broken, in a folder whose files are deleted.

use std::io::{Read, Write};
use std::ops::Range;

use super::{dead_letters, on_defaults};
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::joined;
use crate::support::spool::Spool;

type Compress = fn(&[u8]) -> Vec<u8>;

const FORMATS: [Compress; 3] = [gzip, zstd, bzip2];

fn gzip(text: &[u8]) -> Vec<u8> {
    all_of(flate2::read::GzEncoder::new(text, flate2::Compression::fast()))
}

fn zstd(text: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn bzip2(text: &[u8]) -> Vec<u8> {
    all_of(bzip2::read::BzEncoder::new(text, bzip2::Compression::fast()))
}

/// A zip archive as Java writes it, with the checksum after the entry. The directory is reduced to its signature.
fn zip(text: &[u8]) -> Vec<u8> {
    let gzip = gzip(text);
    let (deflated, checksum) = gzip[10..gzip.len() - 4].split_at(gzip.len() - 18);
    [&b"PK\x03\x04\x14\0\x08\0\x08\0"[..], &[0; 20], deflated, b"PK\x07\x08", checksum, &[0; 8], b"PK\x01\x02"].concat()
}

fn all_of(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn lines(numbers: Range<u64>) -> Vec<String> {
    numbers.map(|n| format!("line {n} 九江 {:x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15))).collect()
}

fn deleting() -> (Job, Spool) {
    on_defaults(&[("deletePolicy", "immediate")])
}

#[test]
fn a_compressed_file_gives_its_lines_whatever_its_name() {
    let (job, spool) = deleting();
    let (expected, text) = (lines(0..10_000), joined(lines(0..10_000)));
    let wide: Vec<u8> = format!("\u{feff}{}", expected.join("\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let in_two_members = FORMATS.map(|compress| [compress(&text[..1001]), compress(&text[1001..])].concat());
    let files = [&in_two_members[..], &[zip(&text), gzip(&wide), [gzip(&text), vec![0; 20_000]].concat()]].concat();
    files.iter().enumerate().for_each(|(n, bytes)| spool.put(format!("{n}.log"), bytes));
    job.drain();

    assert!(job.table.events() == vec![expected; files.len()].concat());
    assert_eq!(spool.names(), [""; 0]);
    assert_eq!(job.try_lines(gzip(b"one\n"))[0]["events"][0]["body"], "one");
}

#[test]
fn a_file_that_is_cut_short_gives_its_whole_lines_and_is_set_aside() {
    for compress in FORMATS {
        let (job, spool) = deleting();
        let (expected, whole) = (lines(0..10_000), compress(&joined(lines(0..10_000))));
        spool.put("a", &whole[..whole.len() * 3 / 4]);
        job.drain();

        let events = job.table.events();
        assert!(!events.is_empty() && expected.starts_with(&events));
        assert_eq!(spool.names(), ["a.WEIR-FAILED"]);
        let [letter] = dead_letters(&spool).try_into().unwrap();
        assert_mentions(letter["reason"].as_str().unwrap(), &["cut short"]);
    }
}

#[test]
fn a_file_that_is_damaged_or_is_no_text_gives_no_event_and_is_set_aside() {
    let (job, spool) = deleting();
    let text = joined(lines(0..10_000));
    let damaged = [gzip, zstd, bzip2, zip].map(|compress| {
        let mut bytes = compress(&text);
        let place = bytes.len() * 3 / 4;
        bytes[place] ^= 4;
        bytes
    });
    let tar = [&b"a.log"[..], &[0; 252], b"ustar  \0", &[0; 247], &text].concat();
    let lz4 = b"\x04\x22\x4d\x18\nline\n".to_vec();
    let files = [&damaged[..], &[gzip(&bzip2(&text)), gzip(&tar), tar, lz4]].concat();
    files.iter().enumerate().for_each(|(n, bytes)| spool.put(n.to_string(), bytes));
    spool.put("good", gzip(b"good\n"));
    job.drain();

    assert!(job.table.events() == ["good"]);
    assert_eq!(spool.names(), Vec::from_iter((0..files.len()).map(|n| format!("{n}.WEIR-FAILED"))));
    assert_eq!(dead_letters(&spool).len(), files.len());
}

#[test]
fn a_line_that_inflates_past_the_limit_is_a_dead_letter_and_is_never_held_whole() {
    let (job, spool) = on_defaults(&[]);
    let mut agent = job.start();
    let before = agent.peak_memory().unwrap();
    spool.put("a", [zstd(&vec![b'x'; 1 << 20]).repeat(1024), zstd(b"\nnext\n")].concat());
    agent.wait_until("the rename", || spool.names() == ["a.COMPLETED"]);
    let growth = (agent.peak_memory().unwrap() - before) >> 20;
    agent.stop();

    assert!(growth < 500, "the agent grew by {growth} MiB");
    assert_eq!((job.table.events(), dead_letters(&spool).len()), (vec!["next".to_owned()], 1));
}

#[test]
fn crashes_inside_a_compressed_file_repeat_no_line() {
    let (mut job, spool) = deleting();
    job.config.source("checkpoint.interval", "1ms");
    spool.put("a.gz", gzip(&joined(lines(0..300_000))));
    for _ in 0..3 {
        job.drain_failing("checkpoint-after-sync=8*off->return");
    }
    job.drain();
    assert!(job.table.events() == lines(0..300_000));
    job.verify();
}
