//! Tests `search_replace` and `regex_filter`, and through those guests the translation of Java's regular expressions.

use super::*;

fn replaced(pattern: &str, replacement: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    fate("search_replace", &[("searchPattern", pattern), ("replaceString", replacement)], body).event().body.clone()
}

fn filtered(regex: &str, body: impl AsRef<[u8]>) -> Fate {
    fate("regex_filter", &[("regex", regex)], body)
}

#[test]
fn matches_are_replaced_as_in_java() {
    for (pattern, replacement, body, expected) in [
        ("^prefix", "", "prefix non-prefix suffix", " non-prefix suffix"),
        ("(b)", "$1x$10", "abc", "abxb0c"),
        ("b*", "-", "abc", "-a--c-"),
        ("b", r"\$\n", "abc", "a$nc"),
        ("(?<first>a)(x)?", "[${first}$2$0]", "abc", "[aa]bc"),
        (r"(?<=\d{3})\d(?=\d{4})", "*", "13812345678", "138****5678"),
        (r"\b(\w+) \1\b", "$1", "it is is so", "it is so"),
        (r"\G\d", "#", "12a3", "##a3"),
        (r"\G\d?", "#", "a1", "#a1"),
        (r"\Q.*\E|a++b", "-", "x.*aab", "x--"),
        (r"\w+|\s", "-", "aé\u{a0}٣", "-é\u{a0}٣"),
        ("(?i)aé", "-", "Aé AÉ", "- AÉ"),
        ("(?iu)aé", "-", "Aé AÉ", "- -"),
        (".", "-", "a\r\u{85}\u{2028}", "-\r\u{85}\u{2028}"),
        ("$", "-", "a\nb\r\n", "a\nb-\r\n-"),
        ("(?m)^", ">", "a\r\nb\n", ">a\r\n>b\n"),
        (r"[a-z&&[^aeiou]]|[\ud800\udc00-\udbff\udfff\ud800-\udfff]|\p{IsHan}", "", "weir😀中", "ei"),
    ] {
        assert_eq!(String::from_utf8(replaced(pattern, replacement, body)).unwrap(), expected, "{pattern}");
    }
    let deleted = fate("search_replace", &[("searchPattern", "^[A-Za-z0-9_]+")], "Abc123@test.com");
    assert_eq!(deleted.event().body, b"@test.com");
}

#[test]
fn a_replacement_that_flume_fails_on_at_every_match_is_refused_at_once() {
    for (replacement, expected) in
        [("$2", "no group 2"), ("${x}", "no group called x"), ("5$", "a $ has no group"), ("\\", "ends in a backslash")]
    {
        let said = refusal("search_replace", &[("searchPattern", "b"), ("replaceString", replacement)]);
        assert!(said.starts_with("replaceString: ") && said.contains(expected), "{said}");
    }
}

#[test]
fn bytes_that_are_not_utf_8_are_matched_as_characters_and_kept_as_they_are() {
    assert_eq!(replaced("x", "", b"a\xffb"), b"a\xffb");
    assert_eq!(replaced("a(..)b", "<$1>", b"\xfea\xff\xe4\xb8b\xf0"), b"\xfe<\xff\xe4\xb8>\xf0");
    assert_eq!(replaced(r"[^\x00-\x7f]", "?", b"a\xffb"), b"a?b");
}

#[test]
fn a_body_is_edited_in_its_charset_unless_that_would_damage_it() {
    let edited = |charset, body: &[u8]| {
        fate("search_replace", &[("searchPattern", "[é中]"), ("replaceString", "à"), ("charset", charset)], body)
    };
    assert_eq!(edited("ISO-8859-1", b"\x80\xe9").event().body, b"\x80\xe0");
    assert_eq!(edited("GBK", b"\xd6\xd0\xce\xc4").event().body, b"\xa8\xa4\xce\xc4");
    assert_eq!(edited("GBK", b"\xce\xc4\xff").event().body, b"\xce\xc4\xff");
    assert_rejected(edited("GBK", b"\xd6\xd0\xff"), "does not follow charset");
}

#[test]
fn the_filter_keeps_or_drops_what_matches_anywhere() {
    let excluding = [("regex", ".*DEBUG.*"), ("excludeEvents", "true")];
    assert_eq!(fate("regex_filter", &excluding, "INFO: some message").event().body, b"INFO: some message");
    assert_eq!(fate("regex_filter", &excluding, "a DEBUG line"), Fate::Dropped);
    assert_eq!(filtered("c$", "abc\r").event().body, b"abc\r");
    assert_eq!(filtered("b$", "abc\r"), Fate::Dropped);
    assert_eq!(fate("regex_filter", &[], "").event().body, b"");
}

#[test]
fn a_pattern_that_would_hang_java_is_answered_or_costs_only_its_event() {
    let trap = "a".repeat(64) + "!";
    for ending in ["", "\n", "\r\n"] {
        assert_eq!(filtered("^(a|aa)+$", trap.clone() + ending), Fate::Dropped);
    }
    let settings = [("regex", r"^(a|aa)+\1$"), ("maxBacktracks", "1000")];
    let fates = start(&TestHost::new(), "regex_filter", &settings).unwrap().intercept([&trap, "aa"]);
    assert_rejected(fates[0].clone(), "regex backtracks too much on this event: simplify or anchor it, or raise maxB");
    assert_eq!(fates[1].event().body, b"aa");
}

#[test]
fn an_event_that_lacks_what_a_pattern_needs_costs_no_backtracking() {
    let settings = [("regex", ".*(?<!no )DEBUG.*"), ("maxBacktracks", "1")];
    assert_eq!(fate("regex_filter", &settings, "no ".repeat(1000)), Fate::Dropped);
}

#[test]
fn a_long_event_gets_more_backtracking() {
    let settings = [("regex", "(?<=b)a"), ("maxBacktracks", "100000")];
    assert_rejected(fate("regex_filter", &[settings[0], ("maxBacktracks", "100")], "a".repeat(300_000)), "backtracks");
    let body = "a".repeat(300_000) + "ba";
    assert_eq!(fate("regex_filter", &settings, &body).event().body, body.as_bytes());
}

#[test]
fn a_bad_pattern_is_shown_with_the_place_and_a_fix() {
    for (pattern, expected) in [
        (r#"^{"a""#, r#"a { starts no count, at character 2 of ^{"a""#),
        ("(a", "a ( is never closed"),
        ("a)", "a ) closes no group, at character 2"),
        ("[z-a]", "a range does not run upwards"),
        (r"\p{InGreek}", "Write a block as a range"),
        (r"\X", "is not supported"),
        (r"(a)\2", "there is no group 2"),
        (r"(\p{L}{999}){999}", "too large"),
        (&"(".repeat(100_000), "nest over 50 deep"),
        (&"[".repeat(100_000), "nest over 50 deep"),
    ] {
        let said = refusal("regex_filter", &[("regex", pattern)]);
        assert!(said.starts_with("regex: ") && said.contains(expected), "{said:.200}");
    }
}

#[test]
fn a_pattern_wrapped_in_wildcards_does_not_backtrack_over_a_long_line() {
    assert_eq!(filtered(".*/health(?!z).*", format!("/healthz {}", "x".repeat(20_000))), Fate::Dropped);
}
