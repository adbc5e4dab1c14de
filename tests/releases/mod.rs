//! Tests that need a built package or an earlier release. `scripts/test-tarball` and `scripts/test-upgrade` run them.

mod tarball;
mod upgrade;
