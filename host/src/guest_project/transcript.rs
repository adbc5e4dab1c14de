//! Renders a guest's output for a sample as text to read, compare and keep under version control.
//!
//! Different outputs give different text. A guest that fails gives no transcript, so a failure can never be saved as
//! the expected output.

use anyhow::{Result, anyhow};
use weir_core::event::{Batch, DeadLetter, Event};
use weir_wasm::sandbox::{digest, printable};

use super::{Sample, Started};

/// A value with more bytes than this is shown by its start, its length and its digest.
const LONGEST_SHOWN: usize = 2000;
const START_SHOWN: usize = 60;

pub fn transcribe(started: Started, sample: &Sample, batch_size: usize) -> Result<String> {
    let mut instance = match started.instance {
        Ok(instance) => instance,
        Err(lines) => return Ok(lines.iter().fold("refused\n".to_owned(), |text, line| text + "  " + line + "\n")),
    };
    let (mut text, mut next) = (String::new(), 0);
    while next < sample.events.len() {
        let batch = sample.batch((next..sample.events.len()).take(batch_size));
        let inputs = next..next + batch.len();
        next = inputs.end;
        let changes;
        (instance, changes) = instance.intercept(&batch, started.room).map_err(|failure| {
            let (first, last) = (inputs.start + 1, inputs.end);
            let which = if first == last { format!("event {first}") } else { format!("events {first} to {last}") };
            anyhow!("{which}: {}", failure.with_backtrace())
        })?;
        let mut dead_letters = Vec::new();
        let outputs = changes.apply(batch, "", &mut dead_letters);
        text.extend(inputs.map(|input| format!("{}: {}", input + 1, fate(input as u64, &outputs, &dead_letters))));
    }
    instance.close();
    text.extend(started.guest.counters().iter().map(|(name, count)| format!("counter {name} = {count}\n")));
    Ok(text)
}

fn fate(input: u64, outputs: &Batch, dead_letters: &[DeadLetter]) -> String {
    if let Ok(found) = dead_letters.binary_search_by_key(&input, |letter| letter.offset) {
        return format!("rejected\n  reason   {}\n", quoted(dead_letters[found].reason.as_bytes()));
    }
    let first_from = |input| outputs.origins().partition_point(|origin| origin.offset < input);
    let made = first_from(input)..first_from(input + 1);
    let mut text = if made.is_empty() { "dropped\n" } else { "kept\n" }.to_owned();
    for Event { headers, body } in made.map(|index| outputs.event(index)) {
        text += &format!("  body     {}\n", quoted(&body));
        for (name, value) in headers {
            let is_plain = !name.contains(['"', ' ']) && printable(&name) == name;
            let name = if is_plain { name } else { quoted(name.as_bytes()) };
            text += &format!("  header   {name} = {}\n", quoted(value.as_bytes()));
        }
    }
    text
}

/// Quotes a value. Quotes inside the value are not escaped, since so many bodies are JSON.
fn quoted(value: &[u8]) -> String {
    if value.len() > LONGEST_SHOWN {
        return format!("{}… {} bytes, sha256 {:.16}", quoted(&value[..START_SHOWN]), value.len(), digest(value));
    }
    let mut text = String::from('"');
    for chunk in value.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\\' => text += "\\\\",
                ' '..='~' => text.push(character),
                _ => text += &printable(character.encode_utf8(&mut [0; 4])),
            }
        }
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text + "\""
}
