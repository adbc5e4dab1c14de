//! The `set-header` guest: sets one header from a field, a template or rules.
//!
//! The guest never changes a body. Its reference is `docs/reference/guests/set-header.md`.

mod rules;
mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Deserialize;
use weir_parse::field::FieldSettings;
use weir_parse::{EventError, OnError};
use weir_sdk::{Event, Interceptor, Outcome, SettingError, host};

use crate::rules::Rules;
use crate::source::Source;

const NO_RULE: EventError = EventError::Other { counter: "no_rule", reason: "no rule holds, and there is no default" };

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    header: Option<String>,
    #[serde(rename = "*")]
    location: FieldSettings,
    template: Option<String>,
    #[serde(rename = "rule.")]
    rules: BTreeMap<String, String>,
    default: Option<String>,
    #[serde(default)]
    preserve_existing: bool,
    #[serde(default)]
    on_error: OnError,
}

struct SetHeader {
    header: String,
    source: Source,
    rules: Rules,
    default: Option<String>,
    preserves_existing: bool,
    on_error: OnError,
    value: Vec<u8>,
    text: String,
}

weir_sdk::export!(SetHeader);

impl Interceptor for SetHeader {
    type Settings = Settings;

    fn configure(settings: Settings) -> Result<Self, SettingError> {
        let header = settings.header.filter(|name| !name.is_empty());
        let header =
            header.ok_or_else(|| SettingError::new("header", "it is required").help("name the header to set"))?;
        let rules = Rules::new(&settings.rules)?;
        if rules.is_empty() && settings.template.is_none() && settings.location.key().is_none() {
            return Err(SettingError::new("header", "nothing gives it a value")
                .help("set field, column, regex, fromHeader or template, or rule.1.contains and rule.1.value"));
        }
        Ok(Self {
            header,
            source: Source::new(settings.template.as_deref(), &settings.location)?,
            rules,
            default: settings.default,
            preserves_existing: settings.preserve_existing,
            on_error: settings.on_error,
            value: Vec::new(),
            text: String::new(),
        })
    }

    fn is_stateless(&self) -> bool {
        true
    }

    fn intercept(&mut self, event: &mut Event) -> Outcome {
        if self.preserves_existing && event.header(&self.header).is_some() {
            return Outcome::Keep;
        }
        let chosen = match self.source.read(event, &mut self.value) {
            Ok(None) if self.rules.is_empty() => Ok(as_text(&self.value, &mut self.text)),
            Ok(None) => self.rules.choose(&self.value).ok_or(NO_RULE),
            Ok(Some(missing)) => Err(missing),
            Err(error) if self.on_error == OnError::Keep => {
                self.set_default(event);
                return self.on_error.handle(error);
            }
            Err(error) => return self.on_error.handle(error),
        };
        match chosen {
            Ok(value) => event.set_header(&self.header, value),
            Err(_) if self.default.is_some() => self.set_default(event),
            Err(error) => return self.on_error.handle(error),
        }
        Outcome::Keep
    }
}

impl SetHeader {
    fn set_default(&self, event: &mut Event) {
        if let Some(default) = &self.default {
            host::count("defaulted", 1);
            event.set_header(&self.header, default);
        }
    }
}

/// Does what `String::from_utf8_lossy` does, but reuses a buffer.
fn as_text<'a>(bytes: &'a [u8], buffer: &'a mut String) -> &'a str {
    str::from_utf8(bytes).unwrap_or_else(|_| {
        buffer.clear();
        for chunk in bytes.utf8_chunks() {
            buffer.push_str(chunk.valid());
            buffer.extend(chunk.invalid().first().map(|_| char::REPLACEMENT_CHARACTER));
        }
        buffer
    })
}
