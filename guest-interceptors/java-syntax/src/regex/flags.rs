//! Java's inline flags, `(?idmsuxU)`. The translator applies the flags itself, so it does not depend on an engine's
//! flags.

#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub ignores_case: bool,
    pub unix_lines: bool,
    pub multiline: bool,
    pub dot_all: bool,
    pub unicode_case: bool,
    pub comments: bool,
    pub unicode_classes: bool,
}

impl Flags {
    /// Turns a flag on or off. Returns false if the letter is not a flag.
    pub fn set(&mut self, letter: char, on: bool) -> bool {
        match letter {
            'i' => self.ignores_case = on,
            'd' => self.unix_lines = on,
            'm' => self.multiline = on,
            's' => self.dot_all = on,
            'u' => self.unicode_case = on,
            'x' => self.comments = on,
            'U' => (self.unicode_classes, self.unicode_case) = (on, on),
            _ => return false,
        }
        true
    }
}
