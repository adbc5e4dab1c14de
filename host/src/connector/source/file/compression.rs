//! Recognises and decodes the formats in which rotation tools and exporters compress files.
//!
//! A format is recognised by a file's first bytes, so a compressed file is never taken for text, whatever its name.

use std::io::{self, BufRead, Read};

use flate2::CrcReader;
use flate2::bufread::{DeflateDecoder, GzDecoder};

/// xz's largest preset needs 65 MiB.
const XZ_MEMORY_KIB: u32 = 256 << 10;
/// The most NUL bytes that may follow a gzip member. Without a limit, one read could spend hours in a sparse file.
const MOST_PADDING: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    Zip,
    /// A format that Weir cannot decode, with its name for messages.
    Unsupported(&'static str),
}

impl Compression {
    /// How many of a file's first bytes [`Self::of`] needs.
    pub const MAGIC_BYTES: u64 = 10;
    /// The extensions that the compressors add to a file's name.
    pub const EXTENSIONS: [&str; 9] = ["gz", "zst", "zstd", "bz2", "xz", "zip", "lz4", "lzo", "Z"];

    /// The format of a file that starts with these bytes. `None` for a plain file.
    pub fn of(start: &[u8]) -> Option<Self> {
        Some(match start.get(..Self::MAGIC_BYTES as usize).unwrap_or(start) {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            // The first four bytes could be text, so a block or the end of the stream must follow.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if b"1AY&SY".starts_with(rest) || b"\x17rE8P\x90".starts_with(rest) =>
            {
                Self::Bzip2
            }
            [0xfd, b'7', b'z', b'X', ..] => Self::Xz,
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Unsupported("lz4"),
            [0x89, b'L', b'Z', b'O', ..] => Self::Unsupported("lzop"),
            [0x1f, 0x9d, ..] => Self::Unsupported("compress"),
            [b'7', b'z', 0xbc, 0xaf, ..] => Self::Unsupported("7-Zip"),
            [0xff, 6, 0, 0, b's', b'N', ..] | [0x82, b'S', b'N', b'A', ..] => Self::Unsupported("Snappy"),
            _ => return None,
        })
    }

    pub(super) fn decoder(self, input: impl BufRead + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Gzip => Box::new(Members(Some(GzDecoder::new(input)))),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, XZ_MEMORY_KIB)),
            Self::Zip => Box::new(OnlyEntry::of(input)?),
            Self::Unsupported(name) => {
                return Err(io::Error::other(format!("Weir does not read files that are compressed with {name}")));
            }
        })
    }
}

/// If a text that starts with these bytes is itself an archive, the reason why it cannot be read as lines.
pub fn archive_within(start: &[u8]) -> Option<&'static str> {
    match start.get(257..265) {
        Some(b"ustar\x0000" | b"ustar  \0") => Some("it is a tar archive"),
        _ => Compression::of(start).map(|_| "it is compressed twice"),
    }
}

/// Decodes each member of a gzip file in turn. Like `gzip`, it skips the NUL bytes that pad a file to a whole block.
struct Members<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Members<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut padded = 0;
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let rest = member.get_mut().fill_buf()?;
            match rest.iter().take_while(|byte| **byte == 0).count() {
                _ if rest.is_empty() => self.0 = None,
                0 => self.0 = self.0.take().map(|member| GzDecoder::new(member.into_inner())),
                _ if padded > MOST_PADDING => {
                    return Err(io::Error::other("more NUL bytes follow it than pad a block"));
                }
                padding => {
                    member.get_mut().consume(padding);
                    padded += padding;
                }
            }
        }
        Ok(0)
    }
}

/// Decodes a zip archive of one file, as Logback and Log4j write it. Zip libraries cannot read such an archive as a
/// stream, because they need the directory at its end.
struct OnlyEntry<R> {
    text: CrcReader<DeflateDecoder<R>>,
    /// The CRC from the entry's header. `None` if the CRC follows the entry's data.
    checksum: Option<[u8; 4]>,
}

impl<R: BufRead> OnlyEntry<R> {
    fn of(mut input: R) -> io::Result<Self> {
        const DEFLATE: u64 = 8;
        let mut header = [0; 30];
        input.read_exact(&mut header)?;
        let field = |at: usize| u64::from(u16::from_le_bytes([header[at], header[at + 1]]));
        let (is_encrypted, method, name_and_extras) = (field(6) & 1 == 1, field(8), field(26) + field(28));
        if is_encrypted || method != DEFLATE {
            return Err(io::Error::other("the zip archive is encrypted, or is not deflated"));
        }
        io::copy(&mut input.by_ref().take(name_and_extras), &mut io::sink())?;
        let checksum = (field(6) & 8 == 0).then_some([header[14], header[15], header[16], header[17]]);
        Ok(Self { text: CrcReader::new(DeflateDecoder::new(input)), checksum })
    }
}

impl<R: BufRead> Read for OnlyEntry<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        if count > 0 {
            return Ok(count);
        }
        // After a descriptor of up to 24 bytes comes the next entry, or else the archive's directory.
        let mut next = Vec::new();
        self.text.get_mut().get_mut().take(28).read_to_end(&mut next)?;
        let checksum = self.checksum.as_ref().or(next.strip_prefix(b"PK\x07\x08").unwrap_or(&next).first_chunk());
        let is_intact = checksum == Some(&self.text.crc().sum().to_le_bytes());
        match next.windows(4).find(|it| matches!(it, [b'P', b'K', 1, 2] | [b'P', b'K', 3, 4])) {
            Some([.., 2]) if is_intact => Ok(0),
            Some([.., 2]) => Err(io::Error::other("the zip archive's checksum does not match")),
            Some(_) => Err(io::Error::other("the zip archive holds more than one file")),
            None if next.len() == 28 => Err(io::Error::other("the zip archive has no directory")),
            None => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}
