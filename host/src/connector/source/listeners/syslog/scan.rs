//! Small parsers that take bytes off the front of a slice. A parser that does not match takes nothing.

pub fn take(input: &mut &[u8], fits: impl Fn(u8) -> bool) -> Option<u8> {
    let (&first, rest) = input.split_first().filter(|(first, _)| fits(**first))?;
    *input = rest;
    Some(first)
}

pub fn take_while<'a>(input: &mut &'a [u8], fits: impl Fn(u8) -> bool) -> &'a [u8] {
    let (taken, rest) = input.split_at(input.iter().take_while(|byte| fits(**byte)).count());
    *input = rest;
    taken
}

pub fn blank(input: &mut &[u8]) -> Option<u8> {
    take(input, |byte| byte.is_ascii_whitespace())
}

/// Runs `read`, and returns the bytes that it took together with its result.
pub fn with_text<'a, T>(input: &mut &'a [u8], read: impl FnOnce(&mut &'a [u8]) -> Option<T>) -> Option<(&'a [u8], T)> {
    let mut rest = *input;
    let value = read(&mut rest)?;
    Some((input.split_off(..input.len() - rest.len())?, value))
}
