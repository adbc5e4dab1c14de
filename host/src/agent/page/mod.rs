//! The status page: static files, and the overview that their scripts fetch and draw.
//!
//! Every URL in the page is relative, so the page works behind a proxy's prefix. Everything under `/page/` is private
//! to one release.

use anyhow::Result;
use hyper::StatusCode;
use hyper::header::{CONTENT_SECURITY_POLICY, HeaderValue};
use parking_lot::Mutex;
use weir_core::metrics::AgentMetrics;

use super::overview::{Overview, Rates};
use crate::connector::protocol::net::http::{self, Response};

/// Allows no inline code and nothing from other origins. The last two directives forbid scripts to turn a string into
/// markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

#[derive(Default)]
pub struct Page {
    rates: Mutex<Rates>,
}

impl Page {
    /// Returns `None` if the path is not part of the page. The path has no trailing slash.
    pub fn answer(&self, path: &str, metrics: impl FnOnce() -> AgentMetrics) -> Result<Option<Response>> {
        let (kind, body) = match path {
            "" => ("text/html; charset=utf-8", include_str!("assets/index.html").into()),
            "/page/icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg").into()),
            "/page/page.css" => (STYLE, include_str!("assets/page.css").into()),
            "/page/flow.css" => (STYLE, include_str!("assets/flow.css").into()),
            "/page/dom.js" => (SCRIPT, include_str!("assets/dom.js").into()),
            "/page/flows.js" => (SCRIPT, include_str!("assets/flows.js").into()),
            "/page/graph.js" => (SCRIPT, include_str!("assets/graph.js").into()),
            "/page/main.js" => (SCRIPT, include_str!("assets/main.js").into()),
            "/page/summary.js" => (SCRIPT, include_str!("assets/summary.js").into()),
            "/page/trend.js" => (SCRIPT, include_str!("assets/trend.js").into()),
            "/page/overview.json" => {
                // Lock before taking the metrics, so that the readings of several viewers are stored in the order in
                // which they were taken.
                let mut rates = self.rates.lock();
                ("application/json", serde_json::to_string(&Overview::of(&metrics(), &mut rates))?)
            }
            _ => return Ok(None),
        };
        let mut response = http::response(StatusCode::OK, kind, body);
        response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
        Ok(Some(response))
    }
}
