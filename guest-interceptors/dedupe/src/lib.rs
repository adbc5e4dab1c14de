//! The `dedupe` guest: drops an event that repeats a recent event. Its reference is `docs/reference/guests/dedupe.md`.
//!
//! After a failure the agent offers events again, and a guest that remembered those events would drop them as repeats.
//! No event is lost only because the agent discards the instance, and its window, before it offers events again. The
//! window must therefore never be saved, or handed to another instance.

#[cfg(test)]
mod tests;
mod window;

use std::hash::Hasher;
use std::ops::ControlFlow;

use serde::Deserialize;
use siphasher::sip128::{Hasher128, SipHasher13};
use weir_parse::field::{Field, FieldSettings};
use weir_parse::{EventError, OnError};
use weir_sdk::{Event, Interceptor, Outcome, SettingError, host};

use crate::window::{Fingerprint, Window};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    #[serde(rename = "*")]
    location: FieldSettings,
    window: Option<usize>,
    #[serde(default)]
    on_error: OnError,
}

struct Dedupe {
    field: Field,
    /// Whether an empty value can be a repeat. Blank lines are repeats of each other, but events with empty ids are
    /// not.
    may_be_empty: bool,
    /// The hasher's key is random, so that no sender can craft an event whose fingerprint collides with another
    /// event's.
    hasher: SipHasher13,
    window: Window,
    on_error: OnError,
}

weir_sdk::export!(Dedupe);

impl Interceptor for Dedupe {
    type Settings = Settings;

    fn configure(settings: Settings) -> Result<Self, SettingError> {
        Ok(Self {
            field: Field::new(&settings.location)?,
            may_be_empty: settings.location.key().is_none(),
            hasher: SipHasher13::new_with_keys(host::random(), host::random()),
            window: Window::new(settings.window.unwrap_or(100_000))?,
            on_error: settings.on_error,
        })
    }

    fn intercept(&mut self, event: &mut Event) -> Outcome {
        match self.fingerprint(event).map(|fingerprint| self.window.admit(fingerprint)) {
            Ok(true) => Outcome::Keep,
            Ok(false) => {
                host::count("repeats", 1);
                Outcome::Drop
            }
            Err(error) => self.on_error.handle(error),
        }
    }
}

impl Dedupe {
    fn fingerprint(&mut self, event: &Event) -> Result<Fingerprint, EventError> {
        let (mut hasher, mut parts) = (self.hasher, 0);
        self.field.find(event, |text| {
            // Hashing the length keeps the values "ab", "c" distinct from "a", "bc".
            hasher.write_u64(text.len() as u64);
            hasher.write(text);
            parts += usize::from(self.may_be_empty || !text.is_empty());
            ControlFlow::<()>::Continue(())
        })?;
        if parts < self.field.parts() {
            return Err(self.field.missing());
        }
        Ok(hasher.finish128().as_u64())
    }
}
