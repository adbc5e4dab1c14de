//! Explains why a call to a guest failed, in terms that an operator can act on.

use std::fmt;

use bytesize::ByteSize;
use wasmtime::{Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;
use weir_core::metrics::{INVALID_ANSWER, LAST_WORDS};

use super::limits::{Limits, OutOfMemory};
use super::log::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    Trap,
    /// The answer breaks a rule of the contract.
    Invalid,
    Timeout,
    Memory,
    /// The answer is more than the host will hold.
    TooLarge,
}

impl FailureKind {
    /// Whether a correct guest can fail in this way merely because it was given too many events.
    pub fn is_overload(self) -> bool {
        matches!(self, Self::Timeout | Self::Memory | Self::TooLarge)
    }
}

/// Marks an error that came before any of the guest's functions ran, such as a lack of address space.
#[derive(Debug, thiserror::Error)]
#[error("while instantiating")]
pub(super) struct Instantiating;

/// A failed call to a guest. The text is safe to print.
#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: FailureKind,
    /// The cause, in one line.
    what: String,
    /// The guest's functions, innermost first.
    backtrace: Vec<String>,
}

impl Failure {
    pub(super) fn invalid(what: impl fmt::Display) -> Self {
        Self::new(FailureKind::Invalid, &format!("{INVALID_ANSWER}: {what}"))
    }

    pub(super) fn too_large() -> Self {
        Self::new(FailureKind::TooLarge, "the guest returned more for one batch than wasm.maxOutput allows")
    }

    pub(super) fn too_many_headers(limit: usize) -> Self {
        Self::new(FailureKind::TooLarge, &format!("the guest set more than {limit} different headers"))
    }

    /// `last_error` is the last error that the guest logged, which is where a panic's message goes.
    pub(super) fn of_call(error: &wasmtime::Error, limits: Limits, last_error: Option<String>) -> Self {
        let root = error.root_cause().to_string();
        // A runtime that exits has logged why, and its backtrace shows only the runtime's own functions.
        let backtrace = error.downcast_ref::<WasmBacktrace>().filter(|_| !error.is::<I32Exit>());
        let trap = error.downcast_ref::<Trap>();
        let mut failure = if trap == Some(&Trap::Interrupt) {
            let timeout = humantime::format_duration(limits.timeout);
            Self::new(FailureKind::Timeout, &format!("the guest ran out of time (wasm.timeout is {timeout})"))
        } else if error.is::<OutOfMemory>() {
            let memory = ByteSize(limits.memory as u64);
            Self::new(FailureKind::Memory, &format!("the guest ran out of memory (wasm.memory is {memory})"))
        } else if error.is::<I32Exit>() {
            Self::new(FailureKind::Trap, "the guest exited")
        } else if trap.is_some() || backtrace.is_some() {
            Self::new(FailureKind::Trap, &format!("the guest trapped: {}", root.trim_start_matches("wasm trap: ")))
        } else if error.is::<Instantiating>() {
            Self::new(FailureKind::Trap, &format!("the guest cannot be instantiated: {root}"))
        } else if root.contains("too much data is being copied") {
            // wasmtime does not export this error's type, so it is recognized by its text.
            Self::too_large()
        } else {
            Self::invalid(root)
        };
        if let Some(words) = last_error {
            failure.what += &format!("{LAST_WORDS}: {words}");
        }
        let frames = backtrace.map(WasmBacktrace::frames).unwrap_or_default();
        failure.backtrace = frames.iter().map(function_name).collect();
        failure
    }

    fn new(cause: FailureKind, what: &str) -> Self {
        Self { cause, what: printable(what), backtrace: Vec::new() }
    }

    pub fn with_backtrace(&self) -> String {
        self.backtrace.iter().fold(self.what.clone(), |text, function| text + "\n  at " + function)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.what)
    }
}

fn function_name(frame: &wasmtime::FrameInfo) -> String {
    match frame.func_name() {
        Some(name) => printable(&format!("{:#}", rustc_demangle::demangle(name))),
        None => format!("function {}", frame.func_index()),
    }
}
