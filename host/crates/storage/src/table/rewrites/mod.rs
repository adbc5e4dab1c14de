//! What a table records of the rewrites that replace its files, for those who rewrite it and for those who read it.

pub mod area;
pub mod plan;
