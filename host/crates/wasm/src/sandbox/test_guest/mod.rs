//! Guests and a sandbox for tests.

mod assembly;

use weir_core::config::Zone;

use super::{Facts, Sandbox};
pub use assembly::{TestGuest, numbers, on};

pub fn facts() -> Facts {
    Facts { agent: "a1".into(), zone: Zone::named("Asia/Shanghai").unwrap() }
}

pub fn sandbox() -> Sandbox {
    Sandbox::new(facts(), None).unwrap()
}
