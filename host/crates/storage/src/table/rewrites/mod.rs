//! What a table stores about the rewrites that replace its files. The commands that rewrite a table write these
//! records, and agents and `weir verify` read them. `docs/internals/rewrites.md` has the protocol.

pub mod area;
pub mod plan;
