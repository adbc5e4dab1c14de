//! Tests that settings are refused if they would leak a value, or would have no effect.

use super::*;

#[test]
fn a_bad_setting_is_refused_under_its_key_with_a_fix() {
    let column = ("column", "1");
    for (settings, key, fix) in [
        (&[][..], "field", "set field, column"),
        (&[("fields", "a")], "fields", "did you mean field?"),
        (&[("column", ",")], "column", "give it a value"),
        (&[column, ("field", "a")], "column", "field is set too"),
        (&[column, ("onError", "keep")], "onError", "one of reject, drop"),
        (&[column, ("method", "md5")], "method", "redact, hash, remove"),
        (&[column, ("method", "hash")], "method", "wasm.data.key"),
        (&[column, ("method", "hash"), ("hashLength", "8")], "hashLength", "from 16 to 64"),
        (&[column, ("hashLength", "16")], "hashLength", "method = hash"),
        (&[column, ("method", "remove"), ("replacement", "x")], "replacement", "method = redact"),
        (&[column, ("replacement", "a,b")], "replacement", "without the delimiter"),
    ] {
        let error = TestHost::new().refusal::<Mask>(settings);
        assert!(error.starts_with(&format!("{key}: ")) && error.contains(fix), "{error}");
    }
}

#[test]
fn a_short_key_is_refused_and_not_shown() {
    let host = TestHost::new();
    host.grant("key", "hunter2         \n");
    let error = host.refusal::<Mask>(&[("column", "1"), ("method", "hash")]);
    assert!(
        error.starts_with("wasm.data.key: the key has fewer than 16 bytes") && !error.contains("hunter"),
        "{error}"
    );
}
