//! How long a flow waits before it tries again, and when a drain gives up.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use weir_core::fault::Fault;

use super::{Flow, Mode, TICK};

impl Flow {
    /// Waits before a retry. The error says that there will be none.
    pub(super) fn back_off(&self, fault: &Fault) -> Result<()> {
        if !self.wait_to_retry(fault, || self.is_stopping())? {
            bail!("stopped with files that are not published. The next start publishes them");
        }
        Ok(())
    }

    /// False if the wait is cut short. Fails if a drain gives up during it.
    pub(super) fn wait_to_retry(&self, fault: &Fault, is_cut_short: impl Fn() -> bool) -> Result<bool> {
        let lasted = fault.ongoing().map(|(_, lasted)| lasted).unwrap_or_default();
        let retry_at = Instant::now() + retry_pause(lasted);
        while !is_cut_short() {
            self.give_up_on(fault)?;
            if Instant::now() >= retry_at {
                return Ok(true);
            }
            thread::sleep(TICK);
        }
        Ok(false)
    }

    /// Fails if this is a drain, and the fault has lasted too long.
    pub(super) fn give_up_on(&self, fault: &Fault) -> Result<()> {
        match (self.mode, fault.ongoing()) {
            (Mode::Drain { give_up_after }, Some((_, lasted))) if lasted >= give_up_after => bail!(
                "gave up after {} (--give-up-after). The next run goes on from the last checkpoint",
                humantime::format_duration(give_up_after)
            ),
            _ => Ok(()),
        }
    }
}

/// Retries spread out as a fault lasts.
pub fn retry_pause(lasted: Duration) -> Duration {
    (lasted / 2).clamp(Duration::from_millis(200), Duration::from_secs(10))
}
