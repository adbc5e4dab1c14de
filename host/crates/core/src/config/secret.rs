//! A configuration value that no message may show.

use super::{Invalid, Value};

/// A password or the like. The type has neither `Debug` nor `Display`, so that it cannot be logged by accident.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl Value for Secret {
    const KIND: &'static str = "secret";

    fn parse(text: &str) -> Result<Self, Invalid> {
        // The C libraries cannot take a NUL, and their wrappers' errors would quote the whole value.
        if text.contains('\0') {
            return Err(Invalid::new("the value holds a NUL character", "remove it"));
        }
        Ok(Self(text.to_owned()))
    }
}
