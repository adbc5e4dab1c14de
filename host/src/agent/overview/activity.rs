//! Classifies a flow's activity by its rates alone, regardless of any problem.

use super::Health;

/// Ordered by importance. The agent's activity is the first of these that any flow has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// Events go to the dead letters, and none is written.
    Rejecting,
    /// Events are queued and none is moving. A slow call is not a problem yet, but the flow is not idle either.
    HeldUp,
    Flowing,
    Idle,
    Unmeasured,
}

impl Activity {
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
