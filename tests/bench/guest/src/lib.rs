//! A guest that hashes each body `passes` times, 0 by default, and keeps the event unchanged.

use std::hint::black_box;

use weir_sdk::{Event, Interceptor, Outcome, SettingError};

#[derive(serde::Deserialize)]
struct Burden {
    #[serde(default)]
    passes: u32,
}

weir_sdk::export!(Burden);

impl Interceptor for Burden {
    type Settings = Self;

    fn configure(settings: Self) -> Result<Self, SettingError> {
        Ok(settings)
    }

    fn intercept(&mut self, event: &mut Event) -> Outcome {
        let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
        for pass in 0..self.passes {
            black_box(event.body().iter().fold(u64::from(pass), mix));
        }
        Outcome::Keep
    }

    fn is_stateless(&self) -> bool {
        true
    }
}
