//! The built-in guests, the examples, the SDK, `weir guest`, and the replacements suggested for Java interceptors.

mod commands;
mod event_time;
mod examples;
mod flume_interceptors;
mod porting;
mod sdk;
mod standard;
