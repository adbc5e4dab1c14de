//! Compression codecs, with the framing that Hadoop's codecs use.

use std::io::{self, Write};

use bzip2::write::BzEncoder;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use weir_core::config::{Invalid, Value};

use super::read::unpack::{self, Unpack};
use super::{lzo, lzop};

const HADOOP: &str = "org.apache.hadoop.io.compress.";
const HADOOP_LZO: &str = "com.hadoop.compression.lzo.";
/// At this size, even a block that grows under compression fits a reader's buffer of 64 KiB.
pub(super) const BLOCK_BYTES: usize = 60 * 1024;
/// On logs, the usual level 6 takes over 50% longer and saves under 1%.
const DEFLATE_LEVEL: Compression = Compression::new(5);

type Compress = fn(&[u8], &mut Vec<u8>) -> io::Result<()>;

#[derive(Clone, Copy, Debug)]
pub struct Codec {
    package: &'static str,
    /// The codec's Java class, without the package and the suffix `Codec`.
    name: &'static str,
    pub extension: &'static str,
    /// `header` goes before a file's first frame, and `ending` after its last.
    pub(super) header: fn() -> Vec<u8>,
    pub(super) ending: &'static [u8],
    /// Compresses and appends one frame. Hadoop reads concatenated frames as one stream.
    pub(super) compress: Compress,
    pub(super) unpack: Unpack,
}

const LZO: Codec = Codec::new(HADOOP_LZO, "Lzo", ".lzo_deflate", lzo, unpack::lzo);

const CODECS: [Codec; 9] = [
    Codec::new(HADOOP, "Gzip", ".gz", gzip, unpack::gzip),
    Codec::new(HADOOP, "BZip2", ".bz2", bzip2, unpack::bzip2),
    Codec::new(HADOOP, "Default", ".deflate", zlib, unpack::zlib),
    Codec::new(HADOOP, "Deflate", ".deflate", zlib, unpack::zlib),
    Codec::new(HADOOP, "Snappy", ".snappy", snappy, unpack::snappy),
    Codec::new(HADOOP, "Lz4", ".lz4", lz4, unpack::lz4),
    Codec::new(HADOOP, "ZStandard", ".zst", zstandard, unpack::zstandard),
    LZO,
    Codec {
        header: lzop::header,
        ending: lzop::END_MARK,
        ..Codec::new(HADOOP_LZO, "Lzop", ".lzo", lzop::blocks, unpack::lzop)
    },
];

impl Codec {
    const fn new(
        package: &'static str,
        name: &'static str,
        extension: &'static str,
        compress: Compress,
        unpack: Unpack,
    ) -> Self {
        Self { package, name, extension, header: Vec::new, ending: &[], compress, unpack }
    }

    /// The codec that Hadoop would pick for a file of this name.
    pub fn of_file(name: &str) -> Option<Self> {
        CODECS.into_iter().find(|codec| name.ends_with(codec.extension))
    }

    pub(super) fn of_class(class: &[u8]) -> Option<Self> {
        CODECS.into_iter().find(|codec| codec.class().as_bytes() == class)
    }

    pub fn class(self) -> String {
        format!("{}{}Codec", self.package, self.name)
    }

    /// For `lzop`, returns the bare LZO codec to use in a SequenceFile. `lzop` is a container for a whole file, and
    /// Hadoop cannot read it inside a SequenceFile.
    pub fn stand_in_for_blocks(self) -> Option<Self> {
        (self.ending == lzop::END_MARK).then_some(LZO)
    }
}

impl PartialEq for Codec {
    fn eq(&self, other: &Self) -> bool {
        self.extension == other.extension
    }
}

/// The value of a key that names a codec, or `none`.
pub struct CodecChoice(pub Option<Codec>);

impl Value for CodecChoice {
    const KIND: &'static str = "codec";

    fn parse(text: &str) -> Result<Self, Invalid> {
        let bare = text.strip_prefix(HADOOP).or(text.strip_prefix(HADOOP_LZO)).unwrap_or(text).to_ascii_lowercase();
        let name = match bare.strip_suffix("codec").unwrap_or(&bare) {
            "none" => return Ok(Self(None)),
            "zstd" => "zstandard",
            name => name,
        };
        CODECS
            .into_iter()
            .find(|codec| codec.name.eq_ignore_ascii_case(name))
            .map(|codec| Self(Some(codec)))
            .ok_or_else(|| {
                let names = CODECS.map(|codec| codec.name.to_ascii_lowercase()).join(", ");
                Invalid::new(format!("Weir has no codec {text:?}"), format!("write one of {names}"))
            })
    }
}

fn gzip(raw: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = GzEncoder::new(out, DEFLATE_LEVEL);
    encoder.write_all(raw)?;
    encoder.try_finish()
}

fn zlib(raw: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = ZlibEncoder::new(out, DEFLATE_LEVEL);
    encoder.write_all(raw)?;
    encoder.try_finish()
}

fn bzip2(raw: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = BzEncoder::new(out, bzip2::Compression::best());
    encoder.write_all(raw)?;
    encoder.try_finish()
}

fn zstandard(raw: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    out.extend(zstd::bulk::compress(raw, zstd::DEFAULT_COMPRESSION_LEVEL)?);
    Ok(())
}

fn snappy(raw: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = snap::raw::Encoder::new();
    in_blocks(raw, out, |block| Ok(encoder.compress_vec(block)?))
}

fn lz4(raw: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    in_blocks(raw, out, |block| Ok(lz4_flex::block::compress(block)))
}

fn lzo(raw: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    in_blocks(raw, out, |block| Ok(lzo::compress(block)))
}

/// Hadoop's framing for the codecs that have none of their own.
fn in_blocks(raw: &[u8], out: &mut Vec<u8>, mut pack: impl FnMut(&[u8]) -> io::Result<Vec<u8>>) -> io::Result<()> {
    for block in raw.chunks(BLOCK_BYTES) {
        let packed = pack(block)?;
        out.extend((block.len() as u32).to_be_bytes());
        out.extend((packed.len() as u32).to_be_bytes());
        out.extend(packed);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_codec_goes_by_its_name_or_its_class_in_any_case() {
        for (text, class) in [
            ("GZIP", "org.apache.hadoop.io.compress.GzipCodec"),
            ("bzip2codec", "org.apache.hadoop.io.compress.BZip2Codec"),
            ("zstd", "org.apache.hadoop.io.compress.ZStandardCodec"),
            ("org.apache.hadoop.io.compress.Lz4Codec", "org.apache.hadoop.io.compress.Lz4Codec"),
            ("org.apache.hadoop.io.compress.LzoCodec", "com.hadoop.compression.lzo.LzoCodec"),
            ("com.hadoop.compression.lzo.LzopCodec", "com.hadoop.compression.lzo.LzopCodec"),
        ] {
            assert_eq!(CodecChoice::parse(text).unwrap().0.unwrap().class(), class);
        }
        assert!(CodecChoice::parse("None").unwrap().0.is_none());
        assert!(CodecChoice::parse("com.example.GzipCodec").is_err());
    }
}
