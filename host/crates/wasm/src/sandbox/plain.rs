//! Translates between the plain world, which passes a record for each event, and the packed world, which passes
//! columns. The rest of the host deals only with the packed form.

use foldhash::HashMap;
use weir_core::event::Batch;

use super::Failure;
use super::changes::{check_header_count, check_size};
use super::wire::{Changes, Column, EventIn, Header, HeaderIn, Outcome, Packed, Rejection};

pub fn events(batch: &Batch) -> Vec<EventIn<'_>> {
    let headers = |event| {
        let present = batch.headers().iter().filter_map(move |column| {
            Some(HeaderIn { name: column.name(), value: str::from_utf8(column.get(event)?).ok()? })
        });
        present.collect()
    };
    batch.bodies().iter().enumerate().map(|(event, body)| EventIn { headers: headers(event), body }).collect()
}

/// An event that the guest passes on.
struct Output<'a> {
    origin: u32,
    /// Set if the event replaces its origin, and so inherits no headers.
    new_body: Option<&'a [u8]>,
    headers: &'a [Header],
}

/// Converts a plain guest's outcomes to the packed form. `max_bytes` bounds the header columns, which are dense and so
/// can be far larger than the outcomes.
pub fn changes(batch: &Batch, outcomes: &[Outcome], max_bytes: usize) -> Result<Changes, Failure> {
    if outcomes.len() != batch.len() {
        return Err(Failure::invalid(format!("{} outcomes for {} events", outcomes.len(), batch.len())));
    }
    let (mut outputs, mut rejections) = (Vec::with_capacity(batch.len()), Vec::new());
    for (origin, outcome) in (0..).zip(outcomes) {
        match outcome {
            Outcome::Keep => outputs.push(Output { origin, new_body: None, headers: &[] }),
            Outcome::SetHeaders(headers) => outputs.push(Output { origin, new_body: None, headers }),
            Outcome::Replace(events) => outputs.extend(events.iter().map(|event| Output {
                origin,
                new_body: Some(&event.body),
                headers: &event.headers,
            })),
            Outcome::Discard => {}
            Outcome::Reject(reason) => rejections.push(Rejection { index: origin, reason: reason.clone() }),
        }
    }
    let replaces = outputs.iter().any(|output| output.new_body.is_some());
    let bodies = replaces.then(|| {
        let mut bodies = Packed::default();
        for output in &outputs {
            push(&mut bodies, output.new_body.unwrap_or_else(|| batch.bodies().get(output.origin as usize)));
        }
        bodies
    });

    let mut names: Vec<&str> = outputs.iter().flat_map(|output| output.headers).map(|header| &*header.name).collect();
    names.extend(batch.headers().iter().filter(|_| replaces).map(|column| column.name()));
    names.sort_unstable();
    names.dedup();
    check_header_count(names.len(), batch)?;
    check_size(names.len() * outputs.len() * size_of::<u32>(), max_bytes)?;
    let headers = columns(batch, &outputs, &names)?;
    Ok(Changes { origins: Some(outputs.iter().map(|output| output.origin).collect()), bodies, headers, rejections })
}

/// Builds the header columns. `names` must be sorted, and must include every header that an output sets.
fn columns(batch: &Batch, outputs: &[Output], names: &[&str]) -> Result<Vec<Column>, Failure> {
    let mut columns: Vec<_> = names.iter().map(|name| inherited(batch, outputs, name)).collect();
    let mut codes = HashMap::default();
    let mut last_set_on = vec![None; names.len()];
    for (index, output) in outputs.iter().enumerate() {
        for Header { name, value } in output.headers {
            let which = names.partition_point(|other| *other < name.as_str());
            if last_set_on[which].replace(index) == Some(index) {
                return Err(Failure::invalid(format!("an event has the header {name} twice")));
            }
            let column = &mut columns[which];
            column.codes[index] = *codes.entry((which, value)).or_insert_with(|| {
                push(&mut column.values, value.as_bytes());
                column.values.ends.len() as u32
            });
        }
    }
    Ok(columns)
}

/// The column for the header `name`, with the values that the outputs inherit from their inputs.
fn inherited(batch: &Batch, outputs: &[Output], name: &str) -> Column {
    let Some(old) = batch.header(name) else {
        return Column { name: name.to_owned(), values: Packed::default(), codes: vec![0; outputs.len()] };
    };
    let code = |output: &Output| if output.new_body.is_some() { 0 } else { old.codes()[output.origin as usize] };
    let values = Packed { bytes: old.values().bytes().to_vec(), ends: old.values().ends().to_vec() };
    Column { name: name.to_owned(), values, codes: outputs.iter().map(code).collect() }
}

fn push(packed: &mut Packed, value: &[u8]) {
    packed.bytes.extend_from_slice(value);
    packed.ends.push(packed.bytes.len() as u32);
}
