//! The error for a regular expression that cannot be used. Every error says what is wrong, and how to correct it.

/// Why a regular expression cannot be used.
#[derive(Debug)]
pub struct SyntaxError {
    pub(super) problem: String,
    /// Where in the pattern the problem is, counted in characters from 1.
    pub(super) column: Option<usize>,
    pub(super) help: &'static str,
}

impl SyntaxError {
    /// A problem with the pattern as a whole, such as its size.
    pub fn of_whole(problem: impl Into<String>, help: &'static str) -> Self {
        Self { problem: problem.into(), column: None, help }
    }

    pub(super) fn with_help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    /// Says what is wrong and where. The text quotes the pattern, since a properties file may have removed backslashes.
    pub fn describe(&self, pattern: &str) -> String {
        let place = self.column.map_or("in".to_owned(), |column| format!("at character {column} of"));
        format!("{}, {place} {pattern}", self.problem)
    }

    /// Says how to correct the pattern.
    pub fn help(&self) -> &'static str {
        self.help
    }
}
