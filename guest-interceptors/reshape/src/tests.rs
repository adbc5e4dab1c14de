//! Tests the guest on the test host. Every event has the header `host`.

use serde_json::{Value, json};
use weir_sdk::testing::{CountingAllocator, Fate, TestEvent, TestGuest, TestHost};

use crate::Reshape;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn start(settings: &[(&str, &str)]) -> TestGuest {
    TestHost::new().configure::<Reshape>(settings).unwrap()
}

fn fate(settings: &[(&str, &str)], body: impl AsRef<[u8]>) -> Fate {
    start(settings).intercept_one(TestEvent::new(body).with_header("host", "web1"))
}

fn reshaped(settings: &[(&str, &str)], body: impl AsRef<[u8]>) -> String {
    fate(settings, body).body().to_owned()
}

#[test]
fn the_recipes_of_the_reference_page_hold_however_the_line_was_saved() {
    let page = include_str!("../../../docs/reference/guests/reshape.md");
    let rows = page.lines().skip_while(|line| !line.starts_with("| To |")).skip(2).take_while(|line| !line.is_empty());
    let rows: Vec<Vec<_>> = rows.map(|row| row.split('`').skip(1).step_by(2).collect()).collect();
    assert!(rows.len() > 5);
    for row in rows {
        let [lines @ .., before, after] = &row[..] else { panic!("{row:?}") };
        let lines: Vec<_> = lines.iter().map(|line| line.replace(r"\\", r"\")).collect();
        let settings: Vec<_> = lines.iter().map(|line| line.split_once(" = ").unwrap()).collect();
        assert_eq!(reshaped(&settings, before), *after);
        assert_eq!(reshaped(&settings, format!("\u{feff}{before}\r\n")), *after);
    }
}

#[test]
fn a_row_mixes_paths_and_references() {
    let settings = [("row", r#"a, $.b[1] ,["c,d"], %{host}, %{field:x, a}"#), ("rowDelimiter", "tab")];
    assert_eq!(reshaped(&settings, r#"INFO {"c,d":null,"b":[0,true],"a":1.50}"#), "1.50\ttrue\t\tweb1\t1.50");
    assert_eq!(reshaped(&[("row", "%{column:2}, %{column:0}"), ("delimiter", "whitespace")], "a  b c"), "c,a");
    assert_eq!(reshaped(&[("row", "*"), ("delimiter", r"\u001F"), ("rowDelimiter", r"\u0001")], "a\x1fb"), "a\x01b");
    assert_eq!(reshaped(&[("row", "*")], r#"{"z":"1","a":null,"m":{"x":2}}"#), r#"1,,"{""x"":2}""#);
}

#[test]
fn no_value_can_move_the_columns_of_a_row() {
    let line = json!(["a|b", "say \"hi\"", "two\r\nlines", "back\\slash"]).to_string();
    let row = |escape| reshaped(&[("row", "*"), ("rowDelimiter", "|"), ("rowEscape", escape)], &line);
    assert_eq!(row("csv"), "\"a|b\"|\"say \"\"hi\"\"\"|\"two\r\nlines\"|back\\slash");
    assert_eq!(row("backslash"), r#"a\|b|say "hi"|two\r\nlines|back\\slash"#);
    assert_eq!(reshaped(&[("row", "*"), ("rowDelimiter", "::")], r#"["a:","b"]"#), r#""a:"::b"#);
}

#[test]
fn an_absent_value_is_rejected_unless_that_is_allowed() {
    for (key, text, missing, allowed) in [
        ("row", "a, b.c, a", "b.c", "1,,1"),
        ("template", "<%{region}>", "%{region}", "<>"),
        ("json", "[%{column:3}]", "%{column:3}", "[null]"),
        ("add", r#"{"b":%{field:b}}"#, "%{field:b}", r#"{"a":1,"b":null}"#),
        ("decode", "b", "decode = b", r#"{"a":1}"#),
    ] {
        assert_eq!(fate(&[(key, text)], r#"{"a":1}"#).reason(), format!("nothing is found by {missing}"));
        assert_eq!(reshaped(&[(key, text), ("allowMissing", "true")], r#"{"a":1}"#), allowed);
    }
}

#[test]
fn added_fields_replace_every_one_of_their_names() {
    let add = [("add", r#" { "host" : %{host}, "old":%{field:n}, "n":[1] } "#)];
    let expected = r#"INFO {"x":{"n":0}, "host" : "web1", "old":7, "n":[1] }"#;
    assert_eq!(reshaped(&add, r#"INFO {"h\u006fst":1,"x":{"n":0},"n":6,"n":7}"#), expected);
    assert_eq!(reshaped(&[("add", r#"{"a":1}"#)], "{ }"), r#"{"a":1}"#);
    assert!(fate(&[("add", r#"{"a":1}"#)], "[]").reason().contains("array"));
}

#[test]
fn any_line_that_is_no_object_is_wrapped_into_sound_json() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut guest = start(&[("wrap", r#"{"text":%{body}}"#), ("add", r#"{"seen":true}"#)]);
    for _ in 0..5000 {
        let pieces = ["{", "}", "\"a\"", ":", "1", "[", "]", "\\", "\0", "\t", "石", " ", "{\"b\":2}"];
        let line: String = (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let mut expected = serde_json::from_str(&line).ok().filter(Value::is_object).unwrap_or(json!({"text": line}));
        expected["seen"] = true.into();
        assert_eq!(serde_json::from_str::<Value>(guest.intercept_one(&line).body()).unwrap(), expected, "{line}");
    }
}

#[test]
fn json_in_a_string_in_a_string_is_decoded_onto_one_line() {
    let inner = serde_json::to_string_pretty(&json!({"data": json!({"id": "a\nb"}).to_string()})).unwrap();
    let line = json!({"message": inner, "sound": {"x": 1}}).to_string();
    let decoded = reshaped(&[("decode", "message, message.data, sound")], line);
    assert_eq!(decoded, r#"{"message":{  "data": {"id":"a\nb"}},"sound":{"x":1}}"#);
    assert!(fate(&[("decode", "m")], r#"{"m":"{\"cut"}"#).reason().contains("cut short"));
    assert!(fate(&[("decode", "m")], r#"{"m":"text"}"#).reason().contains("no JSON"));
}

#[test]
fn the_character_set_is_converted_before_anything_is_read() {
    // The second byte of this character is a backslash.
    assert_eq!(reshaped(&[("charset", "gbk"), ("row", "a")], b"{\"a\":\"\xca\xaf\x95\x5c\"}"), "石昞");
    assert_eq!(reshaped(&[("charset", "ISO-8859-1")], b"caf\xe9"), "café");
    assert_eq!(reshaped(&[("charset", "UTF-16")], b"\xfe\xff\x00a\x00\r\x00\n"), "a");
    assert_eq!(fate(&[("charset", "GBK")], b"\xca").reason(), "the body is not in charset = GBK");
}

#[test]
fn an_event_that_fails_a_later_step_is_kept_as_it_arrived() {
    let settings = [("charset", "GBK"), ("wrap", "[%{body}]"), ("row", "a"), ("onError", "keep")];
    assert_eq!(fate(&settings, b"\xca\xaf\n").event().body, b"\xca\xaf\n");
}

#[test]
fn nothing_is_allocated_per_event() {
    let mut guest = start(&[
        ("charset", "GBK"),
        ("wrap", r#"{"text":%{body}}"#),
        ("decode", "m"),
        ("add", r#"{"n":1}"#),
        ("row", "m.a, n, text"),
        ("allowMissing", "true"),
    ]);
    assert!(guest.allocations([r#"{"m":"{\"a\":\",\"}"}"#, "text"].repeat(1000)) < 100);
}

#[test]
fn a_bad_setting_is_refused_under_its_key_with_a_fix() {
    let row = ("row", "a");
    for (settings, key, fix) in [
        (&[][..], "type", "set row, template"),
        (&[("tempalte", "a")], "tempalte", "did you mean template?"),
        (&[("charset", "Klingon")], "charset", "such as GBK"),
        (&[("row", "a,,b")], "row", "with commas between"),
        (&[("row", "a, *")], "row", "with commas between"),
        (&[("row", "x%{host}")], "row", "with commas between"),
        (&[row, ("json", "{}")], "json", "keep one of"),
        (&[row, ("rowDelimiter", "whitespace")], "rowDelimiter", "tab, space"),
        (&[row, ("delimiter", "tab")], "delimiter", "no effect"),
        (&[("template", "a"), ("rowEscape", "csv")], "rowEscape", "set row"),
        (&[("json", r#"{"a":"%{host}"}"#)], "json", "no quotes"),
        (&[("wrap", "{%{host}:1}")], "wrap", "no quotes"),
        (&[("add", "[1]")], "add", "such as"),
        (&[("add", "{}")], "add", "such as"),
    ] {
        let error = TestHost::new().refusal::<Reshape>(settings);
        assert!(error.starts_with(&format!("{key}: ")) && error.contains(fix), "{error}");
    }
}

#[test]
fn records_that_ran_together_are_rejected_and_neither_is_lost() {
    for step in [("row", "a,b"), ("row", "*"), ("json", r#"[%{field:a}]"#), ("add", r#"{"c":1}"#)] {
        assert!(fate(&[step], r#"{"a":1,"b":2}{"a":3,"b":4}"#).reason().contains("more than one"), "{step:?}");
    }
}
