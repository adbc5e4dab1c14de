//! `Content-Encoding`

use std::io::Read;

use hyper::StatusCode;
use hyper::header::CONTENT_ENCODING;
use hyper::http::request::Parts;

use super::refusal::Refusal;

const UNREAD: [&str; 9] = ["br", "bzip2", "compress", "lz4", "snappy", "x-bzip2", "x-compress", "xz", "zstd"];

/// With the name of its encoding.
pub type Decoder<'a> = (String, Box<dyn Read + 'a>);

/// `None` if the body is as it was sent. Java's clients often name a character set here, which changes nothing.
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
