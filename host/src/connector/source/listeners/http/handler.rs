//! Flume's three handlers, which each make events of a request in their own way.

use hyper::Method;
use hyper::header::CONTENT_TYPE;
use hyper::http::request::Parts;

use super::json::{self, Headers, Unicode};
use super::refusal::{MOST_HEADERS, Refusal};
use crate::connector::source::push::Parcel;

#[derive(Clone)]
pub enum Handler {
    Json,
    /// `BLOBHandler`: the body is one event, and the query holds its headers.
    Blob {
        mandatory: Vec<String>,
    },
    /// The Solr sink's `BlobHandler`. Like `Blob`, but the content type is a header too, and a posted form gives
    /// headers and an empty body.
    TypedBlob,
}

impl Handler {
    pub fn read(&self, head: &Parts, mut body: &[u8], parcel: &mut Parcel) -> Result<(), Refusal> {
        let content_type = head.headers.get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let mut push = |body: &[u8], headers: &Headers| parcel.push(body, headers.iter().map(|(name, it)| (name, it)));
        if let Self::Json = self {
            return json::read(body, Unicode::of(&content_type.unwrap_or_default())?, push);
        }
        let mut headers = Headers::new();
        add_parameters(head.uri.query().unwrap_or_default().as_bytes(), &mut headers)?;
        if let Self::Blob { mandatory } = self
            && let Some(missing) = mandatory.iter().find(|wanted| !has(&headers, wanted))
        {
            return Err(Refusal::unusable(format!("the parameter {missing} is missing. Add it to the query")));
        }
        if let (Self::TypedBlob, Some(content_type)) = (self, content_type) {
            if head.method == Method::POST
                && content_type.to_lowercase().starts_with("application/x-www-form-urlencoded")
            {
                add_parameters(std::mem::take(&mut body), &mut headers)?;
            }
            headers.insert(0, ("Content-Type".into(), content_type));
        }
        push(body, &headers);
        Ok(())
    }
}

/// Adds a header for each parameter of a query or form. If a name has several values, the first value counts.
fn add_parameters<'a>(form: &'a [u8], headers: &mut Headers<'a>) -> Result<(), Refusal> {
    for (count, (name, value)) in form_urlencoded::parse(form).enumerate() {
        if count == MOST_HEADERS {
            return Err(Refusal::too_many_headers());
        }
        if !has(headers, &name) {
            headers.push((name, value));
        }
    }
    Ok(())
}

fn has(headers: &Headers, wanted: &str) -> bool {
    headers.iter().any(|(name, _)| name == wanted)
}
