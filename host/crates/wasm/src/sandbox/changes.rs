//! Checks a guest's answer against every rule of the contract, before any part of the answer is used.
//!
//! The size of the result is computed first, because a few bytes of answer can ask for gigabytes of copies.

use weir_core::event::{Batch, Column, DeadLetter, Origin, Packed};

use super::log::shortened;
use super::{Failure, wire};

/// How many headers a guest may add to a batch. Columns are dense, so each header costs memory for every event.
const MAX_NEW_HEADERS: usize = 256;

/// A checked answer. It may be applied only to the batch that it was checked against.
#[derive(Debug)]
pub struct Changes {
    /// For each output, the index of its input. `None` means every input, once each.
    origins: Option<Vec<u32>>,
    bodies: Option<Packed>,
    headers: Vec<Column>,
    rejections: Vec<(u32, String)>,
    /// How many inputs the guest discarded.
    pub dropped: u64,
    /// How many outputs are not the first of their input.
    pub split: u64,
    /// About how many bytes the outputs and dead letters take.
    pub estimated_size: usize,
}

/// About how many bytes a batch takes.
pub fn estimated_size(batch: &Batch) -> usize {
    let dictionaries: usize = batch.headers().iter().map(dictionary_size).sum();
    batch.bodies().bytes().len() + dictionaries + batch.len() * event_overhead(batch.headers().len())
}

fn dictionary_size(column: &Column) -> usize {
    column.name().len() + column.values().bytes().len() + size_of_val(column.values().ends())
}

fn event_overhead(columns: usize) -> usize {
    size_of::<Origin>() + size_of::<u32>() * (1 + columns)
}

pub(super) fn check_size(bytes: usize, max_bytes: usize) -> Result<(), Failure> {
    if bytes <= max_bytes { Ok(()) } else { Err(Failure::too_large()) }
}

pub(super) fn check_header_count(count: usize, input: &Batch) -> Result<(), Failure> {
    let is_within = count <= input.headers().len() + MAX_NEW_HEADERS;
    if is_within { Ok(()) } else { Err(Failure::too_many_headers(MAX_NEW_HEADERS)) }
}

impl Changes {
    pub(super) fn check(answer: wire::Changes, input: &Batch, max_bytes: usize) -> Result<Self, Failure> {
        let inputs = input.len();
        let rejections = check_rejections(answer.rejections, inputs)?;
        let origins = check_origins(answer.origins, &rejections, inputs)?;
        let outputs = origins.as_ref().map_or(inputs, Vec::len);
        let bodies = answer.bodies.map(|bodies| check_bodies(bodies, outputs)).transpose()?;
        check_header_count(answer.headers.len(), input)?;
        let headers = check_headers(answer.headers, outputs)?;
        let passed_on = origins.as_ref().map_or(inputs, |origins| origins.chunk_by(u32::eq).count());
        let dropped = (inputs - passed_on - rejections.len()) as u64;
        let split = (outputs - passed_on) as u64;
        let mut changes = Self { origins, bodies, headers, rejections, dropped, split, estimated_size: 0 };
        changes.estimated_size = changes.estimate_size(input, outputs);
        check_size(changes.estimated_size, max_bytes)?;
        Ok(changes)
    }

    /// How many inputs go to the dead letters.
    pub fn rejected(&self) -> usize {
        self.rejections.len()
    }

    /// The inputs that the guest discarded.
    pub fn discards(&self, input: &Batch) -> Batch {
        let is_rejected = |event: &u32| self.rejections.binary_search_by_key(event, |(index, _)| *index).is_ok();
        let is_kept = |event: &u32| self.origins.as_ref().is_none_or(|kept| kept.binary_search(event).is_ok());
        input.select(&Vec::from_iter((0..input.len() as u32).filter(|event| !is_kept(event) && !is_rejected(event))))
    }

