//! Turns signals into flags that the agent polls.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// Returns a flag that the first SIGTERM or SIGINT sets. A second signal ends the process at once, as a crash would.
pub fn stop_on_signals() -> Result<Arc<AtomicBool>> {
    let stop = Arc::<AtomicBool>::default();
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register_conditional_shutdown(signal, 1, stop.clone())?;
        signal_hook::flag::register(signal, stop.clone())?;
    }
    Ok(stop)
}

/// Returns a flag that each SIGHUP sets.
pub fn note_hangups() -> Result<Arc<AtomicBool>> {
    let hangup = Arc::<AtomicBool>::default();
    signal_hook::flag::register(SIGHUP, hangup.clone())?;
    Ok(hangup)
}
