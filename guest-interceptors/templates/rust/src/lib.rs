//! Tidies a log: drops repeats, splits lines at `|`, and notes each line's length.

use weir_sdk::{Event, Interceptor, Outcome, SettingError, host};

/// The guest's settings, with a field for each key. Any other key in the configuration is an error.
#[derive(serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    header: String,
    max_length: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { header: "length".into(), max_length: 1 << 20 }
    }
}

struct Guest {
    settings: Settings,
    previous: Option<Vec<u8>>,
}

impl Interceptor for Guest {
    type Settings = Settings;

    fn configure(settings: Settings) -> Result<Self, SettingError> {
        if settings.max_length < 1 {
            return Err(SettingError::new("maxLength", "no event would pass").help("write 1 or more"));
        }
        Ok(Self { settings, previous: None })
    }

    /// Decides whether to keep, change, drop or reject one event.
    fn intercept(&mut self, event: &mut Event) -> Outcome {
        let body = event.body();
        if body.len() > self.settings.max_length {
            return Outcome::reject("longer than maxLength");
        }
        if self.previous.as_deref() == Some(body) {
            host::count("repeats", 1);
            return Outcome::Drop;
        }
        body.clone_into(self.previous.get_or_insert_default());
        if body.starts_with(b"#") {
            return Outcome::Keep;
        }
        if body.contains(&b'|') {
            for part in body.split(|&byte| byte == b'|') {
                event.set_body(part);
                event.emit();
            }
            return Outcome::Drop;
        }
        event.set_header(&self.settings.header, &body.len().to_string());
        Outcome::Keep
    }

    /// Return true if no outcome depends on earlier events. The agent then runs an instance on each core.
    fn is_stateless(&self) -> bool {
        false
    }
}

weir_sdk::export!(Guest);

#[cfg(test)]
mod tests {
    use weir_sdk::testing::{Fate, TestHost};

    use super::*;

    #[test]
    fn a_repeat_is_dropped() -> Result<(), SettingError> {
        let mut guest = TestHost::new().configure::<Guest>(&[("header", "size")])?;
        assert_eq!(guest.intercept_one("hello").header("size"), Some("5"));
        assert_eq!(guest.intercept_one("hello"), Fate::Dropped);
        Ok(())
    }
}
