//! Reads the value that sets the header, or that the rules test, from a field or a template. An empty value counts as
//! missing.

use std::ops::ControlFlow;

use weir_parse::EventError;
use weir_parse::field::{self, Field, FieldSettings};
use weir_parse::template::Template;
use weir_sdk::{Event, SettingError};

pub enum Source {
    Field(Field),
    /// A template, the error for an event that leaves the template empty, and a buffer.
    Template(Template, EventError, Vec<u8>),
}

impl Source {
    pub fn new(template: Option<&str>, location: &FieldSettings) -> Result<Self, SettingError> {
        let Some(text) = template else { return Field::new(location).map(Self::Field) };
        if let Some(key) = (FieldSettings { regex: None, ..location.clone() }).key() {
            return Err(SettingError::new(key, "template is set too")
                .help("remove this key, and refer to the value in the template, as in %{field:a.b}"));
        }
        let template = Template::new("template", text, location)?;
        Template::check_use(&[&template], location)?;
        Ok(Self::Template(template, EventError::missing(format_args!("template = {text}")), Vec::new()))
    }

    /// Fills `value` from the event. If the event is readable but the value is absent or empty, returns `Ok` with the
    /// error that names the missing value.
    pub fn read(&mut self, event: &Event, value: &mut Vec<u8>) -> Result<Option<EventError>, EventError> {
        value.clear();
        match self {
            Self::Field(field) => {
                let found = field.find(event, |text| {
                    value.extend_from_slice(text);
                    if text.is_empty() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                })?;
                Ok(found.is_none().then(|| field.missing()))
            }
            Self::Template(template, empty, buffer) => {
                let missing = template.fill(event, field::line(event.body()), value, |found, out| {
                    found.text(buffer).map(|text| out.extend_from_slice(text)).is_some()
                })?;
                Ok(missing.or(value.is_empty().then_some(*empty)))
            }
        }
    }
}
