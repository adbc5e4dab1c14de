//! Iterates over the members of an object or an array that a scan has found well formed.
//!
//! On malformed text the members are meaningless, but the iteration still ends and never panics.

use std::ops::Range;

use super::syntax;

/// One item of an array, or one key of an object with its value. Each part is JSON as it is written.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    /// The key, with its quotes. The key is empty for an item of an array.
    pub key: &'a [u8],
    /// The member's value.
    pub value: &'a [u8],
}

/// Returns the members of the object or array at the start of `container`, in the order in which they are written.
pub fn members(container: &[u8]) -> impl Iterator<Item = Member<'_>> {
    let (is_object, mut at) = (container.starts_with(b"{"), 1);
    std::iter::from_fn(move || {
        let Head { key, value } = head(container, at, is_object).ok()?;
        at = value_end(container, value);
        Some(Member { key: container.get(key)?, value: container.get(value..at)? })
    })
}

/// The span of a member's key, and the position at which its value starts.
pub(super) struct Head {
    /// For an item of an array, the span is empty and starts where the value starts.
    pub key: Range<usize>,
    pub value: usize,
}

/// Finds the member that follows an opening bracket or a value. If the container has no more members, the error is the
/// position after the closing bracket.
#[inline]
pub(super) fn head(text: &[u8], at: usize, is_object: bool) -> Result<Head, usize> {
    let start = match syntax::token(text, at) {
        (b'}' | b']' | 0, closer) => return Err(closer + 1),
        (b',', comma) => syntax::token(text, comma + 1).1,
        (_, start) => start,
    };
    if !is_object {
        return Ok(Head { key: start..start, value: start });
    }
    let key = start..value_end(text, start);
    let colon = syntax::token(text, key.end).1;
    Ok(Head { key, value: syntax::token(text, colon + 1).1 })
}

/// Returns the position after the value that starts at `at`.
pub(super) fn value_end(text: &[u8], mut at: usize) -> usize {
    let mut open = 0_usize;
    loop {
        let (first, start) = syntax::token(text, at);
        at = start + 1;
        match first {
            b'{' | b'[' => open += 1,
            b'}' | b']' => open = open.saturating_sub(1),
            b',' | b':' => {}
            _ if start >= text.len() => return text.len(),
            _ => at = syntax::scalar(text, start, first).unwrap_or(text.len()),
        }
        if open == 0 {
            return at;
        }
    }
}
