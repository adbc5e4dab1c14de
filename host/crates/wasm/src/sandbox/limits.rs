//! The limits on a guest's memory, time, stack and handles.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::ResourceLimiter;
use weir_core::metrics::GuestStats;

/// Guests run on the caller's stack. This limit leaves most of a 2 MiB stack to the host.
pub const STACK_BYTES: usize = 512 * 1024;

/// Handles are bounded, because they and the WASI resources behind them live in the host's memory.
pub const MAX_HANDLES: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The bytes of all the memories and tables of one instance.
    pub memory: usize,
    /// The time limit of one call.
    pub timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("the guest is out of memory")]
pub struct OutOfMemory;

/// Limits the sum of an instance's memories and tables. wasmtime's own limiter would limit each one separately.
pub struct MemoryBudget {
    used: usize,
    limit: usize,
    metrics: Arc<GuestStats>,
}

impl MemoryBudget {
    pub fn new(limit: usize, metrics: Arc<GuestStats>) -> Self {
        Self { used: 0, limit, metrics }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// Traps instead of refusing to grow, because a guest would report a refusal as another fault, or blame the event.
    fn take(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.checked_add(bytes).filter(|&used| used <= self.limit).ok_or(OutOfMemory)?;
        self.metrics.memory_bytes.add(bytes as u64);
        Ok(true)
    }
}

impl Drop for MemoryBudget {
    fn drop(&mut self) {
        self.metrics.memory_bytes.subtract(self.used as u64);
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        if desired <= self.limit && maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.take(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.take(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        256
    }

    fn tables(&self) -> usize {
        256
    }

    /// Each memory reserves 4 GiB of address space, however small the memory is.
    fn memories(&self) -> usize {
        8
    }
}
