//! Reads the words in times: months, weekdays, and AM and PM. Java's English and Chinese spellings are accepted, as are
//! the Japanese and Korean words for AM and PM.

use weir_java_syntax::date_pattern::{MONTHS, WEEKDAYS};

use super::cursor::Cursor;

const CHINESE_NUMBERS: [&str; 12] = ["一", "二", "三", "四", "五", "六", "七", "八", "九", "十", "十一", "十二"];
const MORNING: [&str; 5] = ["AM", "a.m.", "上午", "午前", "오전"];
const AFTERNOON: [&str; 5] = ["PM", "p.m.", "下午", "午後", "오후"];

impl Cursor<'_> {
    /// Reads a month's name, and returns the month's number, counted from 1.
    pub fn month(&mut self) -> Option<u32> {
        if let Some(index) = self.english(&MONTHS) {
            return Some(index + 1);
        }
        let in_words = (1..=12).rev().find(|&month| self.word(CHINESE_NUMBERS[month as usize - 1]));
        let month = in_words.or_else(|| self.number(1, 2))?;
        self.word("月").then_some(month)
    }

    pub fn weekday(&mut self) -> bool {
        self.english(&WEEKDAYS).is_some()
            || ((self.word("星期") || self.word("周") || self.word("週"))
                && CHINESE_NUMBERS[..6].iter().chain(&["日"]).any(|it| self.word(it)))
    }

    /// Reads AM or PM, and returns true for PM.
    pub fn half_day(&mut self) -> Option<bool> {
        let mut has_any = |words: [&str; 5]| words.iter().any(|word| self.word(word));
        has_any(MORNING).then_some(false).or_else(|| has_any(AFTERNOON).then_some(true))
    }

    /// Reads one of `names` in full, as its first three letters, or as `Sept`, and returns the name's index.
    fn english(&mut self, names: &[&str]) -> Option<u32> {
        let is_next =
            |name: &&str| self.word(name) || (*name == "September" && self.word("Sept")) || self.word(&name[..3]);
        names.iter().position(is_next).map(|index| index as u32)
    }

    /// Takes a space of any width. Java 20 and later print a narrow space before `PM`.
    pub fn space(&mut self) -> bool {
        [" ", "\u{a0}", "\u{202f}"].iter().any(|space| self.word(space))
    }
}
