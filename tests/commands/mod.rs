//! The command line, and what it says about a configuration.

mod basics;
mod configuration;
mod shells;
mod start_scripts;
