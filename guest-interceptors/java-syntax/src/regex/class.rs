//! Parses Java's character classes, and writes them as plain ranges of code points, which every engine reads alike.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use super::SyntaxError;
use super::escape::{self, Escape};
use super::flags::Flags;
use super::scanner::Scanner;
use super::translate::deeper;

/// Reads the class that follows a `[`. A `^` negates the whole class, and `&&` binds more loosely than a union.
pub fn read(scanner: &mut Scanner, depth: usize) -> Result<ClassUnicode, SyntaxError> {
    let depth = deeper(depth, scanner)?;
    let is_negated = scanner.eat("^");
    let (mut operands, mut operand) = (Vec::new(), None);
    // A ] that comes first is a member.
    while (operands.is_empty() && operand.is_none()) || !scanner.eat("]") {
        if scanner.eat("&&") {
            operands.extend(operand.take());
            continue;
        }
        let members = if scanner.eat("[") { read(scanner, depth)? } else { read_range(scanner)? };
        operand.get_or_insert_with(ClassUnicode::empty).union(&members);
    }
    let mut class = all_but([]);
    operands.iter().chain(&operand).for_each(|operand| class.intersect(operand));
    if is_negated {
        class.negate();
    }
    Ok(class)
}

fn read_range(scanner: &mut Scanner) -> Result<ClassUnicode, SyntaxError> {
    let first = match read_member(scanner)? {
        Escape::Literal(first) => first,
        Escape::Class(members) => return Ok(members),
        Escape::Other(letter) => return Err(scanner.error(format!(r"\{letter} means nothing in a class"))),
    };
    if scanner.is_at("-]") || scanner.is_at("-[") || !scanner.eat("-") {
        return Ok(of_range(first, first, scanner.flags));
    }
    match read_member(scanner)? {
        Escape::Literal(last) if first <= last => Ok(of_range(first, last, scanner.flags)),
        _ => {
            Err(scanner.error("a range does not run upwards").with_help("put a - that means itself last in the class"))
        }
    }
}

fn read_member(scanner: &mut Scanner) -> Result<Escape, SyntaxError> {
    let symbol = scanner.take().ok_or_else(|| scanner.error("a [ is never closed"))?;
    if symbol.syntax() == Some('\\') { escape::read(scanner) } else { Ok(Escape::Literal(symbol.character.into())) }
}

/// Returns the class of the code points from `first` to `last`, in both letter cases under `(?i)`. Surrogates are left
/// out, since no Rust string holds one.
pub fn of_range(first: u32, last: u32, flags: Flags) -> ClassUnicode {
    let (first, last) = (char::from_u32(first).unwrap_or('\u{e000}'), char::from_u32(last).unwrap_or('\u{d7ff}'));
    let mut class = ClassUnicode::new((first <= last).then(|| ClassUnicodeRange::new(first, last)));
    if flags.ignores_case && flags.unicode_case {
        class.case_fold_simple();
    } else if flags.ignores_case {
        let letters = (first..=last.min('z')).filter(char::is_ascii_alphabetic);
        class.union(&of_chars(letters.flat_map(|letter| [letter.to_ascii_lowercase(), letter.to_ascii_uppercase()])));
    }
    class
}

pub fn of_chars(members: impl IntoIterator<Item = char>) -> ClassUnicode {
    ClassUnicode::new(members.into_iter().map(|member| ClassUnicodeRange::new(member, member)))
}

pub fn all_but(others: impl IntoIterator<Item = char>) -> ClassUnicode {
    let mut class = of_chars(others);
    class.negate();
    class
}

/// Writes a class in a syntax that `regex-automata` and `fancy-regex` read alike.
pub fn write(class: &ClassUnicode) -> String {
    let code = |character: char| format!(r"\x{{{:x}}}", u32::from(character));
    match class.ranges() {
        [] => r"[^\x{0}-\x{10ffff}]".to_owned(),
        [only] if only.start() == only.end() => code(only.start()),
        ranges => {
            let ranges: String = ranges.iter().map(|range| code(range.start()) + "-" + &code(range.end())).collect();
            format!("[{ranges}]")
        }
    }
}
