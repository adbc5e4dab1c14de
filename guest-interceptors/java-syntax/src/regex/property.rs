//! Java's named classes, such as `\d` and `\p{Alpha}`. As in Java, these two cover only ASCII unless `(?U)` is set.

use regex_syntax::hir::{Class, ClassUnicode, HirKind, Literal};

use super::class;
use super::flags::Flags;

/// Each POSIX class: its name, its members without `(?U)`, and its members with `(?U)`, both in Rust's syntax.
const POSIX: [(&str, &str, &str); 14] = [
    ("ASCII", "[[:ascii:]]", "[[:ascii:]]"),
    ("Alnum", "[[:alnum:]]", r"[\p{Alphabetic}\p{Nd}]"),
    ("Alpha", "[[:alpha:]]", r"\p{Alphabetic}"),
    ("Blank", "[[:blank:]]", r"[\p{Zs}\t]"),
    ("Cntrl", "[[:cntrl:]]", r"\p{Cc}"),
    ("Digit", "[[:digit:]]", r"\p{Nd}"),
    ("Graph", "[[:graph:]]", r"[^\p{Z}\p{Cc}\p{Cn}]"),
    ("Lower", "[[:lower:]]", r"\p{Lowercase}"),
    ("Print", "[[:print:]]", r"[^\p{Zl}\p{Zp}\p{Cc}\p{Cn}]"),
    ("Punct", "[[:punct:]]", r"\p{P}"),
    ("Space", "[[:space:]]", r"\s"),
    ("Upper", "[[:upper:]]", r"\p{Uppercase}"),
    ("Word", "[[:word:]]", r"\w"),
    ("XDigit", "[[:xdigit:]]", r"[\p{Nd}\p{Hex_Digit}]"),
];

/// Names that only Java has.
const JAVA: [(&str, &str); 14] = [
    ("L1", r"[\x00-\xff]"),
    ("LD", r"[\p{L}\p{Nd}]"),
    ("all", "(?s:.)"),
    ("javaAlphabetic", r"\p{Alphabetic}"),
    ("javaDefined", r"\P{Cn}"),
    ("javaDigit", r"\p{Nd}"),
    ("javaISOControl", r"\p{Cc}"),
    ("javaIdeographic", r"\p{Ideographic}"),
    ("javaLetter", r"\p{L}"),
    ("javaLetterOrDigit", r"[\p{L}\p{Nd}]"),
    ("javaLowerCase", r"\p{Lowercase}"),
    ("javaSpaceChar", r"\p{Z}"),
    ("javaUpperCase", r"\p{Uppercase}"),
    ("javaWhitespace", r"[\t-\r\x1c-\x1f\p{Z}--[\xa0\x{2007}\x{202f}]]"),
];

/// The class of `\d`, `\s`, `\w`, `\h` or `\v`.
pub fn shorthand(letter: char, flags: Flags) -> Option<ClassUnicode> {
    match letter {
        'd' => named("Digit", flags),
        's' => named("Space", flags),
        'w' => named("Word", flags),
        'h' => parse(r"[\p{Zs}\t\x{180e}]"),
        'v' => parse(r"[\n-\r\x85\x{2028}\x{2029}]"),
        _ => None,
    }
}

/// The class of `\p{name}`.
pub fn named(name: &str, flags: Flags) -> Option<ClassUnicode> {
    let (name, is_unicode) = name.strip_prefix("Is").map_or((name, flags.unicode_classes), |name| (name, true));
    let name = match name {
        _ if !flags.ignores_case => name,
        "Lower" | "Upper" if !is_unicode => "Alpha",
        "Lower" | "Upper" | "Lowercase" | "Uppercase" | "javaLowerCase" | "javaUpperCase" => "Cased",
        "Ll" | "Lu" | "Lt" => "LC",
        _ => name,
    };
    if let Some((_, ascii, unicode)) = POSIX.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name)) {
        return parse(if is_unicode { unicode } else { ascii });
    }
    match JAVA.iter().find(|(known, _)| *known == name) {
        Some((_, members)) => parse(members),
        None if name == "Cs" => Some(ClassUnicode::empty()),
        None => parse(&format!(r"\p{{{name}}}")),
    }
}

fn parse(members: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(members).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(members)) => Some(members),
        HirKind::Literal(Literal(only)) => Some(class::of_chars(str::from_utf8(&only).ok()?.chars())),
        _ => None,
    }
}
