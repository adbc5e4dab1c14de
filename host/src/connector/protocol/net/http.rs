//! Serves HTTP/1 on a listener's connections.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::Full;
use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use super::{Connection, Listener};

/// The most bytes that a request's line and headers may take.
const LONGEST_HEAD: usize = 64 << 10;

pub type Request = hyper::Request<hyper::body::Incoming>;
pub type Response = hyper::Response<Full<Bytes>>;

pub fn response(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// Like [`Listener::start`], but calls `answer` with each request and the address of its client.
pub fn start<F>(
    listener: &Listener,
    is_closing: impl Fn() -> bool + Send + 'static,
    answer: impl Fn(Request, SocketAddr) -> F + Send + Sync + 'static,
) -> Result<Vec<SocketAddr>>
where
    F: Future<Output = Response> + Send + 'static,
{
    let answer = Arc::new(answer);
    listener.start(is_closing, move |connection| serve(connection, answer.clone()))
}

async fn serve<F: Future<Output = Response>>(
    mut connection: Connection,
    answer: Arc<impl Fn(Request, SocketAddr) -> F>,
) -> io::Result<()> {
    let peer = connection.peer;
    let service = service_fn(move |request| {
        let response = answer(request, peer);
        async { Ok::<_, Infallible>(response.await) }
    });
    let mut options = http1::Builder::new();
    // hyper needs no timeout, because `Connection` has its own deadlines.
    options.half_close(true).header_read_timeout(None).max_buf_size(LONGEST_HEAD).title_case_headers(true);
    let served = options.serve_connection(TokioIo::new(&mut connection), service).await;
    connection.close().await;
    served.map_err(|error| match error.source().and_then(|cause| cause.downcast_ref::<io::Error>()) {
        Some(cause) => io::Error::new(cause.kind(), cause.to_string()),
        None if error.is_incomplete_message() => io::ErrorKind::UnexpectedEof.into(),
        None => io::Error::other(error),
    })
}
