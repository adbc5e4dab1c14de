//! Write a Weir interceptor in Rust. An interceptor, also called a guest, is a struct of settings and a function that
//! decides what becomes of one event. This guest rejects long events, and sets a header on the others:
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
//!
//! Build the crate as a `cdylib` for `wasm32-unknown-unknown`, and name the `.wasm` file as an interceptor's `type`.
//! `weir guest new` writes such a crate, and `weir guest build` builds it. On any other target, such as under
//! `cargo test`, the guest runs against the simulated agent in [`testing`].
//!
//! - [`Interceptor`] is the trait to implement.
//! - [`Event`] reads and edits one event, and [`Outcome`] keeps, drops or rejects the event.
//! - [`host`] has the agent's log, counters and clock, and [`Zone`] has its time zones.
//!
//! The SDK implements the world `batch-interceptor` of `wit/interceptor.wit`, in which a whole batch enters the
//! sandbox in a few copies. The SDK allocates no memory for an individual event, except for a rejection's reason.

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

/// The trait that a guest implements. Name the implementing type in [`export!`] to make it the module's entry point.
///
/// The agent calls [`configure`](Self::configure) once, and then [`intercept`](Self::intercept) for each event.
///
/// The agent may replace an instance at any time, and offer the new instance events that the old instance has already
/// seen. If the guest panics, the agent logs the panic's message and discards the instance.
pub trait Interceptor: Sized + 'static {
    /// The guest's settings: a struct that derives `Deserialize` and has a field for each key, or `()` if there are no
    /// keys. A key is what follows the interceptor's name in the configuration, as `maxLength` does in
    /// `a1.sources.r1.interceptors.i1.maxLength`.
    ///
    /// A key that matches no field is an error, whose message suggests the nearest field. A field may be:
    ///
    /// - a string, a character, a number, a `bool`, or an enum without data. A `bool` or an enum is
    ///   read in any letter case;
    /// - a `Vec` of any of those types, whose items the configuration separates with commas;
    /// - an `Option`, or marked `#[serde(default)]`, if the key may be left out;
    /// - a map, renamed to end in a dot, which collects a family of keys: a field renamed to
    ///   `rule.` gets `rule.a` and `rule.b.c` as `a` and `b.c`;
    /// - another settings struct, renamed to `*`, so that several guests can share a group of keys.
    ///   Use `*` in place of `#[serde(flatten)]`, which hides the list of keys from the SDK.
    ///
    /// The settings may also be a map in place of a struct. A map accepts every key, so a misspelt key goes unnoticed.
    type Settings: serde::de::DeserializeOwned;

    /// Checks the settings and creates the guest. An error keeps the guest from being used, and is shown to the
    /// operator. `weir check` calls this function too, so errors are found before any event is read.
    fn configure(settings: Self::Settings) -> Result<Self, SettingError>;

    /// Reads and edits one event, and returns whether to keep, drop or reject the event.
    fn intercept(&mut self, event: &mut Event) -> Outcome;

    /// Return `true` if no event's outcome depends on earlier events. The agent then runs an instance on each core and
    /// shares the batches among the instances, still keeping the events in order. Caches and counters do not count as
    /// state.
    fn is_stateless(&self) -> bool {
        false
    }

    /// Runs after the last event of each batch. Use this method for work that is too slow to do for every event.
    fn end_batch(&mut self) {}

    /// Runs when the agent shuts the instance down cleanly. Do not rely on this call: the agent may discard an instance
    /// without it.
    fn close(&mut self) {}
}

/// Makes an [`Interceptor`] the entry point of the WebAssembly module. Use this macro once in a crate.
#[macro_export]
macro_rules! export {
    ($guest:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::wasm::Exported<$guest>;
    $crate::wasm::bindings::export_world!(Exported with_types_in $crate::wasm::bindings);
        };

        // A native build exports nothing, so the compiler would otherwise report the guest's code as unused.
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn() = || {
            let _ = <$guest as $crate::Interceptor>::configure;
        };
    };
}
