//! A cursor that reads the numbers, words and offsets of a time. A method that returns `None` may have moved the
//! cursor.

pub(super) struct Cursor<'a>(pub &'a [u8]);

impl Cursor<'_> {
    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    pub fn at_digit(&self) -> bool {
        self.0.first().is_some_and(u8::is_ascii_digit)
    }

    /// Takes the next byte if `any_of` contains the byte.
    #[inline]
    pub fn take(&mut self, any_of: &[u8]) -> Option<u8> {
        let (&byte, rest) = self.0.split_first().filter(|(byte, _)| any_of.iter().any(|known| known == *byte))?;
        self.0 = rest;
        Some(byte)
    }

    /// Takes `word`, in any letter case, if the word comes next.
    pub fn word(&mut self, word: &str) -> bool {
        let split = self.0.split_at_checked(word.len()).filter(|(next, _)| next.eq_ignore_ascii_case(word.as_bytes()));
        split.map(|(_, rest)| self.0 = rest).is_some()
    }

    /// Reads a number of `min` to `max` digits. `max` must be at most 9.
    #[inline]
    pub fn number(&mut self, min: usize, max: usize) -> Option<u32> {
        let len = self.0.iter().take(max).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.0.split_at(len);
        self.0 = rest;
        (len >= min).then(|| digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')))
    }

    /// Reads up to `max` digits that follow a decimal point, and returns them as whole milliseconds.
    pub fn fraction(&mut self, max: usize) -> Option<u32> {
        let len = self.0.iter().take(max).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.0.split_at(len);
        self.0 = rest;
        (len > 0).then(|| digits.iter().zip([100, 10, 1]).map(|(digit, worth)| u32::from(digit - b'0') * worth).sum())
    }

    /// Reads `Z`, `UTC`, `GMT`, `+08`, `+0800`, `+08:00` or `GMT+8` as seconds east of UTC.
    pub fn offset(&mut self) -> Option<i32> {
        if self.word("Z") {
            return Some(0);
        }
        let named = self.word("UTC") || self.word("GMT");
        let Some(sign) = self.take(b"+-") else { return named.then_some(0) };
        let hours = self.number(if named { 1 } else { 2 }, 2)?;
        let minutes = if self.take(b":").is_some() || self.at_digit() { self.number(2, 2)? } else { 0 };
        let seconds = (hours < 24 && minutes < 60).then_some(hours * 3600 + minutes * 60)? as i32;
        Some(if sign == b'-' { -seconds } else { seconds })
    }
}
