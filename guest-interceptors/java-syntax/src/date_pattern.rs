//! Splits a Java date pattern, such as `yyyy-MM-dd'T'HH`, into runs of letters and literal text.
//!
//! `SimpleDateFormat`, Joda-Time and `java.time` agree on letters and quotes, but not on what each letter means.
//! The lexer therefore accepts every pattern, and leaves the meaning of the letters to its caller.
//!
//! ```
//! use weir_java_syntax::date_pattern::{Token, lex};
//!
//! let expected = [Token::Letters('d', 2), Token::Literal(" at ".into()), Token::Letters('H', 1)];
//! assert_eq!(lex("dd 'at' H").tokens, expected);
//! ```

/// The names that `MMMM` stands for in English. `MMM` stands for their first three letters.
pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// The names that `EEEE` stands for in English. `EEE` stands for their first three letters.
pub const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// One element of a date pattern.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    /// A run of one ASCII letter outside quotes, and the length of the run: `MM` is `Letters('M', 2)`.
    Letters(char, usize),
    /// Text that stands for itself, without its quotes. A literal is never empty, and never follows another literal.
    Literal(String),
}

/// A date pattern that has been split into tokens.
#[derive(Debug)]
pub struct Lexed {
    /// The tokens, in the order of the pattern.
    pub tokens: Vec<Token>,
    /// Whether a quote is never closed. Joda-Time reads the rest of such a pattern as text, and the JDK refuses it.
    pub has_open_quote: bool,
}

/// Splits a pattern into tokens. Two single quotes in a row stand for one quote, inside or outside quoted text.
pub fn lex(pattern: &str) -> Lexed {
    let (mut tokens, mut is_quoted) = (Vec::new(), false);
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        if character == '\'' && characters.next_if_eq(&'\'').is_none() {
            is_quoted = !is_quoted;
        } else if !is_quoted && character.is_ascii_alphabetic() {
            let repeats = std::iter::from_fn(|| characters.next_if_eq(&character)).count();
            tokens.push(Token::Letters(character, 1 + repeats));
        } else if let Some(Token::Literal(text)) = tokens.last_mut() {
            text.push(character);
        } else {
            tokens.push(Token::Literal(character.into()));
        }
    }
    Lexed { tokens, has_open_quote: is_quoted }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Shows a run of letters as `y4`, and a literal in angle brackets.
    fn shown(pattern: &str) -> String {
        let show = |token| match token {
            Token::Letters(letter, count) => format!("{letter}{count}"),
            Token::Literal(text) => format!("<{text}>"),
        };
        lex(pattern).tokens.into_iter().map(show).collect()
    }

    #[test]
    fn letters_form_runs_and_all_other_text_is_literal() {
        assert_eq!(shown("yyyyMMmm"), "y4M2m2");
        assert_eq!(shown("yyyy年M月 1%"), "y4<年>M1<月 1%>");
        assert_eq!(shown(""), "");
    }

    #[test]
    fn quotes_protect_letters_and_a_doubled_quote_is_a_quote() {
        assert_eq!(shown("dd'T'HH"), "d2<T>H2");
        assert_eq!(shown("h 'o''clock' a"), "h1< o'clock >a1");
        assert_eq!(shown("y''y"), "y1<'>y1");
    }

    #[test]
    fn a_quote_that_is_never_closed_is_reported() {
        assert_eq!(shown("yyyy'T HH"), "y4<T HH>");
        assert_eq!(["y'T", "y'T'", "y''", "y'''"].map(|it| lex(it).has_open_quote), [true, false, false, true]);
    }
}
