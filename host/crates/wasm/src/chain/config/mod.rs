//! Reads one interceptor's keys into a [`Stage`], and finds the module that its `type` names. No guest runs here.

mod java_class;
mod keys;
mod loader;
mod origin;
mod stage;
mod stats;
mod trial_limits;
mod watch_state;

pub use java_class::SourceContext;
pub use keys::{Keys, OnFailure, Policy, Sha256, declare_keys, is_meant_to_protect};
pub use loader::Loader;
pub use origin::{ModuleOrigin, module_argument};
pub use stage::{Stage, digest_of_guest_keys};
pub use stats::InterceptorStats;
pub use trial_limits::{TRIAL_LIMITS, TrialLimits};
