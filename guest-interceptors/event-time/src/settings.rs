//! The keys of `event-time`. With no key set, the guest reads `app_active.time` and sets `eventDate`, as the reference
//! job needs.

use serde::Deserialize;
use weir_parse::field::{Field, FieldSettings};
use weir_parse::time::{Pattern, Writer};
use weir_sdk::{SettingError, Zone};

use crate::TIMESTAMP;

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    #[serde(rename = "*")]
    pub location: FieldSettings,
    pub format: String,
    pub time_zone: Option<String>,
    pub header: String,
    header_format: String,
    pub max_past: String,
    pub max_future: String,
    pub on_error: OnError,
    pub fallback: String,
    pub drop_empty: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    Fallback,
    Drop,
    Reject,
    Now,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            location: FieldSettings::default(),
            format: "auto".into(),
            time_zone: None,
            header: "eventDate".into(),
            header_format: "yyyy-MM-dd".into(),
            max_past: "off".into(),
            max_future: "1d".into(),
            on_error: OnError::Fallback,
            fallback: "unknown".into(),
            drop_empty: false,
        }
    }
}

impl Settings {
    pub fn field(&self) -> Result<Field, SettingError> {
        let mut location = self.location.clone();
        if location.key().is_none() {
            location.field = Some("app_active.time".into());
        }
        Field::lenient(&location)
    }

    pub fn zone(&self) -> Result<Zone, SettingError> {
        let Some(name) = &self.time_zone else { return Ok(Zone::agent()) };
        Zone::named(name.trim()).ok_or_else(|| {
            SettingError::new("timeZone", format_args!("\"{name}\" is not a time zone"))
                .help("write a name such as Asia/Shanghai, or an offset such as GMT+8")
        })
    }

    pub fn writer(&self) -> Result<Writer, SettingError> {
        Pattern::for_writing(&self.header_format).map(Writer::new).map_err(|error| error.at("headerFormat"))
    }

    pub fn check_header(&self) -> Result<(), SettingError> {
        let problem = match self.header.as_str() {
            "" => "it is empty",
            TIMESTAMP => "timestamp is always set, to epoch milliseconds",
            _ => return Ok(()),
        };
        Err(SettingError::new("header", problem).help("name the header for the formatted time, or remove this key"))
    }
}
