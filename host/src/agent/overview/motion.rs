//! What a flow's rates say of it, apart from any problem.

use super::Health;

/// The first that any flow has is the agent's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Motion {
    /// Events go to the dead letters, and none is written.
    Rejecting,
    /// A slow call is no problem yet, but the flow is not idle.
    HeldUp,
    Flowing,
    Idle,
    Unmeasured,
}

impl Motion {
    pub fn health(self) -> Health {
        match self {
            Self::Rejecting | Self::HeldUp => Health::Troubled,
            Self::Flowing => Health::Flowing,
            Self::Idle => Health::Idle,
            Self::Unmeasured => Health::Unmeasured,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Rejecting => "rejecting",
            Self::HeldUp => "held up",
            Self::Flowing => "flowing",
            Self::Idle => "idle",
            Self::Unmeasured => "running",
        }
    }

    pub fn headline(self) -> &'static str {
        match self {
            Self::Rejecting => "Events are rejected, and none is written",
            Self::HeldUp => "Events are held up",
            Self::Flowing => "Data is flowing",
            Self::Idle => "No events are arriving",
            Self::Unmeasured => "The agent is running",
        }
    }
}
