//! Tests the masking of columns, of matches of a regular expression, and of headers.

use super::*;

#[test]
fn columns_are_hidden_and_the_others_stay_as_written() {
    let line = "a,\"b,\"\"\n\",\"c\",d\r\n";
    assert_eq!(masked(&[("column", "3, 1")], line), "a,***,\"c\",***\r\n");
    assert_eq!(masked(&[("column", "0, 1"), ("method", "remove")], line), "\"c\",d\r\n");
    assert_eq!(masked(&[("column", "1, 3"), ("method", "remove")], line), "a,\"c\"\r\n");
    assert_eq!(masked(&[("column", "1"), ("method", "remove")], ",x,"), ",");
    assert_eq!(masked(&[("column", "1"), ("delimiter", "whitespace")], " a \t b  c "), " a \t ***  c ");
}

#[test]
fn a_row_whose_columns_are_in_doubt_is_rejected() {
    for (delimiter, line, reason) in [
        (",", "a", "nothing is found by column = 1"),
        (",", "\"a,138", "never closed"),
        (",", "a,138\nb,139", "more than one row"),
        (",", "a,\"138\"\r\"b\",139", "more than one row"),
        ("whitespace", "a 138\nb 139", "more than one row"),
    ] {
        assert!(fate(&[("column", "1"), ("delimiter", delimiter)], line).reason().contains(reason), "{line}");
    }
}

#[test]
fn every_match_is_hidden_whole_unless_it_has_named_groups() {
    for (regex, line, expected) in [
        (r"(\d{4} ?){2}", "1111 2222, 3333 4444", "***, ***"),
        (r"(pin|token)=(?<secret>\w+)", "pin=1 x token=ab", "pin=*** x token=***"),
        (r"(?<secret1>a(?<secret2>b)c)d", "abcd", "***d"),
        (r"(?<country>\+86)?\d{3}", "+86138 139", "*** ***"),
        (r"(?<secret1>b)|(?<secret2>a)|c", "abc", "*********"),
        (r"\d*", "石1嘴22", "石***嘴***"),
        (r"^a", "aaa", "***aa"),
        (r"\d", "none", "none"),
    ] {
        assert_eq!(masked(&[("regex", regex)], line), expected, "{regex}");
    }
    assert_eq!(masked(&[("regex", r" \d+"), ("method", "remove")], "a 1 b 22\n"), "a b\n");
    assert!(fate(&[("regex", r"\d"), ("allowMissing", "false")], "none").reason().starts_with("nothing is found"));
}

#[test]
fn bytes_that_are_not_utf8_neither_move_a_match_nor_change() {
    let fate = fate(&[("regex", r"n=(?<secret>\S+)")], b"\xff\xe7\x9f n=\xca\xafx \xfe");
    assert_eq!(fate.event().body, b"\xff\xe7\x9f n=*** \xfe");
}

#[test]
fn headers_are_hidden_too() {
    let event = TestEvent::new("138").with_header("key", "138").with_header("topic", "t");
    let hashed = fate(&[("fromHeader", "key"), ("method", "hash")], event.clone());
    assert_eq!(hashed.event(), &event.clone().with_header("key", HASH_OF_138));
    assert_eq!(fate(&[("fromHeader", "key"), ("method", "remove")], event.clone()).header("key"), None);
    assert!(fate(&[("fromHeader", "key, user")], event).reason().contains("fromHeader = user"));
}
