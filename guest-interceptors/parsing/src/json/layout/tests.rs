//! Tests when layouts are learned and forgotten. `tests/json/layouts.rs` tests that layouts change no result.

use super::trie::MAX_CHOICES;
use super::*;
use crate::json::{Finder, Path};

fn finder() -> Finder {
    Finder::new(&Path::parse_list("a.b").unwrap(), 512)
}

/// Scans a line whose last key is `key`, and returns whether the line matched a layout.
fn fits(finder: &mut Finder, key: impl std::fmt::Display, value: &str) -> bool {
    let line = format!(r#"12:00 [main] {{"a": {{"b": {value}}}, "list": [{value}], "{key:_<60}": {value}}}"#);
    let before = finder.layouts.hits;
    assert_eq!(finder.scan(line.as_bytes()), Ok(13..line.len()));
    assert_eq!(finder.get(0).map(|span| &line[span]), Some(value));
    finder.layouts.hits > before
}

#[test]
fn interleaved_layouts_fit_from_their_second_line_whatever_the_values() {
    let mut finder = finder();
    assert!((0..5).all(|key| !fits(&mut finder, key, "1")));
    for value in ["22", "-0.5e3", "null", r#""""#, r#""a \"long\" string, with escapes""#] {
        assert!((0..5).all(|key| fits(&mut finder, key, value)), "{value}");
    }
}

#[test]
fn lines_that_never_repeat_start_a_backoff_that_ends() {
    let mut finder = finder();
    assert!((0..MISSES_PER_REVIEW).all(|key| !fits(&mut finder, key, "1")));
    assert_eq!(
        (0..BACKOFF_LINES + 10).position(|_| fits(&mut finder, "steady", "1")),
        Some(BACKOFF_LINES as usize + 1)
    );
}

#[test]
fn layouts_that_are_seen_no_more_make_way() {
    let mut finder = finder();
    (0..2000).for_each(|line| _ = fits(&mut finder, line % MAX_CHOICES, "1"));
    let first_hit = (0..2000).position(|_| fits(&mut finder, "new", "1"));
    assert!(first_hit.is_some_and(|line| line > 1));
}
