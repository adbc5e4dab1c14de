//! The `parse` guest: makes a JSON object of a line of text. Its reference is `docs/reference/guests/parse.md`.
//!
//! The object is well-formed JSON in UTF-8 whatever the line holds, and making it takes time linear in the line's
//! length. Text that belongs to no field is kept in the field `unparsed`.

mod access_log;
mod csv;
mod groups;
mod object;
mod pairs;
mod settings;
#[cfg(test)]
mod tests;

use weir_parse::{EventError, OnError, field};
use weir_sdk::{Event, Interceptor, Outcome, SettingError, host};

use crate::object::Object;
use crate::settings::Settings;

/// One of the values of `format`.
trait Format {
    /// Takes what the format needs from the event's headers.
    fn begin(&mut self, _event: &mut Event) {}

    /// Whether the line only names the fields of other lines.
    fn is_header(&mut self, _line: &[u8]) -> Result<bool, EventError> {
        Ok(false)
    }

    /// Adds the line's fields to the object.
    fn read(&mut self, line: &[u8], object: &mut Object) -> Result<(), EventError>;
}

struct Parse {
    format: Box<dyn Format>,
    on_error: OnError,
    object: Object,
}

weir_sdk::export!(Parse);

impl Interceptor for Parse {
    type Settings = Settings;

    fn configure(settings: Settings) -> Result<Self, SettingError> {
        Ok(Self { format: settings.format()?, on_error: settings.on_error, object: Object::default() })
    }

    fn is_stateless(&self) -> bool {
        true
    }

    fn intercept(&mut self, event: &mut Event) -> Outcome {
        let line = field::line(event.body());
        let is_blank = line.trim_ascii().is_empty();
        self.format.begin(event);
        let is_header = match self.format.is_header(line) {
            Ok(is_header) => is_header,
            Err(error) => return self.on_error.handle(error),
        };
        if is_blank || is_header {
            host::count(if is_blank { "blank_lines" } else { "header_lines" }, 1);
            return Outcome::Drop;
        }
        self.object.clear();
        if let Err(error) = self.format.read(line, &mut self.object) {
            return self.on_error.handle(error);
        }
        event.set_body(self.object.finish());
        Outcome::Keep
    }
}
