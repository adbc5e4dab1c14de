//! The `split` guest: makes an event of each item of a JSON array, in the array's order. Its reference is
//! `docs/reference/guests/split.md`.

#[cfg(test)]
mod tests;

use std::ops::Range;

use serde::Deserialize;
use weir_parse::field::{self, max_depth};
use weir_parse::json::{self, Finder, Path};
use weir_parse::{EventError, OnError};
use weir_sdk::{Event, Interceptor, Outcome, SettingError};

const EMPTY: EventError = EventError::Other { counter: "empty", reason: "the array is empty" };
const NOT_ARRAY: EventError = EventError::Other { counter: "not_array", reason: "the value to split is not an array" };

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    field: Option<String>,
    max_depth: Option<usize>,
    keep_parent: bool,
    index_header: Option<String>,
    on_empty: Option<OnError>,
    on_error: OnError,
}

struct Split {
    settings: Settings,
    finder: Finder,
    missing: EventError,
    buffer: Vec<u8>,
}

weir_sdk::export!(Split);

impl Interceptor for Split {
    type Settings = Settings;

    fn configure(settings: Settings) -> Result<Self, SettingError> {
        if settings.index_header.as_deref() == Some("") {
            return Err(SettingError::new("indexHeader", "it is empty").help("name a header, or remove this key"));
        }
        // With no field, the whole JSON is the array. The path `[0]` makes the finder accept `[` as the start of the
        // JSON.
        let list = settings.field.as_deref().unwrap_or("[0]");
        let paths = Path::parse_list(list).map_err(|error| error.at("field"))?;
        Ok(Self {
            finder: Finder::new(&paths, max_depth(settings.max_depth)?),
            missing: EventError::missing(format_args!("field = {list}")),
            buffer: Vec::new(),
            settings,
        })
    }

    fn is_stateless(&self) -> bool {
        true
    }

    fn intercept(&mut self, event: &mut Event) -> Outcome {
        let line = field::line(event.body());
        let array = match self.array(line) {
            Ok(array) => array,
            Err(error) => return self.settings.on_error.handle(error),
        };
        let mut items = json::members(&line[array.clone()]).map(|item| item.value).enumerate().peekable();
        if items.peek().is_none() {
            return self.settings.on_empty.unwrap_or(OnError::Drop).handle(EMPTY);
        }
        for (index, item) in items {
            if self.settings.keep_parent {
                let body = event.new_body();
                [&line[..array.start], item, &line[array.end..]].iter().for_each(|part| body.extend_from_slice(part));
            } else {
                // A string that holds a line break stays escaped, since the break would make two rows in a text file.
                let is_one_line = |text: &&[u8]| !text.iter().any(|byte| matches!(byte, b'\n' | b'\r'));
                event.set_body(json::text(item, &mut self.buffer).filter(is_one_line).unwrap_or(item));
            }
            if let Some(header) = &self.settings.index_header {
                event.set_header(header, itoa::Buffer::new().format(index));
            }
            event.emit();
        }
        Outcome::Drop
    }
}

impl Split {
    fn array(&mut self, line: &[u8]) -> Result<Range<usize>, EventError> {
        let mut span = self.finder.scan_record(line)?;
        if self.settings.field.is_some() {
            let mut found = (0..self.finder.paths()).filter_map(|path| self.finder.get(path));
            span = found.find(|span| &line[span.clone()] != b"null").ok_or(self.missing)?;
        }
        if line[span.start] == b'[' { Ok(span) } else { Err(NOT_ARRAY) }
    }
}
