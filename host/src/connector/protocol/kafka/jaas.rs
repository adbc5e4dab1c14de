//! JAAS login configurations: `Module required name="value";`, alone or in the named sections of a file.
//!
//! Any token may be a password, so an error gives a line and what was expected, and never what was found.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

pub struct Login {
    pub module: String,
    pub options: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Malformed {
    pub line: usize,
    pub expected: &'static str,
}

/// Parses the value of `sasl.jaas.config`.
pub fn parse_inline(text: &str) -> Result<Login, Malformed> {
    let mut parser = Parser::new(text);
    let module = parser.word("the class of a login module")?;
    let login = parser.login(module)?;
    match parser.token()? {
        Token::End => Ok(login),
        _ => Err(parser.expected("nothing after the first login module's `;`")),
    }
}

/// Parses a JAAS file, and returns the first login module of the named section.
pub fn parse_file(text: &str, section: &str) -> Result<Option<Login>, Malformed> {
    let (mut parser, mut found) = (Parser::new(text.trim_start_matches('\u{feff}')), None);
    loop {
        let name = match parser.token()? {
            Token::Text(name) => name,
            Token::End => return Ok(found),
            Token::Mark(_) => return Err(parser.expected("the name of a section")),
        };
        parser.mark('{', "`{` after the section's name")?;
        loop {
            let login = match parser.token()? {
                Token::Text(module) => parser.login(module)?,
                Token::Mark('}') => break,
                _ => return Err(parser.expected("a login module or `}`")),
            };
            found = found.or((name == section).then_some(login));
        }
        parser.mark(';', "`;` after `}`")?;
    }
}

enum Token {
    Text(String),
    Mark(char),
    End,
}

struct Parser<'a> {
    rest: Peekable<Chars<'a>>,
    line: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self { rest: text.chars().peekable(), line: 1 }
    }

    fn login(&mut self, module: String) -> Result<Login, Malformed> {
        const FLAG: &str = "the word `required` after the login module";
        if !["required", "requisite", "sufficient", "optional"].contains(&&*self.word(FLAG)?.to_lowercase()) {
            return Err(self.expected(FLAG));
        }
        let mut options = BTreeMap::new();
        loop {
            let name = match self.token()? {
                Token::Text(name) => name,
                Token::Mark(';') => return Ok(Login { module, options }),
                _ => return Err(self.expected("an option, or `;` after the last one")),
            };
            self.mark('=', "`=` after an option's name")?;
            options.insert(name, self.word("a value after `=`")?);
        }
    }

    fn word(&mut self, what: &'static str) -> Result<String, Malformed> {
        match self.token()? {
            Token::Text(text) => Ok(text),
            _ => Err(self.expected(what)),
        }
    }

    fn mark(&mut self, mark: char, what: &'static str) -> Result<(), Malformed> {
        match self.token()? {
            Token::Mark(found) if found == mark => Ok(()),
            _ => Err(self.expected(what)),
        }
    }

    fn token(&mut self) -> Result<Token, Malformed> {
        const MARKS: &str = "{}=;";
        loop {
            match self.next() {
                None => return Ok(Token::End),
                Some(blank) if blank.is_whitespace() => {}
                Some('/') if self.rest.next_if_eq(&'/').is_some() => while self.next().is_some_and(|it| it != '\n') {},
                Some('/') if self.rest.next_if_eq(&'*').is_some() => self.skip_comment(),
                Some(quote @ ('"' | '\'')) => return self.quoted(quote).map(Token::Text),
                Some(mark) if MARKS.contains(mark) => return Ok(Token::Mark(mark)),
                Some(first) => {
                    let is_in_word = |it: &char| !it.is_whitespace() && !MARKS.contains(*it);
                    let rest = std::iter::from_fn(|| self.rest.next_if(is_in_word));
                    return Ok(Token::Text(std::iter::once(first).chain(rest).collect()));
                }
            }
        }
    }

    fn skip_comment(&mut self) {
        while self.next().is_some_and(|it| it != '*' || self.rest.next_if_eq(&'/').is_none()) {}
    }

    fn quoted(&mut self, quote: char) -> Result<String, Malformed> {
        let mut text = String::new();
        loop {
            match self.rest.next_if(|it| *it != '\n') {
                Some(end) if end == quote => return Ok(text),
                Some('\\') => text.extend(self.escaped()),
                Some(plain) => text.push(plain),
                None => return Err(self.expected("a closing quote")),
            }
        }
    }

    /// Reads what follows a backslash, with the escapes of Java's `StreamTokenizer`.
    fn escaped(&mut self) -> Option<char> {
        Some(match self.next()? {
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            first @ '0'..='7' => {
                let digits = std::iter::from_fn(|| self.rest.next_if(|it| it.is_digit(8)));
                let digits = std::iter::once(first).chain(digits).take(if first <= '3' { 3 } else { 2 });
                char::from(digits.fold(0, |code, digit| code * 8 + (digit as u8 - b'0')))
            }
            other => other,
        })
    }

    fn next(&mut self) -> Option<char> {
        self.rest.next().inspect(|it| self.line += usize::from(*it == '\n'))
    }

    fn expected(&self, expected: &'static str) -> Malformed {
        Malformed { line: self.line, expected }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_yields_the_first_module_of_the_section_asked_for() {
        let text = "/* two\nsections **/ Client { a.B required user=\"zoo\"; };\n// old\n\
                    KafkaClient {\n c.D REQUIRED useKeyTab=true\n keyTab='/etc/a b' ; e.F optional; };";
        let login = parse_file(text, "KafkaClient").unwrap().unwrap();
        assert_eq!(login.module, "c.D");
        assert_eq!(Vec::from_iter(login.options), [("keyTab", "/etc/a b"), ("useKeyTab", "true")].map(owned));
        assert!(parse_file(text, "KafkaServer").unwrap().is_none());
    }

    fn owned((name, value): (&str, &str)) -> (String, String) {
        (name.to_owned(), value.to_owned())
    }

    #[test]
    fn escapes_are_those_of_java() {
        let login = parse_inline(r#"M required password="a\"b\\c\t\101\777\q//;";"#).unwrap();
        assert_eq!(login.options["password"], "a\"b\\c\tA?7q//;");
    }

    #[test]
    fn an_error_gives_its_line_and_what_belongs_there() {
        let cases = [
            ("KafkaClient {\nM required\npassword=\"x\"\n};", 4, "`;` after the last"),
            ("KafkaClient {\nM required password=\"x;\n};", 2, "closing quote"),
            ("KafkaClient {\nM password=\"x\";\n};", 2, "`required`"),
            ("KafkaClient {\nM required;\n}", 3, "`;` after `}`"),
        ];
        for (text, line, expected) in cases {
            let error = parse_file(text, "KafkaClient").err().unwrap();
            assert!(error.line == line && error.expected.contains(expected), "{error:?} for {text}");
        }
    }

    #[test]
    fn any_quoted_value_comes_back_as_it_was_and_no_text_panics() {
        let alphabet: Vec<_> = "ab07 \t\\\"'/*;={}#é密".chars().collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let value: String = (0..random.usize(..12)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let quoted = value.replace('\\', "\\\\").replace('"', "\\\"");
            let inline = format!("M required password=\"{quoted}\" user=u;");
            assert_eq!(parse_inline(&inline).unwrap().options["password"], value);
            let file = format!("S {{ {inline} }};");
            assert_eq!(parse_file(&file, "S").unwrap().unwrap().options["password"], value);

            let _ = parse_inline(&format!("M required {value}"));
            let _ = parse_file(&format!("{}{value}", &file[..file.floor_char_boundary(random.usize(..40))]), "S");
        }
    }
}
