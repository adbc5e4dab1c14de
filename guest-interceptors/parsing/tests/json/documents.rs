//! Generates JSON of every shape from a seed, both well formed and damaged. The host's tests give these documents to
//! the compiled guest too.

use fastrand::Rng;

pub const PATHS: &str = r#"a, a.b, a.time, a[1], [0].a, ["a.b"].a, time.a[0].b, a_rather_long_key_name.b"#;
pub const POINTERS: [&str; 8] =
    ["/a", "/a/b", "/a/time", "/a/1", "/0/a", "/a.b/a", "/time/a/0/b", "/a_rather_long_key_name/b"];

/// The bytes that are most likely to change whether a text is well formed.
pub const SYNTAX_BYTES: &[u8] = b"{}[]\",:\\ 01-+.eEu\0\x1f\x0b";

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn blank(random: &mut Rng) -> &'static str {
    pick(random, &["", "", "", "", "", "", " ", "  ", "\t", "\r\n"])
}

fn string(random: &mut Rng) -> String {
    let plain = ["x", "x", "x2345678", "石", " ", "!", "#", "{", "}", "[", "]", ":", ",", "\x7f"];
    let escapes = [r#"\""#, r"\\", r"\/", r"\n", r"\b\f\r\t", r"\u00e9", r"\ud83d\uDE00"];
    let (len, has_escapes) = (if random.bool() { random.usize(..4) } else { random.usize(..24) }, random.bool());
    let piece = |_| if has_escapes && random.u8(..3) == 0 { pick(random, &escapes) } else { pick(random, &plain) };
    format!("\"{}\"", (0..len).map(piece).collect::<String>())
}

fn scalar(random: &mut Rng) -> String {
    let others = ["0", "-0", "7", "-12.50", "1e3", "2E-2", "0.1e+10", "15953125076401234567", "true", "false", "null"];
    match random.u8(..3) {
        0 => string(random),
        1 => pick(random, &others).to_owned(),
        _ => random.u64(1_000_000_000_000..1_600_000_000_000).to_string(),
    }
}

/// Generates an object or an array. Documents with the same `layout` have the same keys. Their values differ, and
/// occasionally a value's type does too.
pub fn document(layout: u64, random: &mut Rng, depth: u32) -> String {
    container(&mut Rng::with_seed(layout), random, depth)
}

fn container(layout: &mut Rng, random: &mut Rng, depth: u32) -> String {
    let keys = ["a", "a", "b", "time", "tide", "a.b", r"\u0061", "", "sixteen_bytes_ok", "a_rather_long_key_name"];
    let is_object = layout.u32(..4) > 0;
    let members: Vec<_> = (0..layout.usize(..6))
        .map(|_| {
            let key = format!("{}\"{}\"{}:", blank(layout), pick(layout, &keys), blank(layout));
            let value = match depth > 0 && layout.u8(..5) < 2 {
                true => container(layout, random, depth - 1),
                false if depth > 0 && random.u8(..40) == 0 => document(random.u64(..), random, depth - 1),
                false => scalar(random),
            };
            format!("{}{}{value}{}", if is_object { &key } else { "" }, blank(layout), blank(layout))
        })
        .collect();
    let inside = members.join(",") + blank(layout);
    if is_object { format!("{{{inside}}}") } else { format!("[{inside}]") }
}

/// Cuts the text short, or removes, changes or adds a byte. The first byte is never changed.
pub fn damage(random: &mut Rng, text: &mut Vec<u8>) {
    let byte = if random.bool() { SYNTAX_BYTES[random.usize(..SYNTAX_BYTES.len())] } else { random.u8(..) };
    let at = random.usize(1..=text.len());
    match random.u32(..4) {
        0 => text.truncate(at),
        1 if at < text.len() => _ = text.remove(at),
        2 if at < text.len() => text[at] = byte,
        _ => text.insert(at, byte),
    }
}

/// Whether serde_json accepts the text. Returns `None` if the text is malformed but ends with well-formed JSON, since a
/// finder takes the damaged start for a log prefix.
pub fn is_well_formed(text: &[u8]) -> Option<bool> {
    let read = |from: usize| serde_json::from_slice::<serde::de::IgnoredAny>(text[from..].trim_ascii_end());
    let is_start = |at: usize| matches!(text[at], b'{' | b'[') && read(at).is_ok();
    if read(0).is_ok() { Some(true) } else { (!(1..text.len()).any(is_start)).then_some(false) }
}
