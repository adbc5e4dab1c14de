//! Does the agent's part in tests: packs events into a batch, and applies the guest's changes to the events.
//!
//! Changes that break the contract cause a panic here, where the agent would refuse them.

use super::{Fate, TestEvent};
use crate::batch::{Batch, Changes, Column, Packed};

pub(super) fn pack(events: &[TestEvent]) -> Batch {
    let mut batch = Batch::default();
    for (index, event) in events.iter().enumerate() {
        batch.bodies.push(&event.body);
        for (name, value) in &event.headers {
            let at = batch.headers.iter().position(|column| column.name == *name).unwrap_or_else(|| {
                let codes = vec![0; events.len()];
                batch.headers.push(Column { name: name.clone(), values: Packed::default(), codes });
                batch.headers.len() - 1
            });
            let column = &mut batch.headers[at];
            column.values.push(value.as_bytes());
            column.codes[index] = column.values.len() as u32;
        }
    }
    batch
}

pub(super) fn apply(inputs: &[TestEvent], changes: Changes) -> Vec<Fate> {
    let mut fates = vec![Fate::Dropped; inputs.len()];
    for rejection in changes.rejections {
        fates[rejection.index as usize] = Fate::Rejected(rejection.reason);
    }
    let not_rejected = || (0..inputs.len() as u32).filter(|&index| fates[index as usize] == Fate::Dropped).collect();
    let origins: Vec<u32> = changes.origins.unwrap_or_else(not_rejected);
    assert!(origins.is_sorted(), "origins decrease");
    assert!(changes.bodies.iter().all(|bodies| bodies.len() == origins.len()), "not one body for each output");
    assert!(changes.headers.iter().all(|column| column.codes.len() == origins.len()), "not one code for each output");

    for (output, &origin) in origins.iter().enumerate() {
        let mut event = inputs[origin as usize].clone();
        if let Some(bodies) = &changes.bodies {
            event.body = bodies.get(output).to_vec();
        }
        for column in &changes.headers {
            match column.value(output) {
                Some(value) => event.headers.insert(column.name.clone(), value.to_owned()),
                None => event.headers.remove(&column.name),
            };
        }
        match &mut fates[origin as usize] {
            Fate::Kept(events) => events.push(event),
            fate @ Fate::Dropped => *fate = Fate::Kept(vec![event]),
            Fate::Rejected(_) => panic!("input {origin} is both rejected and an origin"),
        }
    }
    fates
}
