//! Runs interceptors: the WebAssembly sandbox, and the chains of guests that can be changed while events flow.
//!
//! Only this crate uses wasmtime, so a change to a connector or to a flow compiles none of its generic code again.

pub mod chain;
pub mod sandbox;
