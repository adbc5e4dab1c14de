//! The URL that events are posted to. The URL's login and query may hold secrets, so neither is ever shown.

use std::fmt::{self, Display};

use ureq::http::Uri;
use url::{Position, Url};
use weir_core::config::{Invalid, Value};

pub struct Endpoint {
    pub url: Url,
    pub uri: Uri,
}

impl Value for Endpoint {
    const KIND: &'static str = "URL";

    fn parse(text: &str) -> Result<Self, Invalid> {
        let invalid = |cause: &dyn Display| {
            Invalid::new(format!("this is not an HTTP URL: {cause}"), "write one such as http://host:8080/path")
        };
        let url = Url::parse(text).map_err(|error| invalid(&error))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid(&"it starts with neither http:// nor https://"));
        }
        Ok(Self { uri: url[..Position::AfterQuery].parse().map_err(|error| invalid(&error))?, url })
    }
}

impl Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}", self.url.scheme(), &self.url[Position::BeforeHost..Position::AfterPath])
    }
}
