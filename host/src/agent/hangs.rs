//! Logs calls that hang. Such a call neither returns nor fails, so it raises no fault of its own.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use weir_core::fault::Fault;
use weir_core::metrics::ProblemKind;

use super::Agent;

const LOOK_EVERY: Duration = Duration::from_secs(5);

/// How long a call must hang before it is logged. A call with a deadline has usually failed by then, with a better
/// message.
const LOG_AFTER_SECONDS: u64 = 60;

pub struct Hangs {
    looked: Instant,
    /// The logged hangs, by the name of the component that waits, or else of its flow.
    faults: BTreeMap<String, Fault>,
}

impl Hangs {
    pub fn from_now() -> Self {
        Self { looked: Instant::now(), faults: BTreeMap::new() }
    }

    pub fn look_at(&mut self, agent: &Agent) {
        if self.looked.elapsed() < LOOK_EVERY {
            return;
        }
        self.looked = Instant::now();
        let problems = agent.metrics().problems.into_iter();
        let hangs = problems.filter(|it| it.kind == ProblemKind::Hang && it.seconds >= LOG_AFTER_SECONDS);
        let causes: BTreeMap<_, _> = hangs.map(|it| (it.part.or(it.flow).unwrap_or_default(), it.cause)).collect();
        self.faults.extract_if(.., |place, _| !causes.contains_key(place)).for_each(|(_, fault)| fault.clear());
        for (place, cause) in causes {
            self.faults.entry(place).or_insert_with_key(|place| Fault::new(place.as_str())).raise(cause);
        }
    }
}
