//! Write a Weir interceptor in Rust: a settings struct, and a function over one event.
//!
//! The SDK speaks the packed world of the guest contract, and allocates nothing per event
//! but the reason of one that is rejected.
//! Build the crate as a `cdylib` for `wasm32-unknown-unknown`, and the agent loads the module as
//! it is. On any other target the same code runs against the host in [`testing`].
//!
//! ```
//! use weir_sdk::{Event, Interceptor, Outcome, SettingError};
//!
//! #[derive(serde::Deserialize)]
//! #[serde(rename_all = "camelCase")]
//! pub struct Settings {
//!     max_length: usize,
//! }
//!
//! pub struct Limit(Settings);
//!
//! impl Interceptor for Limit {
//!     type Settings = Settings;
//!
//!     fn configure(settings: Settings) -> Result<Self, SettingError> {
//!         Ok(Limit(settings))
//!     }
//!
//!     fn intercept(&mut self, event: &mut Event) -> Outcome {
//!         if event.body().len() > self.0.max_length {
//!             return Outcome::reject("longer than maxLength");
//!         }
//!         event.set_header("checked", "yes");
//!         Outcome::Keep
//!     }
//! }
//!
//! weir_sdk::export!(Limit);
//!
//! // In a test:
//! let host = weir_sdk::testing::TestHost::new();
//! let mut guest = host.configure::<Limit>(&[("maxLength", "5")])?;
//! assert_eq!(guest.intercept_one("short").header("checked"), Some("yes"));
//! # Ok::<(), SettingError>(())
//! ```

#![warn(missing_docs)]

mod batch;
mod cardinality;
mod dictionary;
mod event;
pub mod host;
mod instance;
mod output;
mod settings;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod wasm;
mod zone;

pub use event::{Event, Outcome};
pub use settings::SettingError;
pub use zone::Zone;

/// A guest. Name it in [`export!`] to make it the module's entry point.
///
/// The agent may replace an instance at any time and offer the same events to its successor.
/// A panic's message reaches the agent's log, and the instance is then discarded.
pub trait Interceptor: Sized + 'static {
    /// A struct that derives `Deserialize`, with a field for each key, or `()` for no keys.
    ///
    /// A key that names no field is an error that suggests the nearest one. A field may be:
    ///
    /// - a string, a character, a number, a `bool`, or an enum without data. The last two are
    ///   read in any letter case;
    /// - a `Vec` of these, written with commas between;
    /// - an `Option`, or marked `#[serde(default)]`, if the key may be left out;
    /// - a map, renamed to end in a dot, which collects a family of keys: a field renamed to
    ///   `rule.` gets `rule.a` and `rule.b.c` as `a` and `b.c`;
    /// - another such struct, renamed to `*`, so that several guests can share a group of keys.
    ///   It stands in for `#[serde(flatten)]`, which would hide the list of keys.
    ///
    /// A map in place of the struct takes every key, and so catches no misspelling.
    type Settings: serde::de::DeserializeOwned;

    /// Checks the settings and prepares the guest. It also runs under `weir check`.
    fn configure(settings: Self::Settings) -> Result<Self, SettingError>;

    /// Reads and edits one event, and says what becomes of it.
    fn intercept(&mut self, event: &mut Event) -> Outcome;

    /// Whether no outcome depends on earlier events. If so, the agent runs an instance per core.
    fn is_stateless(&self) -> bool {
        false
    }

    /// Runs after the last event of each batch: the place for work too slow to do per event.
    fn end_batch(&mut self) {}

    /// Runs when the instance is retired in good order, which may never happen.
    fn close(&mut self) {}
}

/// Makes an [`Interceptor`] the entry point of the module. Use it once in a crate.
#[macro_export]
macro_rules! export {
    ($guest:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::wasm::Exported<$guest>;
    $crate::wasm::bindings::export_world!(Exported with_types_in $crate::wasm::bindings);
        };

        // Keeps the guest's code from being reported as unused where nothing is exported.
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn() = || {
            let _ = <$guest as $crate::Interceptor>::configure;
        };
    };
}
