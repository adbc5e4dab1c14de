//! Loads modules as the guests of an interceptor, and picks the guest that an interceptor starts with.
//!
//! A [`GuestVersion`] exists only for a module that has compiled, started and accepted its settings.

mod chain_version;
mod guest_version;
mod load_error;
mod persistence;
mod select;

pub use chain_version::{ChainVersion, have_same_guests, inserted, unchanged_in, with_protection};
pub use guest_version::{Description, GuestVersion, SwapPause};
pub use load_error::LoadError;
pub use persistence::warn_if_unsaved;
pub use select::{Configured, configure_interceptor};
