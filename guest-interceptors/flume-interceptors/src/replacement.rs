//! Parses Java's replacement strings, in which `$1` and `${name}` refer to groups, and a backslash escapes any
//! character.
//!
//! A bad replacement is refused when the guest is configured. Java would fail only at the first match.

use crate::regex::Regex;

pub enum Piece {
    Literal(String),
    Group(usize),
}

/// Parses a replacement for `regex`. The error says what is wrong with `text`.
pub fn parse(mut text: &str, regex: &Regex) -> Result<Vec<Piece>, String> {
    let mut pieces = Vec::new();
    while let Some(mut character) = take_char(&mut text) {
        if character == '$' {
            pieces.push(Piece::Group(take_group(&mut text, regex)?));
            continue;
        }
        if character == '\\' {
            character = take_char(&mut text).ok_or("it ends in a backslash")?;
        }
        match pieces.last_mut() {
            Some(Piece::Literal(literal)) => literal.push(character),
            _ => pieces.push(Piece::Literal(character.into())),
        }
    }
    Ok(pieces)
}

fn take_char(text: &mut &str) -> Option<char> {
    let character = text.chars().next()?;
    *text = &text[character.len_utf8()..];
    Some(character)
}

/// Parses the group's number or name that follows a `$`, and returns the group's number.
fn take_group(text: &mut &str, regex: &Regex) -> Result<usize, String> {
    if let Some(named) = text.strip_prefix('{') {
        let (name, rest) = named.split_once('}').ok_or("a ${ is never closed")?;
        *text = rest;
        return regex.group_named(name).ok_or_else(|| format!("searchPattern has no group called {name}"));
    }
    let digit = |text: &str| Some(text.chars().next()?.to_digit(10)? as usize);
    let mut group = digit(text).ok_or("a $ has no group after it")?;
    if group > regex.groups() {
        return Err(format!("searchPattern has no group {group}"));
    }
    *text = &text[1..];
    // More digits count only while they name a group, so $10 may be group 1 and then a 0.
    while let Some(longer) = digit(text).map(|digit| group * 10 + digit).filter(|&longer| longer <= regex.groups()) {
        (group, *text) = (longer, &text[1..]);
    }
    Ok(group)
}
