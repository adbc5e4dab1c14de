//! Tests that need a package or an earlier release. Each has a script of its own.

mod tarball;
mod upgrade;
