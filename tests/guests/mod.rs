//! The built-in guests, the SDK and `weir guest`, in the real sandbox.

mod commands;
mod event_time;
mod examples;
mod flume_interceptors;
mod porting;
mod sdk;
mod standard;
