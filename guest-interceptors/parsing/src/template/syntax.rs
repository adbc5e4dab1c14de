//! Splits templates, and lists of values, into literal text and references. A malformed reference is always an error.

use crate::SyntaxError;
use crate::json::Path;

const HELP: &str = "write %{field:a.b}, %{column:0}, %{regex:1}, %{body}, or a header as %{name}; %%{ gives %{";

pub(super) enum Token<'a> {
    Text(&'a str),
    /// A reference, with its text as it is written, for messages.
    Reference(Reference<'a>, &'a str),
}

pub(super) enum Reference<'a> {
    Line,
    Paths(Vec<Path>),
    Column(usize),
    Group(&'a str),
    Header(&'a str),
}

pub(super) fn template(mut rest: &str) -> Result<Vec<Token<'_>>, SyntaxError> {
    let mut tokens = Vec::new();
    while let Some(at) = rest.find("%{") {
        if let Some(text) = rest[..at].strip_suffix('%') {
            tokens.extend([Token::Text(text), Token::Text("%{")]);
            rest = &rest[at + 2..];
        } else {
            let (reference, after) = reference(&rest[at..])?;
            tokens.extend([Token::Text(&rest[..at]), reference]);
            rest = after;
        }
    }
    tokens.push(Token::Text(rest));
    Ok(tokens)
}

/// Parses a comma-separated list of paths and references, and puts `separator` between them.
pub(super) fn list<'a>(text: &'a str, separator: &'a str) -> Result<Vec<Token<'a>>, SyntaxError> {
    let not_a_list = || {
        let help = "write paths or references with commas between, such as id, user.name, %{column:2}, %{host}";
        SyntaxError::new(format!("\"{text}\" is not a list of values"), help)
    };
    let (mut tokens, mut rest) = (Vec::new(), text.trim());
    loop {
        let (token, after) = if rest.starts_with("%{") {
            reference(rest)?
        } else {
            let (path, after) = Path::parse(rest).ok_or_else(not_a_list)?;
            let written = rest[..rest.len() - after.len()].trim_end();
            if written.contains("%{") || written.ends_with('*') {
                return Err(not_a_list());
            }
            (Token::Reference(Reference::Paths(vec![path]), written), after)
        };
        tokens.push(token);
        if after.is_empty() {
            return Ok(tokens);
        }
        rest = after.trim_start().strip_prefix(',').ok_or_else(not_a_list)?.trim_start();
        tokens.push(Token::Text(separator));
    }
}

/// Parses the `%{…}` at the start of the text, and returns the reference with the rest of the text.
fn reference(text: &str) -> Result<(Token<'_>, &str), SyntaxError> {
    let close = text.find('}').ok_or_else(|| SyntaxError::new(format!("\"{text}\" is never closed"), HELP))?;
    let (written, after) = text.split_at(close + 1);
    let not_a_reference = || SyntaxError::new(format!("\"{written}\" is not a reference"), HELP);
    let inside = text[2..close].trim();
    let (kind, name) = inside.split_once(':').unwrap_or(("header", inside));
    let reference = match (kind.trim().to_ascii_lowercase().as_str(), name.trim()) {
        _ if inside == "body" => Reference::Line,
        (_, "") => return Err(not_a_reference()),
        ("field", paths) => Reference::Paths(Path::parse_list(paths)?),
        ("column", index) => Reference::Column(index.parse().map_err(|_| not_a_reference())?),
        ("regex", group) => Reference::Group(group),
        ("header", name) => Reference::Header(name),
        _ => return Err(not_a_reference()),
    };
    Ok((Token::Reference(reference, written), after))
}
