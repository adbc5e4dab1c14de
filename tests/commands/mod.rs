//! The command line: basic commands, messages about a configuration, shell completions, and `flume-ng`'s flags.

mod basics;
mod configuration;
mod shells;
mod start_scripts;
