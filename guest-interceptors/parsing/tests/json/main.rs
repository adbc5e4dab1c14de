//! Compares the JSON scanner and editor with serde_json, on generated lines.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod documents;
mod layouts;

use fastrand::Rng;
use serde::de::IgnoredAny;
use serde_json::Value;
use weir_parse::json::{self, Edit, Editor, Finder, JsonError, Node, Parser, Path};

use crate::documents::{PATHS, POINTERS, damage, document};

fn finder(paths: &str, max_depth: usize) -> Finder {
    Finder::new(&Path::parse_list(paths).expect("valid paths"), max_depth)
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn container(random: &mut Rng, depth: u32) -> String {
    document(random.u64(..), random, depth)
}

#[test]
fn the_verdict_on_a_value_is_serde_jsons() {
    let mut random = Rng::with_seed(1);
    let mut finders = [finder(PATHS, 512), finder("[9]", 512)];
    let mut valid = 0;
    for _ in 0..40_000 {
        let mut line = container(&mut random, 3).into_bytes();
        (0..random.u32(..3)).for_each(|_| damage(&mut random, &mut line));
        let line = line.trim_ascii_end();
        let expected = serde_json::from_slice::<IgnoredAny>(line).is_ok();
        valid += u32::from(expected);
        for finder in &mut finders {
            let found = finder.scan(line);
            assert_eq!(found == Ok(0..line.len()), expected, "{}", line.escape_ascii());
            // Damage may turn the start of the line into a log prefix, but any JSON that is found after it must be well
            // formed.
            assert!(found.into_iter().all(|span| serde_json::from_slice::<IgnoredAny>(&line[span]).is_ok()));
        }
    }
    assert!((10_000..30_000).contains(&valid), "{valid} valid lines test too little of one verdict");
}

fn value_of(node: Node) -> Value {
    let member = |child: Node| (serde_json::from_slice(child.key()).unwrap(), value_of(child));
    match node.value()[0] {
        b'{' => Value::Object(node.children().map(member).collect()),
        b'[' => node.children().inspect(|item| assert!(item.key().is_empty())).map(value_of).collect(),
        _ => serde_json::from_slice(node.value()).unwrap(),
    }
}

#[test]
fn a_document_has_the_values_that_serde_json_finds_and_is_never_malformed() {
    let (mut random, mut parser, mut valid) = (Rng::with_seed(5), Parser::default(), 0);
    for _ in 0..40_000 {
        let mut line = container(&mut random, 3).into_bytes();
        (0..random.u32(..3)).for_each(|_| damage(&mut random, &mut line));
        let (document, shown) = (parser.parse(&line), line.escape_ascii());
        if let Ok(expected @ Value::Object(_)) = serde_json::from_slice(&line) {
            assert_eq!(value_of(document.unwrap().root()), expected, "{shown}");
            valid += 1;
        } else if let Ok(document) = document {
            assert!(serde_json::from_slice::<IgnoredAny>(document.root().value()).is_ok(), "{shown}");
        }
    }
    assert!((8_000..30_000).contains(&valid), "{valid} valid lines test too little of one verdict");
}

#[test]
fn paths_lead_where_serde_json_says_behind_any_prefix() {
    let prefixes = ["", "\u{feff}", "12:00 [main] - ", "{main} ", r#"{"a":1} "#, "{ ", r#"said "hi "#, "} ] ", "{{"];
    let mut random = Rng::with_seed(2);
    let mut finder = finder(PATHS, 512);
    let mut hits = [0; POINTERS.len()];
    for _ in 0..40_000 {
        let document = container(&mut random, 4);
        let line = format!("{}{document}{}", pick(&mut random, &prefixes), pick(&mut random, &["", "", " ", "\r\n"]));
        let document: Value = serde_json::from_str(&document).unwrap();
        assert!(finder.scan(line.as_bytes()).is_ok(), "{line}");
        for (path, pointer) in POINTERS.iter().enumerate() {
            let found = finder.get(path).map(|span| &line[span]);
            let expected = document.pointer(pointer);
            assert_eq!(found.map(|raw| serde_json::from_str(raw).unwrap()).as_ref(), expected, "{pointer} in {line}");
            if let (Some(raw), Some(Value::String(expected))) = (found, expected) {
                assert_eq!(json::text(raw.as_bytes(), &mut Vec::new()), Some(expected.as_bytes()));
            }
            hits[path] += u32::from(found.is_some());
        }
    }
    assert!(!hits.contains(&0), "some path was never there: {hits:?}");
}

#[test]
fn members_are_those_that_serde_json_reads() {
    let mut random = Rng::with_seed(4);
    let read = |raw: &[u8]| serde_json::from_slice::<Value>(raw).unwrap();
    for _ in 0..5000 {
        let document = container(&mut random, 3);
        let members = json::members(document.as_bytes());
        let rebuilt: Value = match document.starts_with('{') {
            true => members.map(|it| (read(it.key).as_str().unwrap().to_owned(), read(it.value))).collect(),
            false => members.map(|it| read(it.value)).collect(),
        };
        assert_eq!(rebuilt, read(document.as_bytes()), "{document}");
    }
}

#[test]
fn members_of_broken_json_come_to_an_end() {
    let mut random = Rng::with_seed(5);
    for _ in 0..10_000 {
        let mut line = container(&mut random, 3).into_bytes();
        (0..3).for_each(|_| damage(&mut random, &mut line));
        assert!(json::members(&line).take(line.len() + 1).count() <= line.len(), "{}", line.escape_ascii());
    }
}

#[test]
fn an_editor_that_changes_no_value_changes_no_byte() {
    let mut random = Rng::with_seed(6);
    let (mut editor, mut edited) = (Editor::new(Path::parse_list(PATHS).unwrap(), 512), 0);
    for _ in 0..5000 {
        let (line, mut out) = (format!("12:00 {{main}} {} ", container(&mut random, 4)), Vec::new());
        let mut copy = |value: &[u8], out: &mut Vec<u8>| {
            out.extend_from_slice(value);
            Ok(Edit::Written)
        };
        // A string on a path is refused if it looks like broken JSON, and is escaped anew if it holds well-formed JSON.
        let tight = line.replace(' ', "").replace(r"\n", "");
        if editor.edit(line.as_bytes(), &mut out, &mut copy).is_ok() && !tight.contains("}\"") && !tight.contains("]\"")
        {
            assert_eq!(String::from_utf8(out).unwrap(), line);
            edited += 1;
        }
    }
    assert!(edited > 2000, "{edited}");
}

#[test]
fn a_written_string_reads_back_as_its_text() {
    let mut random = Rng::with_seed(7);
    for _ in 0..5000 {
        let text: String = (0..random.usize(..40)).map(|_| random.char('\0'..='\u{100}')).collect();
        let mut written = Vec::new();
        json::write_string(text.as_bytes(), &mut written);
        assert_eq!(serde_json::from_slice::<String>(&written).unwrap(), text);
    }
}

#[test]
fn a_line_cut_anywhere_is_malformed_even_just_after_an_inner_object() {
    let mut random = Rng::with_seed(3);
    let mut finder = finder("a", 512);
    for _ in 0..200 {
        let line = format!("[main] {{\"a\":{}}}", container(&mut random, 3));
        for cut in 8..line.len() {
            assert_eq!(finder.scan(&line.as_bytes()[..cut]), Err(JsonError::Malformed), "{line} cut at {cut}");
        }
    }
}

#[test]
fn a_stray_quote_in_the_prefix_does_not_hide_the_json() {
    let line = br#"got {"oops then {"a":"\\\"}"}"#;
    assert_eq!(finder("a", 512).scan(line), Ok(16..line.len()));
}

#[test]
fn the_depth_limit_is_exact_on_and_off_the_paths() {
    for paths in ["a", "a.a.a.a.a.a", "other"] {
        let nested = |depth| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
        assert!(finder(paths, 4).scan(nested(4).as_bytes()).is_ok());
        assert_eq!(finder(paths, 4).scan(nested(5).as_bytes()), Err(JsonError::TooDeep));
    }
}

/// A quadratic search would take about 10^11 steps on each of these lines, so the test would never end.
#[test]
fn long_hostile_lines_are_refused_in_linear_time() {
    for piece in ["{", "[", r#"{"a":"#, r#"{"a":["#, r#"{""#, r#"{"\"#, "{}x", r#"\""#, "\\", "}", "{ ", "[1,"] {
        for end in ["", "x}", "\"}"] {
            let line = format!("{}!\0{end}", piece.repeat(300_000));
            assert!(finder(PATHS, usize::MAX).scan(line.as_bytes()).is_err(), "{piece} {end}");
        }
    }
}

#[test]
fn what_is_not_a_path_is_refused() {
    for text in ["", "a.", ".a", "a..b", "a[", "a[x]", "a[-1]", "a[0]b", "a,", ",a", "a]", "a['b]"] {
        assert!(Path::parse_list(text).is_err(), "{text}");
    }
    assert_eq!(Path::parse_list("$.a['b,c'] , $x"), Path::parse_list(r#"["a"]["b,c"],["$x"]"#));
}
