//! Reads the two Java syntaxes that appear in Flume configurations: regular expressions and date patterns.
//!
//! The agent and the guests both use this crate, so they agree on the syntax of every such setting. The crate only
//! reads patterns. Each caller brings its own engine to match text, or to read and write times.

#![warn(missing_docs)]

pub mod date_pattern;
pub mod regex;
