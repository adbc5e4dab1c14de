//! The status and the explanation that a client gets when its request is refused.

use hyper::StatusCode;
use hyper::header::{ALLOW, HeaderValue, RETRY_AFTER};

use crate::connector::protocol::net::http::{Response, response};

/// A request's events and headers are limited in number, because each takes much more memory than its bytes on the
/// wire.
pub const MOST_EVENTS: usize = 100_000;
pub const MOST_HEADERS: usize = 256;

#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub reason: String,
}

impl Refusal {
    pub fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into() }
    }

    /// A request that the handler cannot use. The fault is the client's, but Flume answers 500, and clients may rely on
    /// that.
    pub fn unusable(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, reason)
    }

    pub fn too_large(limit: String) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, limit + " at most")
    }

    pub fn too_many_headers() -> Self {
        Self::too_large(format!("an event may have {MOST_HEADERS} headers"))
    }

    /// A request that may succeed when it is sent again.
    pub fn unavailable(cause: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("{cause}. Send the request again"))
    }

    pub fn into_response(self) -> Response {
        let mut response = response(self.status, "text/plain; charset=utf-8", self.reason + "\n");
        let advice = match self.status {
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, HeaderValue::from_static("1"))),
            StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, HeaderValue::from_static("GET, HEAD, POST"))),
            _ => None,
        };
        response.headers_mut().extend(advice);
        response
    }
}
