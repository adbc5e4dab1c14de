//! Runs an [`Interceptor`] through the contract's three calls: `configure`, `intercept` and `close`.
//!
//! The sandbox and the test host both use this module, so a guest behaves in tests as it does in the agent.

use crate::batch::{Batch, Changes};
use crate::cardinality::Cardinality;
use crate::output::Output;
use crate::{Event, Interceptor, Outcome, SettingError, host, settings};

/// A configured guest with its type erased, so that a static variable can hold the guest.
pub(crate) trait Instance {
    fn is_stateless(&self) -> bool;
    fn intercept(&mut self, batch: &Batch) -> Changes;
    fn close(&mut self);
}

pub(crate) fn configure<T: Interceptor>(pairs: &[(&str, &str)]) -> Result<Box<dyn Instance>, SettingError> {
    let guest = settings::read(pairs).and_then(T::configure);
    host::end_call();
    Ok(Box::new(Configured { guest: guest?, cardinality: Cardinality::default() }))
}

struct Configured<T> {
    guest: T,
    cardinality: Cardinality,
}

impl<T: Interceptor> Instance for Configured<T> {
    fn is_stateless(&self) -> bool {
        self.guest.is_stateless()
    }

    fn intercept(&mut self, batch: &Batch) -> Changes {
        let mut event = Event { index: 0, output: Output::new(batch, &self.cardinality) };
        for index in 0..batch.bodies.len() {
            event.index = index;
            let outputs_before = event.output.len();
            match self.guest.intercept(&mut event) {
                Outcome::Keep => event.emit(),
                Outcome::Drop => event.output.truncate(event.output.len()),
                Outcome::Reject(reason) => {
                    event.output.truncate(outputs_before);
                    event.output.reject(index, reason);
                }
            }
        }
        self.guest.end_batch();
        host::end_call();
        let changes = event.output.finish();
        self.cardinality.note(&changes.headers);
        changes
    }

    fn close(&mut self) {
        self.guest.close();
        host::end_call();
    }
}