    fn estimate_size(&self, input: &Batch, outputs: usize) -> usize {
        let body = |event: u32| input.bodies().get(event as usize).len();
        let bodies = match (&self.bodies, &self.origins) {
            (Some(bodies), _) => bodies.bytes().len(),
            (None, Some(origins)) => origins.iter().map(|&origin| body(origin)).sum(),
            (None, None) => input.bodies().bytes().len(),
        };
        let columns = || input.headers().iter().chain(&self.headers);
        // A dead letter has its own copy of each header.
        let letters = self.rejections.iter().map(|(event, reason)| {
            let header = |column: &Column| Some(column.get(*event as usize)?.len() + column.name().len());
            body(*event) + reason.len() + input.headers().iter().filter_map(header).sum::<usize>()
        });
        let dictionaries: usize = columns().map(dictionary_size).sum();
        bodies + dictionaries + outputs * event_overhead(columns().count()) + letters.sum::<usize>()
    }

    /// Returns the outputs. The bodies are not copied if the guest kept every event and changed no body.
    pub fn apply(self, mut batch: Batch, interceptor: &str, dead_letters: &mut Vec<DeadLetter>) -> Batch {
        let refuse = |(event, reason)| batch.refuse(event as usize, interceptor, reason);
        dead_letters.extend(self.rejections.into_iter().map(refuse));
        match (self.origins, self.bodies) {
            (None, None) => {}
            (None, Some(bodies)) => batch.set_bodies(bodies),
            (Some(origins), None) => batch = batch.select(&origins),
            (Some(origins), Some(bodies)) => batch = batch.select_with_bodies(&origins, bodies),
        }
        for column in self.headers {
            batch.set_header(column);
        }
        batch
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure::invalid(otherwise)) }
}

fn check_rejections(rejections: Vec<wire::Rejection>, inputs: usize) -> Result<Vec<(u32, String)>, Failure> {
    require(rejections.is_sorted_by(|one, next| one.index < next.index), "the rejections are not in ascending order")?;
    require(rejections.last().is_none_or(|last| (last.index as usize) < inputs), "a rejection names no input")?;
    Ok(rejections.iter().map(|rejection| (rejection.index, shortened(&rejection.reason))).collect())
}

fn check_origins(
    origins: Option<Vec<u32>>,
    rejections: &[(u32, String)],
    inputs: usize,
) -> Result<Option<Vec<u32>>, Failure> {
    let is_rejected = |input: &u32| rejections.binary_search_by_key(input, |(index, _)| *index).is_ok();
    let every_input = 0..inputs as u32;
    let Some(origins) = origins else {
        return Ok((!rejections.is_empty()).then(|| every_input.filter(|input| !is_rejected(input)).collect()));
    };
    require(origins.is_sorted(), "the origins decrease")?;
    require(origins.last().is_none_or(|last| every_input.contains(last)), "an origin names no input")?;
    require(!origins.iter().any(is_rejected), "an input is both rejected and passed on")?;
    Ok(Some(origins).filter(|origins| !origins.iter().copied().eq(every_input)))
}

fn check_bodies(bodies: wire::Packed, outputs: usize) -> Result<Packed, Failure> {
    if bodies.ends.len() != outputs {
        return Err(Failure::invalid(format!("{} bodies for {outputs} outputs", bodies.ends.len())));
    }
    unpack(bodies).ok_or_else(|| Failure::invalid("the ends of the bodies do not fit their bytes"))
}

fn check_headers(columns: Vec<wire::Column>, outputs: usize) -> Result<Vec<Column>, Failure> {
    let mut checked: Vec<Column> = Vec::with_capacity(columns.len());
    for wire::Column { name, values, codes } in columns {
        let broken = |what: &str| Failure::invalid(format!("the header {} {what}", shortened(&name)));
        if checked.iter().any(|other| other.name() == name) {
            return Err(broken("has two columns"));
        }
        if codes.len() != outputs {
            return Err(broken(&format!("has {} codes for {outputs} outputs", codes.len())));
        }
        let values = unpack(values).ok_or_else(|| broken("has ends that do not fit its bytes"))?;
        let column = Column::from_parts(name.clone(), values, codes);
        checked.push(column.ok_or_else(|| broken("has a value that is not UTF-8, or a code that names no value"))?);
    }
    Ok(checked)
}

fn unpack(wire::Packed { bytes, ends }: wire::Packed) -> Option<Packed> {
    let is_filled = ends.last().map_or(0, |&end| end as usize) == bytes.len();
    Packed::from_parts(bytes, ends).filter(|_| is_filled)
}
