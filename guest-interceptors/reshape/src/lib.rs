//! The `reshape` guest: rewrites the body in steps. Its reference is `docs/reference/guests/reshape.md`.
//!
//! An event is changed only once every step has succeeded.

mod charset;
mod json;
mod row;
mod settings;
mod step;
#[cfg(test)]
mod tests;

use std::mem;

use weir_parse::{EventError, OnError, field};
use weir_sdk::{Event, Interceptor, Outcome, SettingError};

use crate::charset::Charset;
use crate::settings::Settings;
use crate::step::Step;

struct Reshape {
    charset: Option<Charset>,
    steps: Vec<Step>,
    allows_missing: bool,
    on_error: OnError,
    /// The result of the steps so far. The next step writes its result into `next`.
    line: Vec<u8>,
    next: Vec<u8>,
}

weir_sdk::export!(Reshape);

impl Interceptor for Reshape {
    type Settings = Settings;

    fn configure(settings: Settings) -> Result<Self, SettingError> {
        Ok(Self {
            charset: settings.charset.as_deref().map(Charset::named).transpose()?,
            steps: settings.steps()?,
            allows_missing: settings.allow_missing,
            on_error: settings.on_error,
            line: Vec::new(),
            next: Vec::new(),
        })
    }

    fn is_stateless(&self) -> bool {
        true
    }

    fn intercept(&mut self, event: &mut Event) -> Outcome {
        if let Err(error) = self.reshape(event) {
            return self.on_error.handle(error);
        }
        event.set_body(&self.line);
        Outcome::Keep
    }
}

impl Reshape {
    fn reshape(&mut self, event: &Event) -> Result<(), EventError> {
        let body = match &self.charset {
            Some(charset) => charset.convert(event.body(), &mut self.next)?,
            None => event.body(),
        };
        self.line.clear();
        self.line.extend_from_slice(field::line(body));
        for step in &mut self.steps {
            self.next.clear();
            if let Some(missing) = step.apply(event, &self.line, &mut self.next)?
                && !self.allows_missing
            {
                return Err(missing);
            }
            mem::swap(&mut self.line, &mut self.next);
        }
        Ok(())
    }
}
