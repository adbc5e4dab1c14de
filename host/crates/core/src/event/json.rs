//! The JSON form of an event, for the output of commands.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::Event;

/// An event as commands print it in JSON.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JsonEvent {
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// The exact body, if it is not UTF-8. In that case `body` has replacement characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

impl From<Event> for JsonEvent {
    fn from(Event { headers, body }: Event) -> Self {
        let body_base64 = str::from_utf8(&body).is_err().then(|| STANDARD.encode(&body));
        Self { headers, body: String::from_utf8_lossy(&body).into_owned(), body_base64 }
    }
}
