//! Reads Weir's files with third-party readers: Hadoop's and Avro's Java libraries, and the `lzop` program.

use std::fs;
use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use super::checkout;

fn cluster(args: &[&str], more: &[String], input: impl Into<Stdio>) -> Vec<u8> {
    // There is no deadline here, because the first call downloads the program that it runs.
    let output = Command::new(checkout("scripts/cluster")).args(args).args(more).stdin(input).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Returns the content of each local file, as `ReadFiles.java` prints it. Java is slow to start, so pass all the files
/// in one call.
pub fn read_in_java(files: &[String]) -> Vec<Vec<u8>> {
    let (program, out) = (checkout("tests/flume/ReadFiles.java"), tempfile::tempdir().unwrap());
    let args = ["flume-java", "-XX:TieredStopAtLevel=1", program.to_str().unwrap(), out.path().to_str().unwrap()];
    cluster(&args, files, Stdio::null());
    (0..files.len()).map(|index| fs::read(out.path().join(index.to_string())).unwrap()).collect()
}

/// Decompresses with `lzop`, which fails on a wrong checksum, a missing end mark, or bytes after the end mark.
pub fn lzop(packed: &[u8]) -> Vec<u8> {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(packed).and_then(|()| input.rewind()).unwrap();
    cluster(&["lzop", "--decompress", "--stdout"], &[], input)
}
