//! Which headers the built-in guests set, so that `weir check` can tell when nothing sets one that is used.

use std::collections::BTreeMap;

use weir_core::event::TIMESTAMP;

use crate::sandbox::{BuiltIn, EVENT_TIME};

/// `None` for a module that may set any.
pub fn headers_set_by(module: &str, settings: &BTreeMap<String, String>) -> Option<Vec<String>> {
    let named = |key: &str, default: &str| settings.get(key).map_or(default, String::as_str).to_owned();
    Some(match BuiltIn::named(module)?.name {
        EVENT_TIME => vec![named("header", "eventDate"), TIMESTAMP.to_owned()],
        "timestamp" => vec![named("headerName", TIMESTAMP)],
        "host" => vec![named("hostHeader", "host")],
        "static" => vec![named("key", "key")],
        "uuid" => vec![named("headerName", "id")],
        "set-header" => vec![named("header", "")],
        "split" => vec![named("indexHeader", "")],
        "regex_extractor" => {
            settings.iter().filter(|(key, _)| key.ends_with(".name")).map(|(_, it)| it.clone()).collect()
        }
        "dedupe" | "filter" | "mask" | "reshape" | "regex_filter" | "remove_header" | "search_replace" => Vec::new(),
        _ => return None,
    })
}
