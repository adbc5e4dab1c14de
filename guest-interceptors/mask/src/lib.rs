//! The `mask` guest: removes, redacts or hashes fields. Its reference is `docs/reference/guests/mask.md`.
//!
//! An event is passed on only after the whole event has been read and rewritten. No setting makes the guest pass on an
//! event that it could not read.

mod method;
mod target;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use weir_parse::RejectOrDrop;
use weir_parse::field::FieldSettings;
use weir_sdk::{Event, Interceptor, Outcome, SettingError, host};

use crate::method::{Method, MethodName};
use crate::target::Target;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    #[serde(rename = "*")]
    location: FieldSettings,
    method: MethodName,
    replacement: Option<String>,
    hash_length: Option<usize>,
    allow_missing: Option<bool>,
    on_error: Option<RejectOrDrop>,
}

struct Mask {
    target: Target,
    method: Method,
    allows_missing: bool,
    on_error: RejectOrDrop,
}

weir_sdk::export!(Mask);

impl Interceptor for Mask {
    type Settings = Settings;

    fn configure(settings: Settings) -> Result<Self, SettingError> {
        Ok(Self {
            target: Target::new(&settings.location, settings.replacement.as_deref())?,
            method: Method::new(settings.method, settings.replacement, settings.hash_length)?,
            allows_missing: settings.allow_missing.unwrap_or(settings.location.regex.is_some()),
            on_error: settings.on_error.unwrap_or(RejectOrDrop::Reject),
        })
    }

    fn is_stateless(&self) -> bool {
        true
    }

    fn intercept(&mut self, event: &mut Event) -> Outcome {
        match self.target.hide(event, &mut self.method) {
            Ok(None) => Outcome::Keep,
            Ok(Some(_)) if self.allows_missing => {
                host::count("passed_incomplete", 1);
                Outcome::Keep
            }
            Ok(Some(error)) | Err(error) => self.on_error.handle(error),
        }
    }
}
