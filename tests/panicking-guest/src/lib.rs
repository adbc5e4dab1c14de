//! Cuts `skip` bytes off each body, and panics on one that is shorter. `tests/guests/sdk.rs` runs it.

use weir_sdk::{Event, Interceptor, Outcome, SettingError};

#[derive(serde::Deserialize)]
struct Skip {
    skip: usize,
}

weir_sdk::export!(Skip);

impl Interceptor for Skip {
    type Settings = Self;

    fn configure(settings: Self) -> Result<Self, SettingError> {
        assert!(settings.skip > 0, "there is nothing to skip");
        Ok(settings)
    }

    fn intercept(&mut self, event: &mut Event) -> Outcome {
        let len = event.body().len();
        assert!(len >= self.skip, "only {len} bytes");
        event.set_body(&event.body()[self.skip..]);
        Outcome::Keep
    }
}
