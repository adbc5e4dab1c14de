//! The `event-time` guest: gives each event headers for the time at which it happened.
//!
//! The guest never changes a body, and no line can make the guest fail. Its reference is
//! `docs/reference/guests/event-time.md`.

mod alarm;
mod cause;
mod digits;
mod format;
mod settings;
#[cfg(test)]
mod tests;
mod window;

use std::ops::ControlFlow;

use weir_parse::field::{self, Field};
use weir_parse::time::Writer;
use weir_sdk::{Event, Interceptor, Outcome, SettingError, Zone, host};

use crate::alarm::Alarm;
use crate::cause::{Cause, Explanations};
use crate::digits::Digits;
use crate::format::Format;
use crate::settings::{OnError, Settings};
use crate::window::Window;

/// The header from which Flume's time escapes, such as `%Y`, take their time.
const TIMESTAMP: &str = "timestamp";

struct EventTime {
    field: Field,
    format: Format,
    window: Window,
    zone: Zone,
    writer: Writer,
    digits: Digits,
    explanations: Explanations,
    alarm: Alarm,
    settings: Settings,
}

weir_sdk::export!(EventTime);

impl Interceptor for EventTime {
    type Settings = Settings;

    fn configure(settings: Settings) -> Result<Self, SettingError> {
        settings.check_header()?;
        let field = settings.field()?;
        let (format, mut zone) = (Format::new(&settings.format)?, settings.zone()?);
        if settings.time_zone.is_none() {
            format.check_zone(&mut zone)?;
        }
        Ok(Self {
            format,
            window: Window::new(&settings.max_past, &settings.max_future)?,
            zone,
            writer: settings.writer()?,
            explanations: Explanations::new(&settings, &field),
            digits: Digits::default(),
            alarm: Alarm::default(),
            field,
            settings,
        })
    }

    fn is_stateless(&self) -> bool {
        true
    }

    fn intercept(&mut self, event: &mut Event) -> Outcome {
        let time = self.time_of(event);
        if self.settings.drop_empty && lacks_payload(event.body(), time) {
            host::count("dropped_empty", 1);
            return Outcome::Drop;
        }
        self.alarm.note(time.err());
        match time {
            Ok(instant) => self.stamp(event, instant),
            Err(cause) => self.fail(event, cause),
        }
    }

    fn end_batch(&mut self) {
        self.alarm.end_batch(&self.explanations);
    }

    fn close(&mut self) {
        self.alarm.close(&self.explanations);
    }
}

impl EventTime {
    /// Returns the first good time among the field's values. If no value is good, returns what was wrong with the first
    /// value.
    fn time_of(&mut self, event: &Event) -> Result<i64, Cause> {
        let now = host::now();
        let mut first_cause = None;
        let found = self.field.find(
            event,
            #[inline(always)]
            |text| {
                let instant = self.format.read(text, &mut self.zone, now);
                match instant.and_then(|instant| self.window.admit(instant, now)) {
                    Ok(instant) => ControlFlow::Break(instant),
                    Err(cause) => {
                        first_cause.get_or_insert(cause);
                        ControlFlow::Continue(())
                    }
                }
            },
        );
        found?.ok_or(first_cause.unwrap_or(Cause::Missing))
    }

    #[inline(always)]
    fn stamp(&mut self, event: &mut Event, instant: i64) -> Outcome {
        // The digits are written before the other header is set, because reading bytes straight after storing them
        // stalls the processor.
        let digits = self.digits.of(instant);
        event.set_header(&self.settings.header, self.writer.write(instant, &mut self.zone));
        event.set_header(TIMESTAMP, digits);
        Outcome::Keep
    }

    #[cold]
    fn fail(&mut self, event: &mut Event, cause: Cause) -> Outcome {
        host::count(cause.counter(), 1);
        match self.settings.on_error {
            OnError::Fallback => {
                event.set_header(&self.settings.header, &self.settings.fallback);
                Outcome::Keep
            }
            OnError::Now => self.stamp(event, host::now()),
            OnError::Drop => Outcome::Drop,
            OnError::Reject => Outcome::reject(self.explanations.of(cause)),
        }
    }
}

/// Whether the line is blank, or is only a logger's prefix that ends at the separator where JSON should follow. Other
/// text without JSON, such as a stack trace, may be useful, so it does not count as empty.
fn lacks_payload(body: &[u8], time: Result<i64, Cause>) -> bool {
    match field::line(body).trim_ascii() {
        [] => true,
        [.., b' ' | b'\t', b'-' | b':' | b'|'] => time == Err(Cause::NoJson),
        _ => false,
    }
}
