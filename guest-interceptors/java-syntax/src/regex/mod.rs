//! Translates a pattern of `java.util.regex` into a pattern that Rust's regex engines run with Java's meaning.
//!
//! The translation leaves nothing to an engine's dialect: every class is spelt out as ranges, and every flag is
//! applied. Groups keep their numbers. `fancy-regex` can run any translation, and `regex-automata` can run a
//! translation that needs no backtracking.

mod class;
mod error;
mod escape;
mod flags;
mod lines;
mod property;
mod scanner;
mod translate;

pub use self::error::SyntaxError;
pub use self::lines::{Anchors, Lines};
pub use self::translate::{Target, Translation, translate};
