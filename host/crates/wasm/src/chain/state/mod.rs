//! Stores journals, saved chains and modules in the agent's state folder, so that a restart runs the same guests.
//!
//! Each file is written atomically, and a module is on disk before any file names it. Losing these files loses no
//! event, because the configured modules then run.

mod folder;
mod journal;
mod module_file;
mod saved_chain;
mod stored;

pub use folder::{StateFolder, forget_saved_chains, purge_saved_swaps};
pub use journal::{Journal, Refusal, SavedGuest, Swap, SwapCause};
pub use module_file::ModuleFile;
pub use saved_chain::{RefusedChain, SavedChain, SavedInterceptor};
