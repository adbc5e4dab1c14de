//! An agent as a process: its start and stop, its log, and systemd.

mod lifecycle;
mod logging;
mod service;
