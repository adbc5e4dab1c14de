//! Chooses a decoder for a request's `Content-Encoding`. A compression that Weir cannot read is refused, and never
//! stored as text.

use std::io::Read;

use hyper::StatusCode;
use hyper::header::CONTENT_ENCODING;
use hyper::http::request::Parts;

use super::refusal::Refusal;

/// The compressions that are recognised, and refused.
const UNREAD: [&str; 9] = ["br", "bzip2", "compress", "lz4", "snappy", "x-bzip2", "x-compress", "xz", "zstd"];

/// The name of an encoding, and a reader of the decoded body.
pub type Decoder<'a> = (String, Box<dyn Read + 'a>);

/// The decoder for a body. `None` if the body is not compressed. An unknown name is ignored, because Java's clients
/// often put a character set in this header.
pub fn decoder<'a>(head: &Parts, body: &'a [u8]) -> Result<Option<Decoder<'a>>, Refusal> {
    let Some(name) = head.headers.get(CONTENT_ENCODING).filter(|_| !body.is_empty()) else { return Ok(None) };
    let name = String::from_utf8_lossy(name.as_bytes()).trim().to_ascii_lowercase();
    let decoder: Box<dyn Read> = match &*name {
        "gzip" | "x-gzip" => Box::new(flate2::bufread::MultiGzDecoder::new(body)),
        "deflate" => Box::new(flate2::bufread::ZlibDecoder::new(body)),
        _ if name.contains(',') || UNREAD.contains(&&*name) => {
            let reason = format!("the Content-Encoding {name:?} is not read. Send gzip or deflate");
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
        }
        _ => return Ok(None),
    };
    Ok(Some((name, decoder)))
}
