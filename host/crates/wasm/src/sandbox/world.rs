//! The WIT contract, and the two worlds that a guest may be built for.

/// The text of `wit/interceptor.wit`.
pub const CONTRACT: &str = include_str!("../../../../../wit/interceptor.wit");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum World {
    Plain,
    Packed,
}

impl World {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Plain => "interceptor",
            Self::Packed => "batch-interceptor",
        }
    }
}

/// The interface that each world exports. A component that exports both runs as the packed world, which is faster.
pub(super) const WORLDS: [(World, &str); 2] =
    [(World::Packed, "weir:interceptor/batches@1.0.0"), (World::Plain, "weir:interceptor/events@1.0.0")];
