//! The command line: basic commands, `weir init`, messages about a configuration, shell completions, and `flume-ng`'s
//! flags.

mod basics;
mod configuration;
mod init;
mod shells;
mod start_scripts;
