//! The first line of Weir's metadata files, such as a ledger's snapshot, a manifest file or a rewrite's plan.
//!
//! The line has three words: what the file is, the version of its format, and the CRC-32C of the rest of the file.

pub struct Envelope {
    pub magic: &'static str,
    /// The format that this release writes. It also reads every earlier format.
    pub format: u32,
}

pub enum Flaw {
    /// The first line is not the magic word followed by two more words.
    Foreign,
    Unnumbered,
    TooNew(u32),
    Checksum,
}

impl Envelope {
    pub fn wrap(&self, content: &[u8]) -> Vec<u8> {
        [format!("{} {} {:08x}\n", self.magic, self.format, crc32c::crc32c(content)).as_bytes(), content].concat()
    }

    pub fn open<'a>(&self, bytes: &'a [u8]) -> Result<&'a [u8], Flaw> {
        let (words, content) = self.split(bytes);
        let [format, checksum] = &words[..] else { return Err(Flaw::Foreign) };
        match format.parse::<u32>() {
            Ok(newer) if newer > self.format => Err(Flaw::TooNew(newer)),
            Ok(1..) => {
                let is_true = u32::from_str_radix(checksum, 16) == Ok(crc32c::crc32c(content));
                is_true.then_some(content).ok_or(Flaw::Checksum)
            }
            _ => Err(Flaw::Unnumbered),
        }
    }

    /// The file's format if a later release wrote it, whatever else that release has put in the first line.
    pub(crate) fn newer_format(&self, bytes: &[u8]) -> Option<u32> {
        self.split(bytes).0.first()?.parse().ok().filter(|&format| format > self.format)
    }

    /// Returns the first few words after the magic word, and the bytes after the first line. There are no words if the
    /// magic word is missing.
    fn split<'a>(&self, bytes: &'a [u8]) -> (Vec<String>, &'a [u8]) {
        let (line, content) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(0, |end| end + 1));
        let line = String::from_utf8_lossy(line);
        let mut words = line.split_ascii_whitespace();
        let is_ours = words.next() == Some(self.magic);
        (if is_ours { words.take(3).map(str::to_owned).collect() } else { Vec::new() }, content)
    }
}
