//! How long a flow waits before it tries again, and when a drain gives up.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use weir_core::fault::Fault;

use super::context::{FlowContext, Mode, TICK};

/// Waits before a retry. Fails if there will be no retry, because the flow stops or a drain gives up.
pub fn back_off(context: &FlowContext, fault: &Fault) -> Result<()> {
    if !wait(context.mode, fault, || context.is_stopping())? {
        bail!("stopped with files that are not published. The next start publishes them");
    }
    Ok(())
}

/// Waits before a retry. Returns false if the wait is cut short, and fails if a drain gives up during the wait.
pub fn wait(mode: Mode, fault: &Fault, is_cut_short: impl Fn() -> bool) -> Result<bool> {
    let lasted = fault.ongoing().map(|(_, lasted)| lasted).unwrap_or_default();
    let retry_at = Instant::now() + pause(lasted);
    while !is_cut_short() {
        check_deadline(mode, fault)?;
        if Instant::now() >= retry_at {
            return Ok(true);
        }
        thread::sleep(TICK);
    }
    Ok(false)
}

/// Fails if the flow is draining and the fault has lasted for `--give-up-after`.
pub fn check_deadline(mode: Mode, fault: &Fault) -> Result<()> {
    match (mode, fault.ongoing()) {
        (Mode::Drain { give_up_after }, Some((_, lasted))) if lasted >= give_up_after => bail!(
            "gave up after {} (--give-up-after). The next run goes on from the last checkpoint",
            humantime::format_duration(give_up_after)
        ),
        _ => Ok(()),
    }
}

/// The pause before the next retry, which grows with the time that the fault has lasted.
pub fn pause(lasted: Duration) -> Duration {
    (lasted / 2).clamp(Duration::from_millis(200), Duration::from_secs(10))
}
