//! Decides whether a new module or configuration goes live: on a command, a changed file, a reload or a restart.
//!
//! All slow work runs on the caller's thread, never on the flow's. The caller makes one change at a time. Only a
//! revert, which comes from the flow, can happen meanwhile.

mod candidates;
mod conclusion;
mod metrics;
mod outcome;
mod protection;
mod reload;
mod restart;
mod shadow;
mod status;
mod swapper;
mod watch;

pub use candidates::Candidates;
pub use metrics::{metrics, problems};
pub use outcome::SwapOutcome;
pub use protection::{
    add_protection, is_protected_by, keys_to_retry, protect, stop_waiting_for_protection, wait_for_successor,
};
pub use reload::Successor;
pub use restart::resume;
pub use shadow::ShadowRun;
pub use status::{GuestStatus, status};
pub use swapper::Swapper;
pub use watch::{ChangedModule, ModuleLocation};
