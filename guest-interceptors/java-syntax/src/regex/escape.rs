//! Parses the escapes that a backslash starts. The rules here apply both inside and outside a character class.

use regex_syntax::hir::ClassUnicode;

use super::SyntaxError;
use super::property;
use super::scanner::Scanner;

pub enum Escape {
    /// A code point, which may be half of a surrogate pair.
    Literal(u32),
    Class(ClassUnicode),
    /// A letter or a digit that stands for no character, such as the `b` of `\b`. The caller decides what it means.
    Other(char),
}

/// Reads what follows a backslash.
pub fn read(scanner: &mut Scanner) -> Result<Escape, SyntaxError> {
    let letter = scanner.take_raw().ok_or_else(|| scanner.error("a backslash ends the pattern"))?.character;
    let code = match letter {
        'a' => Some(0x07),
        'e' => Some(0x1b),
        'f' => Some(0x0c),
        'n' => Some(0x0a),
        'r' => Some(0x0d),
        't' => Some(0x09),
        'c' => scanner.take().map(|symbol| u32::from(symbol.character) ^ 0x40),
        '0' => octal(scanner),
        'u' => utf16(scanner),
        'x' if scanner.eat("{") => scanner.number(16).filter(|&code| code <= char::MAX.into() && scanner.eat("}")),
        'x' => hex(scanner, 2),
        'p' | 'P' => return Ok(class(named_class(scanner)?, letter)),
        _ if !letter.is_ascii_alphanumeric() => Some(letter.into()),
        _ => {
            let shorthand = property::shorthand(letter.to_ascii_lowercase(), scanner.flags);
            return Ok(shorthand.map_or(Escape::Other(letter), |members| class(members, letter)));
        }
    };
    code.map(Escape::Literal).ok_or_else(|| {
        let help = r"write a character's number as in \\x1f, \\u4e2d, \\x{1f600} or \\037";
        scanner.error(format!(r"\{letter} is not followed by a character's number")).with_help(help)
    })
}

/// Negates the class if the escape's letter is a capital, as in `\D`.
fn class(mut members: ClassUnicode, letter: char) -> Escape {
    if letter.is_ascii_uppercase() {
        members.negate();
    }
    Escape::Class(members)
}

fn named_class(scanner: &mut Scanner) -> Result<ClassUnicode, SyntaxError> {
    let name = match scanner.eat("{") {
        true => scanner.name_until('}')?,
        false => scanner.take().map(|symbol| symbol.character).into_iter().collect(),
    };
    property::named(&name, scanner.flags).ok_or_else(|| {
        let help =
            r"name a category or script, as in \\p{Lu} or \\p{IsHan}. Write a block as a range: [\\u4e00-\\u9fff]";
        scanner.error(format!("no class of characters is called \"{name}\"")).with_help(help)
    })
}

/// Reads up to three octal digits, for as long as the value stays below 256.
fn octal(scanner: &mut Scanner) -> Option<u32> {
    let mut code = scanner.digit(8)?;
    for _ in 0..2 {
        code = scanner.take_as(|next| Some(code * 8 + next.to_digit(8)?).filter(|&code| code <= 0xff)).unwrap_or(code);
    }
    Some(code)
}

fn hex(scanner: &mut Scanner, digits: usize) -> Option<u32> {
    (0..digits).try_fold(0, |code, _| Some(code * 16 + scanner.digit(16)?))
}

/// Reads the digits of `\u`. Two such escapes that form a surrogate pair give one character.
fn utf16(scanner: &mut Scanner) -> Option<u32> {
    let first = hex(scanner, 4)?;
    let pair = scanner.attempt(|scanner| {
        let second = ((0xd800..0xdc00).contains(&first) && scanner.eat(r"\u")).then(|| hex(scanner, 4))??;
        char::decode_utf16([first as u16, second as u16]).next()?.ok()
    });
    Some(pair.map_or(first, u32::from))
}
