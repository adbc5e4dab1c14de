//! Tests the masking of JSON fields, and every way in which a field might be missed.

use fastrand::Rng;
use serde_json::Value;

use super::*;

const SECRET: &str = "13800138000";

#[test]
fn only_the_named_values_change() {
    let line =
        "\u{feff}12:00 {main} { \"id\" : 1.0, \"user\" : { \"phone\" : 138, \"pin\" : null }, \"phone\" : [1] } \r\n";
    assert_eq!(masked(&[("field", "user.phone, user.pin")], line), line.replace("138", "\"***\""));
    assert_eq!(masked(&[("field", "phone"), ("replacement", "\"x\"")], line), line.replace("[1]", r#""\"x\"""#));
}

#[test]
fn removing_takes_the_key_and_one_comma() {
    let line = r#"{"a":1, "b":[2,3], "c":null}"#;
    for (paths, expected) in [
        ("a", r#"{"b":[2,3], "c":null}"#),
        ("b", r#"{"a":1, "c":null}"#),
        ("c, b[0]", r#"{"a":1, "b":[3]}"#),
        ("a, b, c", "{}"),
    ] {
        assert_eq!(masked(&[("field", paths), ("method", "remove")], line), expected);
    }
}

#[test]
fn a_path_reaches_every_value_that_it_could_mean() {
    for line in [
        r#"{"u":{"tel":#,"tel":#},"u":{"tel":#}}"#,
        r#"{"\u0075":{"t\u0065l":#}}"#,
        r#"[{"u":[{"tel":#},[{"tel":#}],{"other":1}]},{"u":{"tel":#}}]"#,
    ] {
        assert_eq!(
            masked(&[("field", "u.tel"), ("allowMissing", "true")], &line.replace('#', SECRET)),
            line.replace('#', "\"***\"")
        );
    }
    assert_eq!(masked(&[("field", "m.tel")], r#"{"m":"INFO {\"tel\":1}"}"#), r#"{"m":"INFO {\"tel\":\"***\"}"}"#);
    assert_eq!(
        masked(&[("field", "u[1].tel")], r#"{"u":[{"tel":1},{"tel":2}]}"#),
        r#"{"u":[{"tel":1},{"tel":"***"}]}"#
    );
}

#[test]
fn a_value_that_two_paths_reach_is_hashed_once() {
    let line = masked(&[("field", "a.b, a[0].b, a.b.c"), ("method", "hash")], r#"{"a":[{"b":138}]}"#);
    assert_eq!(line, format!(r#"{{"a":[{{"b":"{HASH_OF_138}"}}]}}"#));
}

#[test]
fn an_event_that_lacks_a_field_is_rejected_unless_that_is_allowed() {
    let (settings, line) = ([("field", "a, user.phoen"), ("allowMissing", "true")], r#"{"a":1,"user":{"phone":2}}"#);
    let expected = "nothing is found by field = user.phoen, and allowMissing is not set";
    assert_eq!(fate(&settings[..1], line).reason(), expected);
    assert_eq!(masked(&settings, line), r#"{"a":"***","user":{"phone":2}}"#);
    for empty in [r#"{"orders":[]}"#, r#"{"orders":null}"#] {
        assert_eq!(masked(&[("field", "orders.card")], empty), empty);
    }
}

#[test]
fn what_cannot_be_read_whole_never_passes_and_is_not_quoted() {
    let nested = (0..9).fold(r#"{"tel":#}"#.to_owned(), |inner, _| serde_json::to_string(&[inner]).unwrap());
    for line in [
        r#"{"tel":#"#,
        r#"{"tel":#} done"#,
        r#"{tel:#}"#,
        "tel=#",
        "{\"tel\":#}\n{\"tel\":1}",
        r#"{"tel":#,"x{"tel":1}"#,
        r#"l":#}{"tel":1}"#,
        r#"[{"tel":#},{"tel":1}"#,
        r#"{"m":"{\"tel\":#"}"#,
        r#"{"m":"\"tel\":#"}"#,
        r#"{"m":"\"{\\\"tel\\\":#}\""}"#,
        r#"{"list":"[#,"}"#,
        &nested,
    ] {
        let settings = [("field", "tel, m.tel, list[0]"), ("allowMissing", "true"), ("onError", "drop")];
        let line = line.replace('#', SECRET);
        assert!(!fate(&settings[..2], &line).reason().contains(SECRET));
        assert_eq!(fate(&settings, &line), Fate::Dropped);
    }
}

/// Generates JSON that has the secret only at the path `a.tel`, in any form that `mask` must recognise. `taken` is how
/// many steps of the path lead to the generated value.
fn document(random: &mut Rng, taken: Option<usize>, depth: u32) -> String {
    if taken == Some(2) {
        return [SECRET.to_owned(), format!("\"{SECRET}\""), format!("{{\"x\":[{SECRET}]}}")][random.usize(..3)]
            .clone();
    }
    let count = if depth == 0 { 0 } else { random.usize(..4) };
    let blank = [" ", "", ""][random.usize(..3)];
    match random.u8(..6) {
        0 if depth < 4 => ["null", "7", "\"text\""][random.usize(..3)].to_owned(),
        1 if count > 0 && depth < 4 => serde_json::to_string(&document(random, taken, depth - 1)).unwrap(),
        2 => {
            format!("[{}{blank}]", (0..count).map(|_| document(random, taken, depth - 1)).collect::<Vec<_>>().join(","))
        }
        _ => {
            let member = |_| {
                let (key, step) = [("a", 0), (r"\u0061", 0), ("tel", 1), (r"te\u006C", 1), ("b", 9)][random.usize(..5)];
                let taken = (taken == Some(step)).then_some(step + 1);
                format!("{blank}\"{key}\"{blank}:{blank}{}", document(random, taken, depth - 1))
            };
            format!("{{{}{blank}}}", (0..count).map(member).collect::<Vec<_>>().join(","))
        }
    }
}

/// Removes the path from a value with serde_json, to give the expected result.
fn without(value: Value, path: &[&str]) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(|item| without(item, path)).collect(),
        Value::Object(members) => (members.into_iter().filter(|(key, _)| path != [key]))
            .map(|(key, value)| if key == path[0] { (key, without(value, &path[1..])) } else { (key, value) })
            .collect(),
        Value::String(text) => serde_json::from_str(&text).map_or(Value::String(text), |inner| without(inner, path)),
        other => other,
    }
}

#[test]
fn no_disguise_gets_a_secret_through_and_nothing_else_is_lost() {
    let mut random = Rng::with_seed(1);
    let lines: Vec<_> = (0..4000).map(|_| document(&mut random, Some(0), 4)).collect();
    let rest = |line: &str| without(serde_json::from_str(line).unwrap(), &["a", "tel"]);
    for method in ["redact", "remove"] {
        let fates = start(&[("field", "a.tel"), ("method", method), ("allowMissing", "true")]).intercept(&lines);
        let mut hidden = 0;
        for (line, fate) in lines.iter().zip(&fates).filter(|(_, fate)| matches!(fate, Fate::Kept(_))) {
            assert!(!fate.body().contains(SECRET), "{line}");
            assert_eq!(rest(fate.body()), rest(line), "{line}");
            hidden += u32::from(line.contains(SECRET));
        }
        assert!(hidden > 300, "{hidden}");
    }
}

#[test]
fn a_line_that_is_cut_and_runs_into_the_next_leaks_nothing() {
    let mut random = Rng::with_seed(2);
    let mut guest = start(&[("field", "a.tel"), ("allowMissing", "true")]);
    let lines = (0..20_000).map(|_| {
        let [first, second] = [(); 2].map(|()| document(&mut random, Some(0), 4));
        format!("{}{second}", &first[..random.usize(..=first.len())])
    });
    // When two records run together, the second may complete the first. Its secret is then at another path, so such
    // lines are skipped.
    for line in lines.filter(|line| line.contains(SECRET) && serde_json::from_str::<Value>(line).is_err()) {
        let fate = guest.intercept_one(&line);
        assert!(matches!(fate, Fate::Rejected(_)) || !fate.body().contains(SECRET), "{line}");
    }
}
