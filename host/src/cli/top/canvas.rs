//! A canvas of lines with a fixed width. All text enters through [`Cell`], which escapes it, so no text can move the
//! cursor or change a colour.

use console::{Alignment, Style, pad_str, truncate_str};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::cli::plain;

pub const BETWEEN_FACTS: &str = " · ";

pub struct Cell {
    text: String,
    style: Style,
}

pub fn cell(text: &str) -> Cell {
    Cell { text: plain(text), style: Style::new() }
}

impl Cell {
    pub fn styled(self, style: &Style) -> Self {
        Self { style: style.clone(), ..self }
    }

    pub fn dim(self) -> Self {
        self.styled(&Style::new().dim())
    }

    pub fn bold(self) -> Self {
        Self { style: self.style.bold(), ..self }
    }

    pub fn left(self, width: usize) -> Self {
        self.fitted(width, Alignment::Left)
    }

    /// Like [`Self::left`], but cuts the start of a long text. Use it for names that differ at their ends.
    pub fn ending(self, width: usize) -> Self {
        let reversed = |text: &str| text.chars().rev().collect::<String>();
        Self { text: reversed(&cut(&reversed(&self.text), width)), ..self }.left(width)
    }

    pub fn right(self, width: usize) -> Self {
        self.fitted(width, Alignment::Right)
    }

    pub fn width(&self) -> usize {
        self.text.width()
    }

    fn fitted(self, width: usize, alignment: Alignment) -> Self {
        Self { text: pad_str(&cut(&self.text, width), width, alignment, None).into_owned(), ..self }
    }
}

pub struct Canvas {
    pub width: usize,
    pub lines: Vec<String>,
}

impl Canvas {
    pub fn skip(&mut self) {
        self.lines.push(String::new());
    }

    /// Adds a row of cells with two spaces between them. Text that does not fit is cut.
    pub fn row(&mut self, indent: usize, cells: impl IntoIterator<Item = Cell>) {
        let (mut line, mut used, mut gap) = (String::new(), 0, indent);
        for Cell { text, style } in cells.into_iter().filter(|cell| !cell.text.is_empty()) {
            let Some(room) = self.width.checked_sub(used + gap).filter(|&room| room > 0) else { break };
            let text = cut(&text, room);
            line += &format!("{:gap$}{}", "", style.apply_to(&text));
            (used, gap) = (used + gap + text.width(), 2);
        }
        self.lines.push(line.trim_end().to_owned());
    }

    /// Adds short facts in a row. Lines break between facts, so that no number is separated from its word.
    pub fn facts(&mut self, indent: usize, facts: &[String], style: &Style) {
        let mut lines: Vec<String> = Vec::new();
        for fact in facts {
            match lines.last_mut() {
                Some(line) if indent + line.width() + BETWEEN_FACTS.width() + fact.width() <= self.width => {
                    line.extend([BETWEEN_FACTS, fact.as_str()]);
                }
                _ => lines.push(fact.clone()),
            }
        }
        for line in lines {
            self.paragraph(indent, cell(&line).styled(style));
        }
    }

    /// Adds text on as many lines as it needs, breaking between words where possible.
    pub fn paragraph(&mut self, indent: usize, Cell { text, style }: Cell) {
        let (room, mut rest) = (self.width.saturating_sub(indent).max(2), text.trim());
        while !rest.is_empty() {
            let mut used = 0;
            let overflow = rest.char_indices().find(|(_, letter)| {
                used += letter.width().unwrap_or(0);
                used > room
            });
            let end = match overflow {
                None => rest.len(),
                Some((at, ' ')) => at,
                Some((at, letter)) => rest[..at].rfind(' ').unwrap_or(if at == 0 { letter.len_utf8() } else { at }),
            };
            self.row(indent, [Cell { text: rest[..end].to_owned(), style: style.clone() }]);
            rest = rest[end..].trim_start();
        }
    }
}

fn cut(text: &str, width: usize) -> String {
    if text.width() <= width { text.to_owned() } else { truncate_str(text, width, "…").into_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_is_too_wide_or_holds_a_control_character() {
        let text = "a \x1b[31mred\x07 word, 石嘴山石嘴山 and\r\none_very_long_word_indeed";
        for width in 0..60 {
            let mut canvas = Canvas { width, lines: Vec::new() };
            canvas.row(2, [cell(text).left(9), cell(text).right(1), cell(text)]);
            canvas.paragraph(4, cell(text));
            for line in &canvas.lines {
                assert!(line.width() <= width && !line.contains(char::is_control), "{width}: {line:?}");
            }
        }
    }

    #[test]
    fn a_long_name_keeps_its_end() {
        assert_eq!([cell("topic=a/dt=21").ending(7).text, cell("dt=21").ending(7).text], ["…/dt=21", "dt=21  "]);
    }

    #[test]
    fn a_fact_stays_on_one_line() {
        let mut canvas = Canvas { width: 16, lines: Vec::new() };
        canvas.facts(0, &["1 a", "2 b", "3 dropped"].map(str::to_owned), &Style::new());
        assert_eq!(canvas.lines, ["1 a · 2 b", "3 dropped"]);
    }

    #[test]
    fn a_paragraph_breaks_between_words_and_loses_nothing() {
        let mut canvas = Canvas { width: 8, lines: Vec::new() };
        canvas.paragraph(1, cell("one two three 石嘴山石嘴"));
        assert_eq!(canvas.lines, [" one two", " three", " 石嘴山", " 石嘴"]);
    }
}
